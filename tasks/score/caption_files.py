"""Reads predictions and references, in the shapes that the field's tools write them."""

import json
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json
from r3net.tasks.ingest.annotations import checked_captions

IDS = ("image_id", "cocoid", "imgid", "img_id", "filename", "id")  # COCO's "id" numbers the caption, so it comes last
TEXTS = ("caption", "captions", "sentences")
SHAPES = """a list of {"image_id", "caption"}, also as "annotations" or by lines; {id: [caption]}; or Karpathy's"""


def _json_lines(path: Path) -> list[Any] | None:
    """None unless the first line is an object on its own."""
    content, rows = path.read_bytes(), []
    text = content.decode(json.detect_encoding(content), "replace")
    for number, line in enumerate(text.split("\n"), 1):
        try:
            rows += [json.loads(line)] if line.strip() else []
        except (ValueError, RecursionError):
            if not rows:
                return None
            raise R3NetError(f"{path}, line {number}: not valid JSON. Put one whole object on each line.") from None
    return rows if len(rows) > 1 and isinstance(rows[0], dict) else None


def _entries(path: Path) -> list[Any]:
    content = (_json_lines(path) if path.is_file() else None) or read_json(path)
    if isinstance(content, dict) and content.keys() & set(TEXTS):
        content = [content]
    elif isinstance(content, dict) and content.keys() & {"annotations", "images"}:
        content = content.get("annotations", content.get("images"))
    elif isinstance(content, dict) and all(isinstance(said, str | list) for said in content.values()):
        content = [{"image_id": id, "caption": said} for id, said in content.items()]
    if not isinstance(content, list) or not content:
        raise R3NetError(f"{path} has no captions. Expected {SHAPES}.")
    return content


def _id(value: Any) -> str | None:
    """pandas writes the id 1 as 1.0."""
    return re.sub(r"^(\d+)\.0$", r"\1", str(value)) if type(value) in (str, int, float) else None


def _text(sentence: Any) -> Any:
    if not isinstance(sentence, dict):
        return sentence
    tokens = sentence.get("tokens")
    return sentence.get(
        "raw", sentence.get("caption") or (" ".join(map(str, tokens)) if isinstance(tokens, list) else None)
    )


def read_caption_file(path: Path, wanted: Collection[str] = ()) -> list[tuple[str, str]]:
    """(id, caption) for each caption. Karpathy's entries have several ids: the kind that fits `wanted` best counts."""
    entries, rows = _entries(path), []
    objects = [entry if isinstance(entry, dict) else {} for entry in entries]
    kinds = [kind for kind in IDS if kind in objects[0]][: 1 if "image_id" in objects[0] else None]
    kind = max(kinds, key=lambda kind: sum(_id(one.get(kind)) in wanted for one in objects), default=IDS[0])
    for number, entry in enumerate(objects, 1):
        id, said = _id(entry.get(kind)), next((entry[name] for name in TEXTS if name in entry), None)
        if id is None or said in (None, []):
            raise R3NetError(f'{path}, entry {number}: expected an "{kind}" and a "caption" as text. Mend the entry.')
        captions = list(map(_text, said)) if isinstance(said, list) else [said]
        rows += [(id, caption) for caption in checked_captions(captions, f"{path}, id {id}")]
    return rows
