"""The hidden folder beside an output in which it is drafted."""

import os
import re
import shutil
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from r3net.artifacts.errors import MachineError, R3NetError, is_disk_full

SCRATCH = re.compile(r"\.r3net-[0-9a-f]{8}-[0-9a-f]{8}\.part")
LOCK, CONTENT = "lock", "content"  # in a scratch folder, and made in this order
SECONDS_TO_LOCK = 60


def not_written(path: Path, error: BaseException) -> R3NetError:
    if is_disk_full(error):
        cause = "the disk is full, or a limit on its use was reached"
        return MachineError(f"{path} was not written: {cause}. What was there is kept. Free some space, and try again.")
    cause = getattr(error, "strerror", None) or str(error)
    return MachineError(f"{path} could not be written ({cause}). Choose another place.")


def _scratch_folders(parent: Path) -> list[Path]:
    try:
        return [parent / name for name in os.listdir(parent) if SCRATCH.fullmatch(name)]
    except OSError:
        return []


def clear_leftovers(parent: Path) -> None:
    """Removes the scratch folders of killed commands. A running command holds its folder's lock."""
    for folder in _scratch_folders(parent):
        with suppress(OSError):  # a held lock's Timeout is one
            if (folder / CONTENT).exists() or time.time() - folder.stat().st_mtime > SECONDS_TO_LOCK:
                with FileLock(folder / LOCK, timeout=0):
                    pass
                shutil.rmtree(folder)


@contextmanager
def scratch(parent: Path, target: Path, alone: bool = False) -> Iterator[Path]:
    """An empty, hidden folder in `parent`, in which to make `target`. With `alone`, no other command may make it."""
    prefix = f".r3net-{zlib.crc32(os.fsencode(os.path.realpath(target))):08x}-"
    folder = parent / f"{prefix}{uuid.uuid4().hex[:8]}.part"
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        try:
            folder.mkdir(parents=True)
            stack.enter_context(FileLock(folder / LOCK))
            (folder / CONTENT).mkdir()
        except OSError as error:
            raise not_written(target, error) from None
        rivals = [other for other in _scratch_folders(parent) if other.name.startswith(prefix)] if alone else []
        if any(other != folder and (other / CONTENT).exists() for other in rivals):
            raise R3NetError(f"Another r3net command is writing {target}. Wait for it, or choose another place.")
        try:
            yield folder / CONTENT
        except Exception as error:  # a failed copy would name its source, and a failed write the hidden folder
            if is_disk_full(error) or (isinstance(error, OSError) and folder.name in str(error.filename)):
                raise not_written(target, error) from None
            raise
