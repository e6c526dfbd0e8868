"""Tells the files that r3net wrote from all others, by a checksum near each one's end that no reader minds.

The seal travels with the file, and an edit breaks it: a mask that someone has corrected is theirs.
"""

import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

BLOCK = 1 << 20


def _png_chunk(checksum: int) -> bytes:
    chunk = b"tEXtSoftware\0r3net %08x" % checksum
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _trailer(checksum: int) -> bytes:
    """Readers of these formats follow lengths and offsets, and never reach it. In a PDF it is a comment."""
    return b"\n%%r3net %08x\n" % checksum


def _white_space(checksum: int) -> bytes:
    """JSON has no comments, and a new key would be in the user's data."""
    return f"{checksum:032b}".translate({ord("0"): " ", ord("1"): "\t"}).encode()


# A file's ending → its seal, and the bytes that stay after the seal.
SEALS: dict[str, tuple[Callable[[int], bytes], bytes]] = {
    ".png": (_png_chunk, b"\0\0\0\0IEND\xaeB`\x82"),
    **dict.fromkeys((".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".pdf"), (_trailer, b"")),
    **dict.fromkeys((".json", ".geojson", ".jsonl", ".html"), (_white_space, b"\n")),
}


def _checksum(file: BinaryIO, length: int) -> int:
    file.seek(0)
    checksum = zlib.crc32(b"r3net")
    for start in range(0, length, BLOCK):
        checksum = zlib.crc32(file.read(min(BLOCK, length - start)), checksum)
    return checksum


def seal(path: Path) -> None:
    """Leaves an empty file, one that is sealed, and one of any other format as they are."""
    if path.suffix.lower() not in SEALS or not (size := path.stat().st_size) or is_sealed(path):
        return
    mark, tail = SEALS[path.suffix.lower()]
    with path.open("r+b") as file:
        file.seek(max(0, size - len(tail)))
        checksum = _checksum(file, size - len(tail) * (file.read() == tail))
        file.seek(0, os.SEEK_CUR)  # between reading and writing
        file.write(mark(checksum) + tail)


def is_sealed(path: Path) -> bool:
    if path.suffix.lower() not in SEALS:
        return False
    mark, tail = SEALS[path.suffix.lower()]
    if (length := path.stat().st_size - len(mark(0) + tail)) < 0:
        return False
    with path.open("rb") as file:
        return mark(_checksum(file, length)) + tail == file.read()
