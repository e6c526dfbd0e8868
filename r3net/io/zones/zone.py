"""What every kind of zone can do."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

import numpy as np

from r3net.artifacts.errors import R3NetError

Edges = tuple[float, float, float, float]


class NothingToCompare(R3NetError):
    """No pixel has data in both images and lies inside the zones."""


@runtime_checkable
class Zone(Protocol):
    edges: Edges  # in the scene's pixels

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        """(height, width), for a box of the scene's pixels that is seen at `size`."""

    def close(self) -> None:
        return


ZoneSource = str | os.PathLike | Sequence[float] | Zone


def stamp_of(path: Path) -> tuple[int, ...]:
    """By this, a zone's file is read once for all pairs, and again when it is edited."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
