"""Reads the pixels that stand for a whole scene."""

import math

import numpy as np

from r3net.io.scene import Scene, Survey

PATCH, PATCHES = 40, 100  # patches keep each pixel's neighbours, which a thinned-out sample would lose
SEARCH_SIDES = (128, 1024)


def averaged(spectra: np.ndarray, step: int) -> np.ndarray:
    """Averages over blocks of step × step pixels, each NaN if any of its pixels is."""
    if step == 1:
        return spectra
    height, width = spectra.shape[2:]
    padded = np.pad(spectra, [(0, 0), (0, 0), (0, -height % step), (0, -width % step)], "edge")
    return padded.reshape(*padded.shape[:2], -1, step, padded.shape[3] // step, step).mean((3, 5))


def _valid_points(scene: Scene, count: int) -> np.ndarray:
    """Columns and rows (n, 2), spread over the ground that is compared."""
    left, top, right, bottom = box = scene.zones.box
    for side in SEARCH_SIDES:
        size = (min(side, right - left), min(side, bottom - top))
        found = np.argwhere(scene.valid(box, size))[:, ::-1]
        if len(found) >= count:
            break
    chosen = np.random.default_rng(0).permutation(len(found))[:count]
    points = (found[np.sort(chosen)] + 0.5) * np.divide((right - left, bottom - top), size) + (left, top)
    return points.astype(int) if len(points) else np.array([scene.valid_point])


def _patches(scene: Scene, step: int, count: int) -> list[np.ndarray]:
    box, side = scene.zones.box, PATCH * step
    if math.prod(np.subtract(box[2:], box[:2])) <= count * side**2:
        return [averaged(scene.spectra(box), step)]
    starts = np.maximum(np.minimum(_valid_points(scene, count) - side // 2, np.subtract(box[2:], side)), box[:2])
    boxes = np.hstack([starts, np.minimum(starts + side, box[2:])])
    return [averaged(scene.spectra(part), step) for part in boxes.tolist()]


def sample_patches(survey: Survey, step: int) -> list[np.ndarray]:
    """Each is (2, bands, height, width), averaged by `step`."""
    return [patch for scene, share in survey.scenes() for patch in _patches(scene, step, math.ceil(PATCHES * share))]
