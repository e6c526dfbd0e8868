"""`.r3net-files.json`: which files in a folder r3net wrote, and what it wrote in them."""

from pathlib import Path, PurePosixPath
from typing import NamedTuple

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import atomically, read_versioned, write_json

FORMAT = 1
RECORD = ".r3net-files.json"


class Record(NamedTuple):
    kind: str  # the goal or the command whose results these are
    files: dict[str, list[str]]  # name → its SHA-256. While a file is being replaced, it has the old one's too.


def is_inside(name: str) -> bool:
    return not PurePosixPath(name).is_absolute() and ".." not in PurePosixPath(name).parts


def read_record(folder: Path) -> Record | None:
    """Gives None if it is missing or damaged."""
    try:
        content = read_versioned(folder / RECORD, FORMAT)
        return Record(content["kind"], {name: [*found] for name, found in content["files"].items() if is_inside(name)})
    except (R3NetError, NotADirectoryError, KeyError, TypeError, AttributeError):
        return None


def write_record(scratch: Path, folder: Path, record: Record) -> None:
    with atomically(folder / RECORD, scratch / RECORD) as draft:
        write_json(draft, {"format": FORMAT, **record._asdict()})
