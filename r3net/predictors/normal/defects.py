"""From a map of how new each place looks to outlined regions."""

from collections.abc import Iterator

import cv2
import numpy as np

from r3net.regions.region import Outline

MOST_REGIONS = 50
EDGE = 0.5  # an outline lies this far from the map's usual level to the region's peak
MOST_EDGE = 1.25  # but at no more than so many thresholds, so that a large defect is outlined whole
SKIRT = 0.8  # of the outline's level: a lower peak that is joined to it at this height is its slope
SPILL = 0.4  # attention lets a defect raise all other places, so later peaks are divided by this power of the first


def _around(strength: np.ndarray, place: int, level: float) -> np.ndarray:
    _, numbers = cv2.connectedComponents((strength >= level).view(np.uint8))
    return numbers == numbers.flat[place]


def peaks(strength: np.ndarray, least: float) -> Iterator[tuple[Outline, float]]:
    """Outlines and their peaks, highest first. `strength` is in thresholds, and peaks under `least` are not sought."""
    usual, left = float(np.median(strength)), strength.copy()
    for number in range(MOST_REGIONS):
        top = float(left.flat[place := int(left.argmax())])
        if (height := top / max(1.0, float(strength.max())) ** SPILL if number else top) < least:
            return
        level = min(usual + EDGE * (top - usual), MOST_EDGE, top)
        inside = _around(left, place, level)
        left[_around(left, place, min(level, max(SKIRT * level, min(1.0, (usual + level) / 2))))] = 0
        if outline := Outline.of(inside):
            yield outline, height
