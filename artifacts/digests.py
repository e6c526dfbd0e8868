"""SHA-256 digests of values and of files' content."""

import hashlib
import json
import os
import time
from pathlib import Path
from typing import Any

from r3net.artifacts.files import read_checked_body, write_checked

# A file this young could be written again within its clock's tick, so its digest is not remembered.
SETTLING_NANOSECONDS = 2 * 10**9


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digest_value(value: Any) -> str:
    return digest_bytes(json.dumps(value, sort_keys=True, separators=(",", ":")).encode())


def digest_file(path: Path | str) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class FileDigests:
    """Remembers digests by size, inode, modification time and change time. No program can set the last one."""

    def __init__(self, memo: Path) -> None:
        self.memo, self.dirty = memo, False
        self.known: dict[str, list[str]] = json.loads(read_checked_body(memo) or "{}")

    def __call__(self, path: Path | str) -> str:
        path = os.fspath(path)
        status = os.stat(path)
        stamp = f"{status.st_size} {status.st_ino} {status.st_mtime_ns} {status.st_ctime_ns}"
        known = self.known.get(path)
        if known and known[0] == stamp:
            return known[1]
        settled = time.time_ns() - status.st_ctime_ns > SETTLING_NANOSECONDS
        digest = digest_file(path)
        if settled:
            self.known[path], self.dirty = [stamp, digest], True
        return digest

    def forget_missing(self) -> None:
        self.known, self.dirty = {path: known for path, known in self.known.items() if os.path.exists(path)}, True

    def save(self) -> None:
        if self.dirty:
            write_checked(self.memo, json.dumps(self.known).encode())
            self.dirty = False
