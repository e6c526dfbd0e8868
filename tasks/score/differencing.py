"""The baseline for regions: where the pixels differ, with the threshold and least area that do best on validation."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ImageChops
from scipy import ndimage

from r3net.artifacts.pairs import Dataset, Pair
from r3net.regions.labels import Labelled, load_labelled, load_pair
from r3net.regions.matching import f_score, match
from r3net.regions.region import Region, blobs, grown, painted, window
from r3net.tasks.score.regions import Marked

LEVELS = (0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.6, 0.8)
LEAST_AREAS = (2e-5, 1e-4, 3e-4, 1e-3)  # shares of the image
BLUR, PAIRS, TUNED_SIDE = 1.5, 30, 2048
MARGINS = (0, 4, 8, 12)  # pixels; people draw boxes wider than what differs


class Differencing(NamedTuple):
    level: float
    least_area: float
    margin: int

    def widened(self, regions: list[Region]) -> list[Region]:
        return [replace(one, box=grown(one.box, self.margin), pixels=None) for one in regions]

    def __call__(self, difference: np.ndarray) -> Marked:
        regions = blobs(difference, self.level, self.least_area)
        return Marked(self.widened(regions), painted(regions, difference.shape[::-1]))


def difference(dataset: Dataset, folder: Path, pair: Pair) -> np.ndarray:
    """Gives each pixel's difference, from 0 to 1: the mean over the colours, a little blurred."""
    before, after = load_pair(dataset, folder, pair)
    apart = np.asarray(ImageChops.difference(before.resize(after.size), after)).mean(2, np.float32) / 255
    return ndimage.gaussian_filter(apart, BLUR)


def _sample(apart: np.ndarray, truth: Labelled) -> tuple[np.ndarray, Labelled]:
    """Gives, of a large scene, a window round one of its regions."""
    if apart.size <= TUNED_SIDE**2:
        return apart, truth
    middle = truth.boxes[len(truth.boxes) // 2][:2] if truth.boxes else (0, 0)
    left, top = (
        max(0, min(round(at) - TUNED_SIDE // 2, length - TUNED_SIDE))
        for at, length in zip(middle, apart.shape[::-1], strict=True)
    )
    part = window((left, top, left + TUNED_SIDE, top + TUNED_SIDE))
    moved = ((x0 - left, y0 - top, x1 - left, y1 - top, label) for x0, y0, x1, y1, label in truth.boxes)
    boxes = [box for box in moved if min(box[:2]) >= 0 and max(box[2:4]) <= TUNED_SIDE]
    return apart[part], Labelled(truth.mask[part], boxes, None if truth.known is None else truth.known[part])


def tune(dataset: Dataset, folder: Path, pairs: list[Pair]) -> Differencing:
    """Tunes the rival for F1 over pixels where there are masks, else over boxes of any label."""
    has_masks = any(pair.mask for pair in pairs)
    counts = {
        Differencing(*one): np.zeros(3) for one in product(LEVELS, LEAST_AREAS, MARGINS[: 1 if has_masks else None])
    }
    for pair in pairs[:: -(-len(pairs) // PAIRS)]:
        whole = difference(dataset, folder, pair)
        apart, truth = _sample(whole, load_labelled(dataset, folder, pair))
        for level, least_area in product(LEVELS, LEAST_AREAS):
            found = blobs(apart, level, least_area * whole.size / apart.size)
            for one in (one for one in counts if one[:2] == (level, least_area)):
                if has_masks:
                    marked = painted(found, apart.shape[::-1]) & (True if truth.known is None else truth.known)
                    counts[one] += (marked & truth.mask).sum(), marked.sum(), truth.mask.sum()
                else:
                    partners = match([region.box for region in one.widened(found)], truth.boxes, by_label=False)
                    counts[one] += len(partners) - partners.count(None), len(partners), len(truth.boxes)
    return max(counts, key=lambda one: f_score(*counts[one]))
