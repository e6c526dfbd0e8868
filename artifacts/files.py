"""Reading and writing files so that a failure leaves nothing half-made."""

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


def write_atomically(path: Path, content: bytes) -> None:
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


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


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft to fill, which becomes `folder` if all goes well. Nothing of a user's is replaced."""
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise R3NetError(f"{folder} exists, and is not empty. Remove it, or name a new folder.")
    draft = folder.resolve().with_name(f".{folder.resolve().name}.{uuid.uuid4().hex[:8]}")
    try:
        draft.mkdir(parents=True)
    except OSError as error:
        raise R3NetError(f"{folder} could not be written ({error.strerror}). Choose another place.") from None
    try:
        yield draft
        if folder.exists():  # it may be someone's current folder
            for path in draft.iterdir():
                path.rename(folder / path.name)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
