"""Gives a trained model's regions their labels and their direction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from r3net.model.additions.region_shape import Thresholds
from r3net.predictors.trained.region_maps import RegionMaps, find_regions
from r3net.regions.detections import Detections
from r3net.regions.region import Outline, Region, components, window
from r3net.text.direction import direction_of, opposite

CLEAR = 0.15  # how far from a half `RegionMaps.appeared` must be, to tell a direction
MOST_LABELS, LEAST_SHARE = 4, 0.1  # in one patch; a label with less of it than this share is a fringe


def _over(values: np.ndarray, region: Region, size: tuple[int, int]) -> np.ndarray:
    """A map of the whole image, at the region's own pixels."""
    left, top, right, bottom = region.box
    box = tuple(
        edge * cells / length for edge, cells, length in zip(region.box, values.shape[::-1] * 2, size * 2, strict=True)
    )
    part = Image.fromarray(values.astype(np.float32, copy=False)).resize(
        (right - left, bottom - top), Image.Resampling.BILINEAR, box
    )
    return np.asarray(part)[region.outline.pixels]


def _by_label(region: Region, votes: np.ndarray, labels: Sequence[str], size: tuple[int, int]) -> Iterator[Region]:
    """Things of two labels may touch, and are then one patch."""
    scale = np.divide(votes.shape[:0:-1], size)
    rows, columns = window([*np.floor(region.box[:2] * scale), *np.ceil(region.box[2:] * scale)])
    likely = np.argsort(-votes[:, rows, columns].sum((1, 2)), kind="stable")[:MOST_LABELS]
    shares = np.array([_over(votes[label], region, size) for label in likely])
    is_kept = np.bincount(shares.argmax(0), minlength=len(likely)) >= LEAST_SHARE * shares.shape[1]
    chosen = np.full(region.outline.pixels.shape, -1)
    chosen[region.outline.pixels] = likely[is_kept][shares[is_kept].argmax(0)]
    for label in likely[is_kept]:
        numbers, boxes = components(chosen == label)
        for number in range(1, len(boxes) + 1):
            if outline := Outline.of(numbers == number, *region.box[:2]):
                yield replace(region.at(outline), label=labels[label])


def _direction(region: Region, appeared: np.ndarray, size: tuple[int, int]) -> str:
    lead = float(_over(appeared, region, size).mean()) - 0.5
    return "appeared" if lead > CLEAR else "gone" if lead < -CLEAR else "changed"


def _with_change(region: Region, maps: RegionMaps, labels: Sequence[str], size: tuple[int, int]) -> Region:
    told = direction_of(region.label)
    if maps.appeared is None:  # a sentence reads well with a verb for every region, or for none
        return replace(region, change=told if told and all(map(direction_of, labels)) else "changed")
    change = _direction(region, maps.appeared, size)
    if not (region.label and told) or change in (told, "changed"):
        return replace(region, change=told or change)
    return replace(region, change=change, label=opposite(region.label, labels))  # what went was not "built"


def explain(maps: RegionMaps, labels: Sequence[str], size: tuple[int, int], regions: list[Region]) -> Detections:
    if maps.labels is not None:
        regions = [part for region in regions for part in _by_label(region, maps.labels, labels, size)]
    return Detections.of(_with_change(region, maps, labels, size) for region in regions)


def direction_shares(maps: RegionMaps, labels: Sequence[str], limits: Thresholds) -> dict[str, float]:
    """The shares of the changed area that appeared, and that is gone. Empty if that is not known, or there is none."""
    if maps.appeared is None:
        return {}
    rows, columns = (maps.appeared if maps.mask is None else maps.mask).shape
    areas: Counter[str] = Counter()
    for region in find_regions(maps, (columns, rows), labels, limits):
        areas[_direction(region, maps.appeared, (columns, rows))] += region.area
    return {name: areas[name] / areas.total() for name in ("appeared", "gone")} if areas else {}
