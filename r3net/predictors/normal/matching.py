"""Each cell's distance to the nearest cell of the good images: anywhere in them, and near its own place.

A missing piece leaves only familiar ground, so the good images' cells are also sought in the new one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from r3net.predictors.normal.encoding import UNIT

# So that time does not grow with the good images, an image meets only some: those that together look most like it,
# and then those that best explain the cells that still look new, such as a print that few good parts show.
ALIKE, EXPLAINING, DOUBTFUL_CELLS = 12, 6, 24
BLOCK, SUMMARY_CHANNELS = 3, 32  # the first are chosen by blocks of so many cells a side
NEAR = 2  # cells


class Match(NamedTuple):
    distances: (
        np.ndarray
    )  # (2, cells): squared, to the nearest anywhere, and to the nearest near by in either direction
    missing: np.ndarray  # (cells): by how much more the good images' cell lacks a match than this image's does
    nearest: int  # the most similar good image


def _match(distances: np.ndarray, nearest: int) -> Match:
    return Match(np.stack([distances[0], distances[1:].max(0)]), distances[2] - distances[1], nearest)


def _covering(distances: np.ndarray, count: int) -> list[int]:
    """Chooses, from (images, places): greedily, the images whose best distances at all places have the least sum."""
    chosen, best = list[int](), np.full(distances.shape[1], np.inf, np.float32)
    for _ in range(count):
        sums = np.minimum(distances, best).sum(1) + 1e-3 * distances.sum(1)  # the latter settles ties
        sums[chosen] = np.inf
        chosen.append(int(sums.argmin()))
        best = np.minimum(best, distances[chosen[-1]])
    return chosen


class Matcher:
    def __init__(self, features: np.ndarray, grid: tuple[int, int]) -> None:
        """`features` is int8 (images, cells, channels)."""
        self.features, self.grid = features, grid
        numbers = np.arange(cells := grid[0] * grid[1])
        windows = sliding_window_view(np.pad(numbers.reshape(grid), NEAR, "edge"), (2 * NEAR + 1,) * 2)
        near = windows.reshape(cells, -1).T
        self.near = np.stack([numbers * cells + near, near * cells + numbers])  # places in a (cells, cells) matrix
        self.projection = np.random.default_rng(0).standard_normal((features.shape[2], SUMMARY_CHANNELS), np.float32)

    def _summary(self, cells: np.ndarray) -> np.ndarray:
        blocks = (cells.astype(np.float32) @ self.projection).reshape(*self.grid, -1)
        for axis in (0, 1):
            blocks = np.add.reduceat(blocks, np.arange(0, self.grid[axis], BLOCK), axis)
        return blocks.reshape(-1, SUMMARY_CHANNELS)

    @cached_property
    def summaries(self) -> np.ndarray:
        return np.stack([self._summary(cells) for cells in self.features])

    def _distances(self, cells: np.ndarray, images: list[int]) -> np.ndarray:
        """(3, cells): anywhere, near by, and from the good images' cells to this one's near by.

        Sums of bytes' products are exact in float32, so the result does not depend on threads or the processor.
        """
        own = cells.astype(np.float32)
        best, halves = np.full((3, len(own)), -np.inf, np.float32), np.einsum("ck,ck->c", own, own)[:, None] / 2
        for image in images:
            other = self.features[image].astype(np.float32)
            closeness = own @ other.T
            closeness -= np.einsum("ck,ck->c", other, other) / 2
            closeness -= halves
            np.maximum(best, [closeness.max(1), *closeness.take(self.near).max(1)], out=best)
        return -2 * best / UNIT**2

    def __call__(self, cells: np.ndarray, without: int | None = None) -> Match:
        others = np.array([image for image in range(len(self.features)) if image != without])
        gaps = self.summaries - self._summary(cells)
        by_block = np.einsum("ibk,ibk->ib", gaps, gaps)[others]
        nearest = int(others[by_block.sum(1).argmin()])
        if len(others) <= ALIKE + EXPLAINING:
            return _match(self._distances(cells, others.tolist()), nearest)
        alike = _covering(by_block, ALIKE)
        distances, rest = self._distances(cells, others[alike].tolist()), np.delete(others, alike)
        doubtful = np.argsort(distances[1:].max(0))[-DOUBTFUL_CELLS:]
        gaps = self.features[:, doubtful].astype(np.float32) - cells[doubtful]
        explaining = rest[_covering(np.einsum("ick,ick->ic", gaps, gaps)[rest], EXPLAINING)]
        return _match(np.minimum(distances, self._distances(cells, explaining.tolist())), nearest)
