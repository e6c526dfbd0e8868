"""What each command uses and has made, until it finishes.

`r3net gc` spares it, also after the command has failed or died, and the summary tells "ran" from "cached" by it.
"""

import json
import os
import shutil
import socket
import uuid
from collections.abc import Iterable
from pathlib import Path

import psutil

from r3net.artifacts.cache import Cache
from r3net.artifacts.files import write_atomically

THIS_COMMAND = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
ENDED = "ended"  # in place of a process id
COLLECTING = "gc"  # the lock under which leases are taken, and read by the collector


class Lease:
    def __init__(self, cache: Cache, holder: str) -> None:
        """`holder` is a command's `THIS_COMMAND`, a dash, and a number for the run inside it."""
        self.cache, self.folder = cache, cache.root / "live" / holder

    def hold(self, entries: Iterable[Path]) -> None:
        names = [entry.relative_to(self.cache.root).as_posix() for entry in entries]
        with self.cache.lock(COLLECTING):
            write_atomically(self.folder / "held.json", json.dumps(names).encode())

    def held(self) -> list[Path]:
        try:
            return [self.cache.root / name for name in json.loads((self.folder / "held.json").read_bytes())]
        except FileNotFoundError:
            return []

    def note_work(self, stage: str, seconds: float) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / f"{stage}.ran").open("a") as file:
            file.write(f"{seconds}\n")

    def work_done(self) -> dict[str, float]:
        """Stage → seconds."""
        return {path.stem: sum(map(float, path.read_text().split())) for path in self.folder.glob("*.ran")}

    def times_worked(self, stage: str) -> int:
        return sum(len(path.read_text().split()) for path in self.folder.glob(f"{stage}.ran"))

    def release(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def abandon(self) -> None:
        """Keeps what it holds, as the lease of a dead command does."""
        if self.folder.exists():
            self.folder.rename(self.folder.with_name(f"{socket.gethostname()}-{ENDED}-{uuid.uuid4().hex[:8]}-0"))

    def is_elsewhere(self) -> bool:
        return self.folder.name.rsplit("-", 3)[0] != socket.gethostname()

    def is_live(self) -> bool:
        """A command on another machine can't be asked, and counts as live."""
        process = self.folder.name.rsplit("-", 3)[1]
        return self.is_elsewhere() or (process != ENDED and psutil.pid_exists(int(process)))


def leases(cache: Cache) -> list[Lease]:
    return [Lease(cache, folder.name) for folder in cache.root.glob("live/*-*-*-*")]


def release_finished(cache: Cache, used: list[Path]) -> None:
    """Forgets the unfinished commands whose work a run that uses these entries has completed."""
    entries = set(used)
    for lease in leases(cache):
        if not lease.is_live() and set(lease.held()) <= entries:
            lease.release()
