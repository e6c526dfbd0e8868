"""Reads boxes and patches off the region network's marks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from r3net.model.additions.region_shape import BOX_UNIT, FINE, RegionShape, Thresholds
from r3net.predictors.base import Prediction
from r3net.predictors.postprocess import regions_above
from r3net.regions.matching import overlaps
from r3net.regions.region import Outline, Region, resized, scaled, window

MOST_BOXES, LEAST_PEAK, MOST_OVERLAP = 500, 0.1, 0.3


class Boxes(NamedTuple):
    corners: np.ndarray  # (boxes, 4), as shares of the image's width and height
    scores: np.ndarray  # highest first
    labels: np.ndarray  # -1 where the model has none


class RegionMaps(NamedTuple):
    """One pair's. What a model was not taught is None."""

    mask: np.ndarray | None  # (height, width) of the canvas: probabilities
    boxes: Boxes | None
    labels: np.ndarray | None = None  # (labels, rows, columns), of a mask's pixels: probabilities
    appeared: np.ndarray | None = None  # (rows, columns): 1 where the after image has the thing, 0 where the before


def _boxes(shape: RegionShape, peaks: np.ndarray, present: np.ndarray, box: np.ndarray, votes: np.ndarray) -> Boxes:
    places = np.argsort(-peaks, None, "stable")[: np.clip((peaks > LEAST_PEAK).sum(), 1, MOST_BOXES)]
    rows, columns = np.unravel_index(places[np.argsort(-present.flat[places], kind="stable")], peaks.shape)
    middles = (np.stack([columns, rows]) + 0.5 + box[:2, rows, columns]).T * FINE
    sizes = np.exp(box[2:, rows, columns].T.clip(max=8)) * BOX_UNIT
    corners = np.hstack([middles - sizes / 2, middles + sizes / 2])
    kept: list[int] = []
    for place, shared in enumerate(overlaps(corners.tolist(), corners.tolist())):
        kept += [place] * (not (shared[kept] > MOST_OVERLAP).any())
    labels = votes[:, rows, columns].argmax(0) if shape.labels else np.full(len(rows), -1)
    shares = (corners / (FINE * np.array(peaks.shape[::-1] * 2))).clip(0, 1)
    return Boxes(shares[kept], present[rows, columns][kept], labels[kept])


def region_maps(shape: RegionShape, mask: np.ndarray, *others: np.ndarray) -> RegionMaps:
    """Makes the maps from the outputs of `graphs.RegionHead`."""
    boxes, labels = _boxes(shape, *others[:4]) if shape.has_boxes else None, others[0] if shape.labels_pixels else None
    return RegionMaps(mask if shape.has_masks else None, boxes, labels, others[-1] if shape.knows_direction else None)


def _proposals(boxes: Boxes, size: tuple[int, int], labels: Sequence[str], marked: np.ndarray | None) -> list[Region]:
    regions = []
    for shares, score, label in zip(*(part.tolist() for part in boxes), strict=True):
        left, top, right, bottom = box = scaled(shares, (1, 1), size)
        region = Region(box, labels[label] if label >= 0 else None, score, (right - left) * (bottom - top))
        is_outlined = marked is not None and marked[window(box)].any()
        regions.append(region.at(Outline(box, marked[window(box)])) if is_outlined and marked is not None else region)
    return regions


def as_prediction(maps: RegionMaps, size: tuple[int, int], labels: Sequence[str], limits: Thresholds) -> Prediction:
    """With boxes and a mask, the mask outlines what is in each box."""
    if maps.boxes:
        proposals = _proposals(
            maps.boxes, size, labels, None if maps.mask is None else resized(maps.mask, size) > limits.mask
        )
        return Prediction(size, proposals[0].score, proposals=proposals, threshold=limits.box)
    assert maps.mask is not None
    return Prediction(size, float(maps.mask.max()), maps.mask, threshold=limits.mask, least_area=limits.least_area)


def find_regions(maps: RegionMaps, size: tuple[int, int], labels: Sequence[str], limits: Thresholds) -> list[Region]:
    return regions_above(seen := as_prediction(maps, size, labels, limits), seen.threshold)
