"""From an image to its cells' features, in the pose and the framing that all the good images share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from r3net.io.pictures.stretch import Stretch
from r3net.io.scene import Scene, View
from r3net.predictors.general.encoders import DINO_CHANNELS, Encoders, unit
from r3net.predictors.normal.framing import PATCH, Framing, frame
from r3net.predictors.normal.windows import windows
from r3net.registration.pose import Aligner, scaling, size_of, warp_affine

SIDE, LEAST_SIDE = 896, 32  # every image is brought to at least this longer side, so that turning it blurs little
LAYER = 9  # of DINOv2's 12. The 7th misses faint marks in a texture, and later ones are slower and no better
POOLING = 0.45  # cells: a Gaussian's deviation
COLOUR = 0.016  # for one unit of CIELAB's a and b. DINOv2 alone hardly sees a stain
UNIT = 127  # features are kept as bytes
MOST_ZOOM = 2.0
FADE, SEAM = 21, 56  # of the network's pixels from a zone: its filling fades out, and the seam stops looking new


class WorkingCopy(NamedTuple):
    pixels: np.ndarray
    valid: np.ndarray | None
    side: int  # the longer one, before it was resized


class Placed(NamedTuple):
    pixels: np.ndarray  # the network's input
    shown: np.ndarray | None  # over the image: where it is valid
    matrix: np.ndarray  # from the anchor's pixels to the image as a unit square
    inside: np.ndarray  # (rows, columns): the share of each cell that the image reaches
    valid: np.ndarray | None  # and the share that no zone or lack of data hides
    unseen: float  # the share of the part that lies outside the image


def in_range(scene: Scene, stretch: Stretch | None) -> None:
    """The good images set the range of all, or a hot spot would darken the rest of its image."""
    if stretch and scene.images[1].kind != "uint8":
        scene.stretches = [stretch, stretch]


def working_side(size: Sequence[int], cells: int) -> int:
    return max(SIDE, round(PATCH * math.sqrt(cells * max(size) / min(size))))


def working_copy(view: View, longer: int) -> WorkingCopy:
    side = max(view.after.size)
    size = [max(LEAST_SIDE, round(length * longer / side)) for length in view.after.size]
    how = cv2.INTER_CUBIC if side < longer else cv2.INTER_AREA if side > 1.5 * longer else cv2.INTER_LINEAR
    valid = None
    if view.valid is not None:
        valid = cv2.resize(view.valid * np.uint8(255), size, interpolation=cv2.INTER_AREA) == 255
    return WorkingCopy(cv2.resize(np.asarray(view.after), size, interpolation=how), valid, side)


def _zooms(image: WorkingCopy, side: int) -> list[float]:
    """An image of another size shows the same view in other pixels, or another view in the same."""
    zoom = side / image.side
    return [1.0, zoom] if zoom != 1 and 1 / MOST_ZOOM <= zoom <= MOST_ZOOM else [1.0]


def _filled(pixels: np.ndarray, known: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """Where `known`, from 0 to 1, is low, it gets the anchor's pixels, in its own light, so that no edge looks new."""
    weights = known[..., None].astype(np.float32)
    gap = np.concatenate([(pixels.astype(np.float32) - anchor) * weights, weights], 2)
    gap = cv2.resize(gap, [max(1, length // 7) for length in size_of(gap)], interpolation=cv2.INTER_AREA)
    near = cv2.GaussianBlur(gap, (0, 0), 1.0) + 1e-2 * cv2.GaussianBlur(gap, (0, 0), 5.0) + 1e-4 * gap.mean((0, 1))
    offset = cv2.resize(near[..., :3] / (near[..., 3:] + 1e-12), size_of(pixels))
    return (weights * pixels + (1 - weights) * (anchor + offset)).round().clip(0, 255).astype(np.uint8)


def _faded(away: np.ndarray, reach: int) -> np.ndarray:
    """Turns the distance from a zone into a weight, from 0 at its edge to 1 further in."""
    return (away / min(reach, away.max() + 1e-6)).clip(0, 1)


@dataclass(frozen=True, eq=False)
class Template:
    """The most typical good image, the anchor, and how the network looks at it."""

    anchor: np.ndarray
    side: int  # its file's longer side
    framing: Framing
    layer: int = LAYER
    stretch: Stretch | None = None  # of images that are not bytes

    @classmethod
    def of(cls, sample: Sequence[WorkingCopy], aligns: bool, cells: int, stretch: Stretch | None) -> "Template":
        aligners = [Aligner(one.pixels, one.valid) for one in sample]
        fits = [sum(aligner.search(one.pixels, one.valid, 1.0).fit for one in sample) for aligner in aligners]
        anchor, aligner = sample[best := int(np.argmax(np.round(fits, 3)))], aligners[best]
        size, aligned = size_of(anchor.pixels), []
        whole = anchor.pixels if anchor.valid is None else _filled(anchor.pixels, anchor.valid, 0 * anchor.pixels)
        for one in sample:
            unmoved = scaling(size, size_of(one.pixels))
            matrix = aligner(one.pixels, one.valid, _zooms(one, anchor.side)) if aligns else unmoved
            aligned.append(warp_affine(one.pixels, matrix, size, cv2.BORDER_REPLICATE))
            if one.valid is not None:
                known = warp_affine(one.valid * np.uint8(255), matrix, size) == 255
                aligned[-1] = _filled(aligned[-1], known, whole)
        return cls(whole, anchor.side, frame(aligned, cells), LAYER, stretch)

    @cached_property
    def aligner(self) -> Aligner:
        return Aligner(self.anchor)

    @cached_property
    def squeezed(self) -> np.ndarray:
        return self.framing.squeeze(self.anchor)

    def _by_cell(self, mask: np.ndarray) -> np.ndarray:
        return cv2.resize(mask / np.float32(255), self.framing.grid[::-1], interpolation=cv2.INTER_AREA)

    def place(self, view: View, aligns: bool) -> Placed:
        image = working_copy(view, max(self.anchor.shape[:2]))
        size, own = size_of(self.anchor), size_of(image.pixels)
        matrix = self.aligner(image.pixels, image.valid, _zooms(image, self.side)) if aligns else scaling(size, own)
        pixels = self.framing.squeeze(warp_affine(image.pixels, matrix, size, cv2.BORDER_REPLICATE))
        reached = warp_affine(np.full(own[::-1], 255, np.uint8), matrix, size)
        known, valid = (inside := self.framing.squeeze(reached)) >= 128, None
        if image.valid is not None:
            valid = self.framing.squeeze(warp_affine(image.valid * np.uint8(255), matrix, size, cv2.BORDER_REPLICATE))
            away = cv2.distanceTransform((valid == 255).view(np.uint8), cv2.DIST_L2, 3)
            known, valid = known * _faded(away, FADE), _faded(away, SEAM)
        return Placed(
            pixels if known.min() == 1 else _filled(pixels, known, self.squeezed),
            image.valid,
            scaling(own, (1, 1)) @ matrix,
            self._by_cell(inside),
            None if valid is None else self._by_cell(255 * valid),
            self.aligner.unseen(reached),
        )

    def encode(self, encoders: Encoders, pixels: np.ndarray) -> np.ndarray:
        """→ int8 (cells, channels): DINOv2's unit vector, pooled with its neighbours', and the cell's colour."""
        grid = self.framing.grid
        looks = np.empty((*grid, DINO_CHANNELS), np.float32)
        for window in windows(grid):
            part = pixels[*(slice(PATCH * span.start, PATCH * span.stop) for span in window.whole)]
            looks[window.core] = encoders.patches([part], window.grid, (self.layer,))[0, 0][window.inner]
        looks = ndimage.gaussian_filter(looks, POOLING, radius=1, axes=(0, 1))
        fine = cv2.cvtColor(pixels, cv2.COLOR_RGB2LAB)[..., 1:].astype(np.float32)
        chroma = cv2.resize(fine, grid[::-1], interpolation=cv2.INTER_AREA)
        cells = np.concatenate([unit(looks), COLOUR * (chroma - np.median(chroma, (0, 1)))], 2)  # less the light's tint
        return (UNIT * cells).round().clip(-UNIT, UNIT).astype(np.int8).reshape(grid[0] * grid[1], -1)
