"""A changed part of the after image, with its own pixels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from r3net.regions.moves import Appearance

Corners = tuple[int, int, int, int]


class Outline(NamedTuple):
    box: Corners
    pixels: np.ndarray  # booleans, of the box's size

    @classmethod
    def of(cls, mask: np.ndarray, left: int = 0, top: int = 0) -> "Outline | None":
        """Gives the outline of the true pixels of a mask whose corner lies at `left` and `top`."""
        rows, columns = (np.flatnonzero(mask.any(axis)).tolist() for axis in (1, 0))
        if not rows:
            return None
        box = (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1)
        return cls(shifted(box, left, top), mask[window(box)].copy())

    def over(self, box: Corners) -> np.ndarray:
        """Gives its pixels in another box, which may reach past its own."""
        pixels = np.zeros((box[3] - box[1], box[2] - box[0]), bool)
        if shared := intersection(self.box, box):
            own = self.pixels[window(shifted(shared, -self.box[0], -self.box[1]))]
            pixels[window(shifted(shared, -box[0], -box[1]))] = own
        return pixels

    def scaled(self, size: Sequence[int], new_size: Sequence[int]) -> "Outline":
        """Gives it in the same picture at another size. It keeps at least a pixel."""
        if tuple(size) == tuple(new_size):
            return self
        box = scaled(self.box, size, new_size)
        pixels = resized(self.pixels, (box[2] - box[0], box[3] - box[1]))
        return Outline.of(pixels >= min(0.5, pixels.max()), *box[:2]) or self


@dataclass(frozen=True)
class Region:
    box: Corners
    """Left, top, right and bottom. The last two are exclusive."""
    label: str | None
    score: float
    area: int
    """In pixels."""
    caption: str | None = None
    """In a scene that was cut into tiles, its tile's caption."""
    change: str | None = None
    """One of "appeared", "gone" and "changed". None from a model that can't tell."""
    pixels: np.ndarray | None = field(default=None, compare=False, repr=False)
    """Booleans of the box's size. None stands for the whole box."""
    before: Outline | None = field(default=None, compare=False, repr=False)
    """Its place in the before image, if that is another."""
    appearance: Appearance | None = field(default=None, compare=False, repr=False)
    """Only a thing that may have moved has one."""

    @property
    def outline(self) -> Outline:
        left, top, right, bottom = self.box
        return Outline(self.box, np.ones((bottom - top, right - left), bool) if self.pixels is None else self.pixels)

    def at(self, outline: Outline) -> "Region":
        return replace(self, box=outline.box, pixels=outline.pixels, area=int(outline.pixels.sum()))

    def shifted(self, left: int, top: int) -> "Region":
        before = self.before and self.before._replace(box=shifted(self.before.box, left, top))
        return replace(self, box=shifted(self.box, left, top), before=before)

    def within(self, valid: np.ndarray | None) -> "Region | None":
        """Gives its part where `valid` is true, if it has one."""
        if valid is None or valid[window(self.box)].all():
            return self
        outline = Outline.of(self.outline.pixels & valid[window(self.box)], *self.box[:2])
        return outline and self.at(outline)

    def as_json(self) -> dict[str, Any]:
        keys = {"box": list(self.box), "label": self.label, "score": round(self.score, 4), "area": self.area}
        return keys | {name: text for name in ("change", "caption") if (text := getattr(self, name)) is not None}


def components(mask: np.ndarray) -> tuple[np.ndarray, list[Corners]]:
    """Each pixel's component, counted from 1, and their boxes. Pixels that touch at a corner belong together."""
    if not mask.any():
        return np.zeros(mask.shape, np.int32), []
    marks = np.ascontiguousarray(mask, np.uint8)  # of OpenCV's algorithms, SAUF alone numbers in reading order
    _, numbers, stats, _ = cv2.connectedComponentsWithStatsWithAlgorithm(marks, 8, cv2.CV_32S, cv2.CCL_SAUF)
    return numbers, [(left, top, left + width, top + height) for left, top, width, height, _ in stats[1:].tolist()]


def window(box: Sequence[float]) -> tuple[slice, slice]:
    left, top, right, bottom = (max(0, round(edge)) for edge in box)
    return slice(top, bottom), slice(left, right)


def shifted(box: Corners, left: int, top: int) -> Corners:
    return box[0] + left, box[1] + top, box[2] + left, box[3] + top


def scaled(box: Sequence[float], size: Sequence[float], new_size: Sequence[int]) -> Corners:
    """Gives the box in the same picture at another size. It keeps at least a pixel."""
    left, top, right, bottom = (round(box[place] * new_size[place % 2] / size[place % 2]) for place in range(4))
    left, top = min(left, new_size[0] - 1), min(top, new_size[1] - 1)
    return left, top, max(right, left + 1), max(bottom, top + 1)


def hull(boxes: Iterable[Corners]) -> Corners:
    left, top, right, bottom = zip(*boxes, strict=True)
    return min(left), min(top), max(right), max(bottom)


def intersection(one: Corners, other: Corners) -> Corners | None:
    left, top, right, bottom = *map(max, one[:2], other[:2]), *map(min, one[2:], other[2:])
    return (left, top, right, bottom) if left < right and top < bottom else None


def grown(box: Corners, margin: int) -> Corners:
    return box[0] - margin, box[1] - margin, box[2] + margin, box[3] + margin


def union(outlines: Sequence[Outline]) -> Outline:
    left, top, right, bottom = box = hull(outline.box for outline in outlines)
    pixels = np.zeros((bottom - top, right - left), bool)
    for outline in outlines:
        pixels[window(shifted(outline.box, -left, -top))] |= outline.pixels
    return Outline(box, pixels)


def filled(boxes: Iterable[Sequence[float]], size: tuple[int, int]) -> np.ndarray:
    mask = np.zeros(size[::-1], bool)
    for box in boxes:
        mask[window(box)] = True
    return mask


def painted(regions: Iterable[Region], size: tuple[int, int]) -> np.ndarray:
    """Memory that is never written costs none, so a large scene's mask is cheap."""
    mask = np.zeros(size[::-1], bool)
    for region in regions:
        mask[window(region.box)] |= True if region.pixels is None else region.pixels
    return mask


def resized(values: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(values.astype(np.float32)).resize(size, Image.Resampling.BILINEAR))


def ranked(regions: Iterable[Region]) -> list[Region]:
    return sorted(regions, key=lambda region: -region.score)


def blobs(strength: np.ndarray, threshold: float, least_area: float = 0.0) -> list[Region]:
    """One region for each patch above the threshold, scored by its mean. `least_area` is a share of the image."""
    mask = strength > threshold
    numbers, boxes = components(mask)
    areas, sums = (np.bincount(numbers[mask], weights, len(boxes) + 1) for weights in (None, strength[mask]))
    is_kept = areas >= max(1, least_area * mask.size)
    regions = (
        Region(boxes[n - 1], None, float(sums[n] / areas[n]), int(areas[n]), pixels=numbers[window(boxes[n - 1])] == n)
        for n in np.flatnonzero(is_kept)
    )
    return ranked(regions)
