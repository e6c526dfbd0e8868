"""What the readers share: finding a publisher's files, and checking their shape."""

import ast
import json
import math
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json

Kind = TypeVar("Kind")

MAX_CAPTION = 1000  # characters
LARGEST_NUMBER = 1e10
_ENDS = r"<end>|<eos>|</s>|<\|endoftext\|>"
MARKERS = re.compile(rf"{_ENDS}|<(?:start|bos|sos|s|pad|null)>|\[(?:cls|sep|pad)\]", re.IGNORECASE)  # a decoder's
ENDED = re.compile(rf"(?<=[\w.!?])\s*(?:{_ENDS}).*", re.IGNORECASE | re.DOTALL)
QUOTED = r"""'(?:[^'\\\n]|\\.)*'|"(?:[^"\\\n]|\\.)*\""""
LISTED = re.compile(rf"[\[(]\s*(?:(?:{QUOTED})[\s,]*)+[\])]")
KIND_NAMES = {list: "a list", dict: "an object", str: "text", int: "a whole number"}


def locate(folder: Path, name: str) -> Path:
    """Archives wrap their content in a folder or two."""
    for pattern in (name, f"*/{name}", f"*/*/{name}"):
        if found := sorted(folder.glob(pattern)):
            if len(found) > 1:
                raise R3NetError(f"{found[0]} and {found[1]} could both be meant. Point --data-dir at one of them.")
            return found[0]
    raise FileNotFoundError(name)


def expect(value: Any, kind: type[Kind], place: str) -> Kind:
    if not isinstance(value, kind):
        found = "nothing" if value is None else json.dumps(value)[:40]
        raise R3NetError(f"{place}: expected {KIND_NAMES[kind]}, found {found}. Mend the file or fetch it again.")
    return value


def numbers(value: Any, place: str, count: int | None = None) -> list[float]:
    try:
        found = list(map(float, expect(value, list, place)))
    except (TypeError, ValueError, OverflowError):
        found = [math.nan]
    if not all(abs(number) < LARGEST_NUMBER for number in found) or count not in (None, len(found)):
        wanted = f"{count} numbers" if count else "numbers"
        raise R3NetError(
            f"{place}: expected {wanted}, found {json.dumps(value)[:40]}. Mend the file or fetch it again."
        )
    return found


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise R3NetError(f"{file}: not UTF-8 text. Save it as UTF-8") from None


def _unlisted(text: str) -> list[str]:
    """pandas and `str` save a list of captions as one text. NumPy leaves its commas out."""
    if not LISTED.fullmatch(text.strip()):
        return [text]
    try:
        with warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(quoted) for quoted in re.findall(QUOTED, text)]
    except (SyntaxError, ValueError):
        return [text]


def checked_captions(value: Any, place: str) -> list[str]:
    """Gives the words that people wrote, without what a program left around them."""
    texts = [one for text in expect(value, list, place) for one in _unlisted(expect(text, str, place))]
    captions = [MARKERS.sub(" ", ENDED.sub("", text)).strip() if MARKERS.search(text) else text for text in texts]
    for caption in captions:
        if len(caption) > MAX_CAPTION:
            raise R3NetError(f"{place}: a caption has {len(caption):,} characters. Shorten it to {MAX_CAPTION:,}.")
        if not caption.isascii() and any("\ud800" <= character <= "\udfff" for character in caption):
            raise R3NetError(f"{place}: a caption has half of a Unicode escape pair. Remove it.")
    return captions


def files_by_name(folder: Path, first: str = "") -> dict[str, str]:
    """Images may unpack under any folder's name. Among files of one name, that in the folder `first` wins."""
    found: dict[str, str] = {}
    for parent, children, names in os.walk(folder, followlinks=True):
        children.sort(key=lambda child: (child != first, child))
        relative = Path(parent).relative_to(folder)
        for name in names:
            found.setdefault(name, (relative / name).as_posix())
    return found


def listed_images(file: Path) -> Iterator[tuple[str, dict[str, Any], list[dict[str, Any]]]]:
    """Reads Karpathy's layout. Gives each image's place for messages, its entry, and its sentences."""
    entries = expect(expect(read_json(file), dict, str(file)).get("images"), list, f'{file}, "images"')
    for number, entry in enumerate(entries, 1):
        place = f"{file}, image {number}"
        sentences = expect(expect(entry, dict, place).get("sentences"), list, f'{place}, "sentences"')
        yield place, entry, [expect(sentence, dict, place) for sentence in sentences]


def raw_captions(sentences: list[dict[str, Any]], place: str) -> list[str]:
    return [text.strip() for text in checked_captions([one.get("raw") for one in sentences], f'{place}, "raw"')]
