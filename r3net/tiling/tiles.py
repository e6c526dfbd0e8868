"""Where a scene's tiles lie."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # planning reads the limits, and does without OpenCV
    from r3net.regions.region import Corners

OVERLAP = 1 / 8  # of a tile, at least
LEAST_TILE, LARGEST_TILE = 32, 8000

Span = tuple[int, int, int, int]  # along one axis: a tile's start and end, and its core's


class Tile(NamedTuple):
    box: "Corners"
    core: "Corners"  # the part that it answers for: the cores cover the scene once

    def shifted(self, left: int, top: int) -> "Tile":
        return Tile(*((x0 + left, y0 + top, x1 + left, y1 + top) for x0, y0, x1, y1 in self))

    @property
    def inner(self) -> tuple[slice, slice]:
        """The core's rows and columns within the tile."""
        left, top = self.box[:2]
        return slice(self.core[1] - top, self.core[3] - top), slice(self.core[0] - left, self.core[2] - left)


def spans(length: int, side: int, overlap: float = OVERLAP) -> list[Span]:
    if length <= side:
        return [(0, length, 0, length)]
    steps = math.ceil((length - side) / (side - round(side * overlap)))
    starts = [round(step * (length - side) / steps) for step in range(steps + 1)]
    seams = [0, *((start + side + following) // 2 for start, following in pairwise(starts)), length]
    return [(start, start + side, *core) for start, core in zip(starts, pairwise(seams), strict=True)]


def grid_of(across: Sequence[Span], down: Sequence[Span]) -> list[Tile]:
    """Gives the tiles in reading order."""
    return [Tile((x[0], y[0], x[1], y[1]), (x[2], y[2], x[3], y[3])) for y in down for x in across]


def tiles_of(size: tuple[int, int], side: int, overlap: float = OVERLAP) -> list[Tile]:
    return grid_of(spans(size[0], side, overlap), spans(size[1], side, overlap))
