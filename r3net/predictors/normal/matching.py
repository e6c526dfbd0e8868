"""Each cell's distance to the nearest cell of the good images: anywhere in them, and near its own place.

The second is taken only from the few good images that are most like the whole, so a right piece on a wrong part shows.
A missing piece leaves only familiar ground, so their cells are also sought in the new image.
"""

from collections.abc import Collection
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from tqdm import tqdm

from r3net.predictors.normal.encoding import UNIT
from r3net.predictors.normal.windows import windows

# So that time does not grow with the good images, an image meets only some: those that look most like it, those that
# together do, and then those that best explain the cells that still look new, such as a print that few parts show.
ALIKE, COVERING, EXPLAINING, DOUBTFUL_CELLS = 3, 4, 3, 24
BLOCK, SUMMARY_CHANNELS = 3, 32  # the first are chosen by blocks of so many cells a side
NEAR, CLOSEST = 2, 3  # cells, and images
MOST_DOUBTFUL = 256  # cells of an image, sought in all its windows
WORST = 0.1  # of the cells: two images are as alike as these are
TWIN = 0.7  # of the usual distance to the other images. Another photograph of the same part lies at about half
MOST_TWINS = 0.1  # of the good images. More that are so alike are a kind of part, and new parts will be of it too


class Match(NamedTuple):
    distances: np.ndarray  # (2, cells), squared: to the nearest anywhere, and near by in either direction
    nearest: int  # the most similar good image
    twins: set[int]  # the good images that are far more like it, all over, than the rest


def _by_worst(distances: np.ndarray) -> np.ndarray:
    """(images, places) → the images, the most alike first."""
    count = max(1, round(WORST * distances.shape[1]))
    return np.argsort(np.partition(distances, -count)[:, -count:].sum(1), kind="stable")


def _covering(distances: np.ndarray, count: int) -> list[int]:
    """Chooses, from (images, places): greedily, the images whose best distances at all places have the least sum."""
    chosen, best = list[int](), np.full(distances.shape[1], np.inf, np.float32)
    for _ in range(count):
        sums = np.minimum(distances, best).sum(1) + 1e-3 * distances.sum(1)  # the latter settles ties
        sums[chosen] = np.inf
        chosen.append(int(sums.argmin()))
        best = np.minimum(best, distances[chosen[-1]])
    return chosen


class WindowMatcher:
    def __init__(self, features: np.ndarray) -> None:
        """`features` is int8 (images, rows, columns, channels)."""
        self.features, self.grid = features, features.shape[1:3]
        numbers = np.arange(cells := self.grid[0] * self.grid[1])
        around = sliding_window_view(np.pad(numbers.reshape(self.grid), NEAR, "edge"), (2 * NEAR + 1,) * 2)
        near = around.reshape(cells, -1).T
        self.near = np.stack([numbers * cells + near, near * cells + numbers])  # places in a (cells, cells) matrix
        self.neighbours = near
        self.projection = np.random.default_rng(0).standard_normal((features.shape[3], SUMMARY_CHANNELS), np.float32)

    def _summary(self, cells: np.ndarray) -> np.ndarray:
        blocks = cells.astype(np.float32) @ self.projection
        for axis in (0, 1):
            blocks = np.add.reduceat(blocks, np.arange(0, self.grid[axis], BLOCK), axis)
        return blocks.reshape(-1, SUMMARY_CHANNELS)

    @cached_property
    def summaries(self) -> np.ndarray:
        return np.stack([self._summary(cells) for cells in self.features])

    def distances(self, cells: np.ndarray, images: np.ndarray) -> np.ndarray:
        """(images, 3, cells): anywhere, near by, and from the good image's cells to this one's near by.

        Sums of bytes' products are exact in float32, so the result does not depend on threads or the processor.
        """
        own, found = cells.reshape(-1, cells.shape[2]).astype(np.float32), []
        halves = np.einsum("ck,ck->c", own, own) / 2
        for image in images:
            other = self.features[image].reshape(own.shape).astype(np.float32)
            closeness = own @ other.T
            closeness -= np.einsum("ck,ck->c", other, other) / 2
            forth, back = closeness.take(self.near)
            found.append([closeness.max(1) - halves, forth.max(0) - halves, (back - halves[self.neighbours]).max(0)])
        return -2 * np.array(found) / UNIT**2

    def __call__(self, cells: np.ndarray, images: np.ndarray) -> Match:
        if len(images) > ALIKE + COVERING + EXPLAINING:
            gaps = self.summaries - self._summary(cells)
            by_block = np.einsum("ibk,ibk->ib", gaps, gaps)
            alike, rest = np.split(images[_by_worst(by_block[images])], [ALIKE])
            alike = np.append(alike, rest[_covering(by_block[rest], COVERING)])
            distances, rest = self.distances(cells, alike), np.setdiff1d(rest, alike)
            rows, columns = np.unravel_index(np.argsort(distances[:, 0].min(0))[-DOUBTFUL_CELLS:], self.grid)
            gaps = self.features[:, rows, columns].astype(np.float32) - cells[rows, columns]
            explaining = rest[_covering(np.einsum("ick,ick->ic", gaps, gaps)[rest], EXPLAINING)]
            images, distances = np.append(alike, explaining), np.vstack([distances, self.distances(cells, explaining)])
        else:
            distances = self.distances(cells, images)
        closest = _by_worst(distances[:, 1:].max(1))[:CLOSEST]
        # A look passes anywhere if two good images show it. What only one shows passes only near its place.
        anywhere = np.sort(distances[:, 0], 0)[:2][-1].clip(max=distances[:, 1].min(0))
        usual = np.median(distances[:, 1], 1)
        twins = set(images[usual < TWIN * np.median(usual)].tolist())
        return Match(np.stack([anywhere, distances[closest, 1:].min(0).max(0)]), int(images[closest[0]]), twins)


class Matcher:
    def __init__(self, features: np.ndarray, grid: tuple[int, int]) -> None:
        """`features` is int8 (images, cells, channels)."""
        self.grid, self.features, cells = grid, features, features.reshape(len(features), *grid, -1)
        self.parts = [(window, WindowMatcher(cells[:, *window.whole])) for window in windows(grid)]

    def __call__(self, cells: np.ndarray, without: Collection[int] = ()) -> Match:
        others = np.array([image for image in range(len(self.features)) if image not in without])
        by_cell, nearest, twins = np.zeros((2, *self.grid), np.float32), [], set[int]()
        for window, match in self.parts:
            found = match(cells.reshape(*self.grid, -1)[window.whole], others)
            by_cell[:, *window.core] = found.distances.reshape(2, *window.grid)[:, *window.inner]
            nearest.append(found.nearest)
            twins |= found.twins
        distances = by_cell.reshape(2, -1)
        if self.parts[1:]:  # what is new to its own window may be usual in another
            doubtful = np.argsort(distances[0])[-MOST_DOUBTFUL:]
            own = cells[doubtful].astype(np.float32)
            for image in list(dict.fromkeys([*nearest, *others]))[: ALIKE + COVERING + EXPLAINING]:
                other = self.features[image].astype(np.float32)
                squares = np.square(own).sum(1) + (np.square(other).sum(1) - 2 * own @ other.T).min(1)
                distances[0, doubtful] = np.minimum(distances[0, doubtful], squares / UNIT**2)
        return Match(distances, max(nearest, key=nearest.count), twins)

    def held_out(self, image: int) -> Match:
        """Matches a good image as if it were a new part, of which there is no other photograph."""
        found = self(self.features[image], {image})
        if 0 < len(found.twins) <= MOST_TWINS * len(self.features):
            return self(self.features[image], {image, *found.twins})
        return found


def leave_one_out(features: np.ndarray, grid: tuple[int, int]) -> np.ndarray:
    """(images, 2, cells): each one's distances to the others. Empty for one image."""
    if len(features) < 2:
        return np.zeros((0, 2, features.shape[1]), np.float32)
    match = Matcher(features, grid)
    shown = tqdm(range(len(features)), "threshold", unit="image", delay=2, disable=None, leave=False)
    return np.stack([match.held_out(image).distances for image in shown])
