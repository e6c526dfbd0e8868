"""JSON files, and how the caches are written. `saving` writes what users see."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from r3net.artifacts.errors import R3NetError


def user_cache() -> Path:
    """Where the tagger, SPICE's jars and the general model's word vectors live."""
    return Path(os.environ.get("R3NET_CACHE") or user_cache_path("r3net"))


@contextmanager
def atomically(target: Path, draft: Path | None = None) -> Iterator[Path]:
    """The one way to write into a cache. Gives the place for a file or a folder, which then becomes `target` whole."""
    draft = draft or target.with_name(f".{target.name}.{uuid.uuid4().hex}")
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        sync(draft)
        draft.replace(target)
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        draft.unlink(missing_ok=True)


def sync(place: Path) -> None:
    """A network disk may say only now that it is full."""
    for path in files_in(place) if place.is_dir() else [place]:
        with path.open("r+b") as file:  # Windows syncs only what is open for writing
            os.fsync(file.fileno())


def write_atomically(path: Path, content: bytes) -> None:
    with atomically(path) as draft:
        draft.write_bytes(content)


def write_checked(path: Path, body: bytes) -> None:
    """The file's first line is a checksum of the rest."""
    write_atomically(path, hashlib.sha256(body).hexdigest().encode() + b"\n" + body)


def read_checked_body(path: Path) -> bytes | None:
    """Gives None if the file is missing or damaged."""
    checksum, _, body = path.read_bytes().partition(b"\n") if path.is_file() else (b"", b"", b"")
    return body if checksum == hashlib.sha256(body).hexdigest().encode() else None


def link_or_copy(source: str, target: str) -> None:
    """A link takes no space, but not every file system has them."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copyfile(source, target)


def json_text(content: Any, indent: int | None = 1) -> str:
    return json.dumps(content, indent=indent, ensure_ascii=False, allow_nan=False) + "\n"


def write_json(path: Path, content: Any, indent: int | None = 1) -> None:
    path.write_text(json_text(content, indent), encoding="utf-8")


def read_json(path: Path) -> Any:
    """`json` itself reads byte-order marks and UTF-16 from bytes."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        raise R3NetError(f"{path} does not exist. Check the path.") from None
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise R3NetError(f"{path}, {place}: not valid JSON ({error.msg}). Mend it or fetch it again.") from None
    except UnicodeDecodeError as error:
        raise R3NetError(f"{path}, byte {error.start}: not UTF-8 text. Save it as UTF-8.") from None
    except ValueError:
        raise R3NetError(f"{path} has a number of thousands of digits. Shorten it, or put it in quotes.") from None
    except RecursionError:
        raise R3NetError(f"{path}: nested too deeply to be the expected file. Check the path.") from None


def read_versioned(path: Path, version: int) -> dict[str, Any]:
    content = read_json(path)
    found = content.get("format") if isinstance(content, dict) else None
    if not isinstance(found, int):
        raise R3NetError(f"{path} has no format version, so r3net did not write it. Check the path.")
    if found > version:
        raise R3NetError(f"{path} has format {found}, and this r3net reads up to {version}. Upgrade r3net.")
    return dict(content)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
