"""Spends the network's cells on the part: plain margins round it are squeezed, so they are still seen, but coarsely."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from r3net.artifacts.errors import R3NetError
from r3net.predictors.general.encoders import grid_of
from r3net.registration.pose import size_of

PATCH = 14  # DINOv2's cell, in pixels
TILE_CELLS = 32  # along a tile
USUAL_CELLS, MOST_USUAL, MOST_CELLS = 1024, 2048, 16384
DETAIL_SIDE = 96
SQUEEZE = 0.25
PLAIN, FAINT = 0.2, 16  # in a plain margin, edges are under this share of the strongest, and these grey levels
GROUND_WEIGHT, MOST_BUSY_RIM = 0.55, 0.2
ROOM = 0.03  # of the longer side, round the part


class Framing(NamedTuple):
    """Holds, for rows and then columns: four places in the anchor, and where each lies in the network's input, in
    pixels.
    """

    source: np.ndarray  # (2, 4)
    target: np.ndarray
    weights: np.ndarray  # (rows, columns) of cells: less on the ground round a part, where dust is no defect

    @property
    def grid(self) -> tuple[int, int]:
        return int(self.target[0, -1]) // PATCH, int(self.target[1, -1]) // PATCH

    def squeeze(self, values: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            strips = []
            for (start, stop), length in zip(pairwise(self.source[axis]), np.diff(self.target[axis]), strict=True):
                if length:
                    strip = values[:, start:stop] if axis else values[start:stop]
                    size = (length, strip.shape[0]) if axis else (strip.shape[1], length)
                    how = cv2.INTER_AREA if length < stop - start else cv2.INTER_LINEAR
                    strips.append(cv2.resize(strip, size, interpolation=how))
            values = np.concatenate(strips, axis)
        return values

    def spread(self, cells: np.ndarray, size: Sequence[int]) -> np.ndarray:
        """Values of the cells → a picture of this size, over the anchor."""
        rows, columns = (
            (np.interp((np.arange(length) + 0.5) * source[-1] / length, source, target) / PATCH - 0.5)
            for length, source, target in zip(size[::-1], self.source, self.target, strict=True)
        )
        x, y = np.meshgrid(columns.astype(np.float32), rows.astype(np.float32))
        return cv2.remap(cells.astype(np.float32), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def _detail(pixels: np.ndarray) -> np.ndarray:
    size = [max(4, round(length * DETAIL_SIDE / max(size_of(pixels)))) for length in size_of(pixels)]
    small = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((3, 3))).max(2)


def cell_count(size: Sequence[int], tile: int | None) -> int:
    """A large or a long image gets more cells. A `tile` of so many pixels gets as many as a small image."""
    if tile:
        if (cells := round(size[0] * size[1] * (TILE_CELLS / tile) ** 2)) > MOST_CELLS:
            least = math.ceil(TILE_CELLS * math.sqrt(size[0] * size[1] / MOST_CELLS))
            raise R3NetError(f"--tile {tile} cuts the normal images into too many tiles. Give at least {least}.")
        return max(cells, USUAL_CELLS)
    by_shape, by_size = USUAL_CELLS * (max(size) / min(size) / 3) ** 2, size[0] * size[1] / TILE_CELLS**2
    return round(max(USUAL_CELLS, min(by_shape, 2 * MOST_USUAL), min(by_size, MOST_USUAL)))


def frame(aligned: Sequence[np.ndarray], cells: int) -> Framing:
    """Gives the framing for good images that lie as the anchor does."""
    shape = np.array(aligned[0].shape[:2])
    detail = np.median([_detail(one) for one in aligned], 0)
    is_busy = detail >= min(PLAIN * np.percentile(detail, 98), FAINT)
    source, room = np.zeros((2, 4), int), ROOM * shape.max() * np.array([-1, 1])
    for axis, length in enumerate(shape):
        busy = np.flatnonzero(is_busy.any(1 - axis))
        inner = np.array([busy[0], busy[-1] + 1]) * length / is_busy.shape[axis] + room
        source[axis, 1:] = *inner.clip(0, length).round(), length
    lengths = np.diff(source) * [SQUEEZE, 1, SQUEEZE]
    pixels = PATCH * np.array(grid_of(lengths.sum(1), cells))
    ends = np.cumsum(lengths, 1) / lengths.sum(1, keepdims=True) * pixels[:, None]
    framing = Framing(source, np.pad(ends.round().astype(int), ((0, 0), (1, 0))), np.ones(pixels // PATCH, np.float32))
    if np.concatenate([is_busy[0], is_busy[-1], is_busy[:, 0], is_busy[:, -1]]).mean() > MOST_BUSY_RIM:
        return framing  # a surface, or a scene
    part = ndimage.binary_fill_holes(cv2.dilate(is_busy.view(np.uint8), np.ones((3, 3)))).astype(np.float32)
    share = cv2.resize(
        framing.squeeze(cv2.resize(part, shape[::-1].tolist())), framing.grid[::-1], interpolation=cv2.INTER_AREA
    )
    return framing._replace(weights=GROUND_WEIGHT + (1 - GROUND_WEIGHT) * (2 * share).clip(0, 1))
