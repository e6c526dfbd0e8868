"""The one way to write what users see. It replaces or deletes only a file that r3net wrote, and nobody has changed.

It knows such a file by a checksum: a lone file has that inside it, as its seal, and a folder has a record of them.
"""

import logging
import os
import shutil
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import R3NetError, listing
from r3net.artifacts.files import files_in, sync
from r3net.artifacts.legacy import is_unsealed_geojson, unrecorded_files
from r3net.artifacts.record import Record, read_record, write_record
from r3net.artifacts.scratch import SCRATCH, clear_leftovers, not_written, scratch
from r3net.artifacts.seal import is_sealed, seal

GIS_SIDECARS = (".aux.xml", ".ovr")  # a GIS trusts these over the file that they lie beside

logger = logging.getLogger("r3net")
_clear_once = lru_cache(256)(clear_leftovers)  # a folder of many masks is not listed again for each


def folded(name: str) -> str:
    """Gives the same for names that macOS or Windows takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _identities(paths: Iterable[Path]) -> dict[tuple[int, int], Path]:
    """A file has one identity under any spelling, and through any link."""
    found = {}
    for path in paths:
        with suppress(OSError, ValueError):
            status = path.stat()
            found[status.st_dev, status.st_ino] = path
    return found


def _check_not_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    if existing := _identities(outputs):
        for identity, source in _identities(inputs).items():
            if identity in existing:
                raise R3NetError(f"{existing[identity]} would replace the input {source}. Choose another name.")


def _check_replaceable(path: Path) -> None:
    try:
        status = path.stat()
        # An empty file holds nothing to lose: `mktemp` makes one.
        is_ours = path.is_file() and (not status.st_size or is_sealed(path) or is_unsealed_geojson(path))
    except FileNotFoundError:
        return
    except OSError as error:
        raise not_written(path, error) from None
    if not path.is_file():
        raise R3NetError(f"{path} could not be written: it is a folder or a device. Choose another name.")
    if not is_ours:
        raise R3NetError(
            f"{path} exists, and would be replaced. r3net did not write it, or it was edited since. "
            "Remove it, or choose another name."
        )
    if not os.access(path, os.W_OK):
        raise R3NetError(f"{path} could not be written: it is read-only. Remove it, or choose another name.")


def _check_writable(folder: Path, path: Path) -> None:
    """It tries, since permissions do not tell of a read-only or full disk. No folder is left made."""
    clear_leftovers(folder)
    with scratch(next(place for place in (folder, *folder.parents) if os.path.lexists(place)), path):
        pass


def check_outputs(outputs: Iterable[Path], inputs: Iterable[Path] = ()) -> None:
    """Checks lone files before the work: each can be written, has its own name, and replaces nothing of the user's."""
    named: dict[str, Path] = {}
    folders: dict[Path, Path] = {}
    for path in outputs:
        if (key := folded(str(real := _real(path)))) in named:
            raise R3NetError(f"Two outputs would replace each other in {path}. Give each its own name.")
        named[key] = path
        folders.setdefault(real.parent, path)
    for key in {folded(str(place)) for folder in folders for place in (folder, *folder.parents)} & named.keys():
        raise R3NetError(f"{named[key]} would be both a file and another output's folder. Give each its own name.")
    _check_not_inputs(named.values(), inputs)
    for path in named.values():
        _check_replaceable(path)
    for folder, path in folders.items():
        _check_writable(folder, path)


def _put(draft: Path, place: Path, mode: int | None = None) -> None:
    if mode is not None:
        draft.chmod(mode)
    place.parent.mkdir(parents=True, exist_ok=True)
    shutil.move(draft, place)  # a rename, unless a link leads to another disk


def _mode(path: Path) -> int | None:
    return path.stat().st_mode if path.exists() else None


def save(path: Path, content: bytes | Callable[[Path], object]) -> None:
    """Writes a lone file. `content` is its bytes, or a function that writes to a path, such as an image's `save`."""
    _check_replaceable(path)
    place = _real(path)
    _clear_once(place.parent)
    with scratch(place.parent, path) as folder:
        draft = folder / path.name
        if isinstance(content, bytes):
            draft.write_bytes(content)
        else:
            content(draft)
        seal(draft)
        sync(draft)
        _check_replaceable(path)
        _put(draft, place, _mode(place))


def is_empty(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and all(map(SCRATCH.fullmatch, os.listdir(folder))))


def record_of(folder: Path) -> Record | None:
    """Gives None for a folder that r3net never wrote."""
    return read_record(folder) or unrecorded_files(folder)


def _digest_if_plain(path: Path) -> str | None:
    """A link or a folder is the user's. So is a GeoPackage whose last edits are still in SQLite's log."""
    log = path.with_name(f"{path.name}-wal")
    is_plain = path.is_file() and not path.is_symlink() and not (log.is_file() and log.stat().st_size)
    return digest_file(path) if is_plain else None


def _unchanged(folder: Path, record: Record) -> dict[str, str]:
    """Finds the files that are as r3net wrote them, with their digests."""
    found = {name: _digest_if_plain(folder / name) for name in record.files}
    return {name: digest for name, digest in found.items() if digest and digest in record.files[name]}


def warn_of_edits(folder: Path, record: Record) -> None:
    """Says at the start what may stop the command at its end."""
    for name in sorted(record.files.keys() - _unchanged(folder, record)):
        if os.path.lexists(folder / name):
            logger.warning(
                f"{folder / name} was edited, and is kept. If r3net needs to change it, the command will stop."
            )


def _is_taken(folder: Path, name: str) -> bool:
    above = (folder / parent for parent in Path(name).parents)
    return os.path.lexists(folder / name) or any(os.path.lexists(place) and not place.is_dir() for place in above)


def _publish(draft: Path, folder: Path, kind: str, keeps_others: bool) -> None:
    """The old files go before any new one comes, so a kill leaves a part of one result, and never a mixture of two."""
    record = record_of(folder) or Record(kind, {})
    new = {path.relative_to(draft).as_posix(): digest_file(path) for path in files_in(draft)}
    ours = _unchanged(folder, record)
    theirs = [name for name in new if name not in ours and _is_taken(folder, name)]
    # Where the result is as it was, so is the user's edit of it.
    if blocking := [
        name for name in theirs if new[name] not in (*record.files.get(name, ()), _digest_if_plain(folder / name))
    ]:
        raise R3NetError(
            f"{folder} was left as it is. The new result would replace files that were edited, or that r3net did not "
            f"write. Move or rename these, and repeat the command:{listing([str(folder / name) for name in blocking])}"
        )
    coming = [name for name in new if name not in theirs and ours.get(name) != new[name]]
    going = [name for name in ours if name in coming or not (name in new or keeps_others)]
    modes = {name: _mode(folder / name) for name in coming}
    either = {name: [*filter(None, [ours.get(name)]), new[name]] for name in coming}
    write_record(draft, folder, Record(kind, record.files | either))
    for name in sorted(going, key=_is_index, reverse=True):
        (folder / name).unlink()
    for name in sorted(coming, key=_is_index):
        _put(draft / name, folder / name, modes[name])
    kept = record.files if keeps_others else {}
    write_record(draft, folder, Record(kind, kept | {name: [digest] for name, digest in new.items()}))
    for parent in sorted({parent for name in going for parent in Path(name).parents[:-1]}, reverse=True):
        with suppress(OSError):
            (folder / parent).rmdir()  # if it is empty
    for sidecar in (folder / (name + ending) for name in coming for ending in GIS_SIDECARS):
        if sidecar.exists():
            logger.warning(f"{sidecar} is of the earlier result. Delete it, or a GIS may show that.")


def _is_index(name: str) -> bool:
    """The file that says a folder is whole goes first, and comes last."""
    return name in ("run.json", "experiment.json", "timeline.html", "export.json")


@contextmanager
def publishing(folder: Path, kind: str, inputs: Iterable[Path] = (), keeps_others: bool = False) -> Iterator[Path]:
    """Gives a draft to fill. If all goes well, its files take the place of those that r3net last wrote in `folder`.

    `kind` names the command. With `keeps_others`, the draft has only the files that change.
    """
    clear_leftovers(folder)
    if (record := record_of(folder)) and record.kind != kind:
        raise R3NetError(f"{folder} holds the results of {record.kind}. Move it, or choose another name.")
    _check_not_inputs((folder / name for name in (record.files if record else ())), inputs)
    is_new = not folder.exists()
    try:
        with scratch(_real(folder), folder, alone=True) as draft:
            yield draft
            sync(draft)
            _publish(draft, folder, kind, keeps_others)
    finally:
        if is_new:
            with suppress(OSError):
                _real(folder).rmdir()  # if it is empty


def check_new_folder(folder: Path) -> None:
    if not is_empty(folder):
        raise R3NetError(f"{folder} exists, and is not empty. Remove it, or name a new folder.")


@contextmanager
def new_folder(folder: Path) -> Iterator[Path]:
    """Gives a draft to fill, which becomes `folder` if all goes well. It is never replaced, so it has no record."""
    place = _real(folder)
    clear_leftovers(place.parent)
    clear_leftovers(place)
    check_new_folder(folder)
    # An empty folder is filled, not replaced: it may be someone's current folder, or another disk.
    with scratch(place if place.exists() else place.parent, folder, alone=True) as draft:
        yield draft
        check_new_folder(folder)
        if place.exists():
            for path in sorted(draft.iterdir(), key=lambda path: _is_index(path.name)):
                _put(path, place / path.name)
        else:
            draft.rename(place)
