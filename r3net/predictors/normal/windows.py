"""Cuts a large grid of cells into windows, so that encoding and matching cost no more than the area."""

import math
from collections.abc import Iterator
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

WINDOW_CELLS, HALO = 1400, 2  # the most in one window, and how many cells it reaches into its neighbours

Slices = tuple[slice, slice]


class Window(NamedTuple):
    whole: Slices  # of the grid, with the halo
    core: Slices  # of the grid
    inner: Slices  # the core, within the window

    @property
    def grid(self) -> tuple[int, int]:
        return self.whole[0].stop - self.whole[0].start, self.whole[1].stop - self.whole[1].start


def _spans(length: int, count: int) -> Iterator[tuple[slice, slice, slice]]:
    for start, stop in pairwise(np.linspace(0, length, count + 1).round().astype(int).tolist()):
        first = max(0, start - HALO)
        yield slice(first, min(length, stop + HALO)), slice(start, stop), slice(start - first, stop - first)


def windows(grid: tuple[int, int]) -> list[Window]:
    counts = [1, 1]
    while math.prod(grid) / math.prod(counts) > WINDOW_CELLS:
        counts[grid[1] / counts[1] > grid[0] / counts[0]] += 1
    return [Window(*zip(*both, strict=True)) for both in product(*map(_spans, grid, counts))]
