"""Two pictures on the after image's grid, and in one light."""

from collections.abc import Callable, Sequence
from functools import cached_property

import cv2
import numpy as np

from r3net.io.scene import BLANK
from r3net.predictors.general.frames import MATCHING, MEANING, EncodedImage
from r3net.predictors.general.pixels import DARK, difference, in_one_light
from r3net.predictors.general.words import unit
from r3net.registration.homography import overlap, register, warp

CALM_SHARE = 0.6  # of the cells: those whose features differ least show the light and the noise
USUAL = 0.35  # the quantile of a measure that stands for its value where nothing changed
GOOD_MATCH, LEAST_GAIN, LEAST_DRIFT = 0.78, 0.16, 0.14  # cosines
LEAST_TINT, LEAST_CONTRAST = 0.03, 0.12  # of a point of the fine grid, and of a pixel
FINE = 4  # points along a cell, at which changes are scored


def resize(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    how = cv2.INTER_AREA if values.shape[0] > shape[0] else cv2.INTER_LINEAR
    return cv2.resize(np.asarray(values, np.float32), shape[1::-1], interpolation=how)


def _balanced(old: np.ndarray, new: np.ndarray) -> list[np.ndarray]:
    gain = np.median((new[::3, ::3] + DARK) / (old[::3, ::3] + DARK), (0, 1))
    return [((old + DARK) * gain - DARK).clip(0, 1), new]


class AlignedPair:
    def __init__(
        self,
        before: EncodedImage,
        after: EncodedImage,
        valid: np.ndarray | None,
        aligns: bool = True,
        unzoned: tuple[EncodedImage, np.ndarray | None] | None = None,
    ) -> None:
        """`unzoned` is the before image with no zone blanked, and where it has data."""
        self.shape, self.motion, shown = after.pixels.shape[:2], np.eye(3), valid
        self.grid, self.fine = after.grid, (FINE * after.grid[0], FINE * after.grid[1])
        if aligns:  # two blanks in one place would match, and hold the camera still
            whole = unzoned[0] if unzoned else before
            self.motion = register(whole.keypoints, after.keypoints, [one.patches[MATCHING] for one in (whole, after)])
        if unzoned and valid is not None and not np.array_equal(self.motion, np.eye(3)):
            pixels, shown = unzoned[0].pixels, unzoned[1]
            kept = warp(valid.view(np.uint8), np.linalg.inv(self.motion), pixels.shape)
            before = EncodedImage(np.where(kept[..., None], pixels, np.uint8(BLANK)), before.encoders)
        self.frames = before, after
        self.overlap = self.shared = overlap(self.motion, self.shape)
        if valid is not None:  # missing data is blank in both images, and the before image's blank moves with it
            self.shared = self.overlap & valid
            if shown is not None:
                self.shared &= warp(shown.view(np.uint8), self.motion, self.shape) > 0
            if not self.shared.any():  # a sliver of data, which the motion would lose
                self.motion, self.overlap, self.shared = np.eye(3), np.ones_like(valid), valid
        self.overlap_mask = self.shared if valid is None else self.shared | ~valid
        # Features are moved, not computed again, so a frame is encoded once whatever it is compared with.
        self.patches = np.stack(
            [[unit(warp(layer, self.motion, self.grid)) for layer in before.patches], after.patches]
        )
        """(2, layers, rows, columns, channels)"""
        self.distances = 1 - np.einsum("lrck,lrck->lrc", *self.patches)
        old = warp(before.pixels, self.motion, self.shape)
        self.balanced = _balanced(*(resize(image, self.fine) / 255 for image in (old, after.pixels)))
        """Both on the fine grid, under one white balance. Unlike `lit`, that can't hide a thing's new colour."""
        self.tint = np.abs(self.balanced[0] - self.balanced[1]).max(2)
        recoloured = cv2.blur(self.tint, (FINE, FINE))
        by_pixel = resize(resize(self.distances[MEANING], self.fine) + recoloured, self.shape)
        self.calm = self.shared & (by_pixel <= np.quantile(by_pixel[self.shared][::7], CALM_SHARE))
        self.lit = in_one_light(old, after.pixels, self.calm)

    @cached_property
    def contrast(self) -> np.ndarray:
        return difference(*self.lit) * self.shared

    @property
    def differs(self) -> np.ndarray:
        """Marks, on the fine grid: where pixels differ by more than compression makes them."""
        return (cv2.blur(self.tint, (3, 3)) > LEAST_TINT) | (resize(self.contrast > LEAST_CONTRAST, self.fine) > 0)

    @cached_property
    def has_drifted(self) -> bool:
        """Whether even the places that are most alike differ, both in their features and in their pixels."""
        telling = resize(self.telling, self.fine) > 0
        return bool(self.drift > LEAST_DRIFT and np.quantile(self.tint[telling], USUAL) > LEAST_TINT)

    @cached_property
    def telling(self) -> np.ndarray:
        """Marks the shared cells of the grid. Those that are black in both images are alike whatever happened."""
        shared = resize(self.shared, self.grid) > 0
        lit = shared & (resize(np.max(self.balanced, (0, 3)), self.grid) > DARK)
        return lit if lit.any() else shared

    @cached_property
    def drift(self) -> float:
        """How far the features differ where nothing changed."""
        return float(np.quantile(self.distances[MEANING][self.telling], USUAL))

    @property
    def is_unrelated(self) -> bool:
        """Most cells have no good match anywhere, and the aligned cell is hardly nearer than any other."""
        old, new = self.patches[:, MEANING, resize(self.shared, self.grid) > 0][:, ::2]
        alike = old @ new.T
        return bool(np.median(alike.max(0)) < GOOD_MATCH and np.median(alike.diagonal() - alike.mean(0)) < LEAST_GAIN)

    def in_before(self, values: np.ndarray) -> np.ndarray:
        """Warps values from the after image's grid to one of the same shape over the before image."""
        back = np.linalg.inv(self.motion)
        return warp(values.astype(np.float32), back, values.shape) * overlap(back, values.shape)

    def aligned(self, maps: Sequence[np.ndarray]) -> np.ndarray:
        """A map over each image → (2, rows, columns, …) on the grid."""
        return np.stack([warp(maps[0], self.motion, self.grid).reshape(maps[1].shape), maps[1]])

    def cover(self, shares_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(2, rows, columns, kinds): what each cell shows. `shares_of` takes SigLIP's vectors to the kinds' shares."""
        return self.aligned([frame.spread(shares_of(frame.meanings)) for frame in self.frames])
