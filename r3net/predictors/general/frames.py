"""One picture, and what the networks see in it. Each thing is computed once, and only if it is asked for."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from r3net.predictors.general.encoders import Encoders, grid_of
from r3net.registration.homography import Keypoints, keypoints

LAYERS = (4, 9, 12)  # of DINOv2: for colour and texture, for matching, and for what a thing is
TEXTURE, MATCHING, MEANING = range(3)


class EncodedImage:
    def __init__(self, pixels: np.ndarray, encoders: Encoders) -> None:
        self.pixels, self.encoders = pixels, encoders
        rows, columns = grid_of(pixels.shape)
        self.grid = 2 * rows, 2 * columns
        self._patches: np.ndarray | None = None

    @cached_property
    def keypoints(self) -> Keypoints:
        return keypoints(self.pixels)

    @property
    def patches(self) -> np.ndarray:
        """Unit vectors (layers, rows, columns, channels)."""
        encode([self])
        assert self._patches is not None
        return self._patches

    @cached_property
    def values(self) -> np.ndarray:
        return self.encoders.values(self.pixels)


def encode(images: Sequence[EncodedImage]) -> None:
    """Images of one shape go through the network together, which keeps a GPU busy."""
    new = [image for image in dict.fromkeys(images) if image._patches is None]
    for grid in {image.grid for image in new}:
        alike = [image for image in new if image.grid == grid]
        seen = alike[0].encoders.patches([image.pixels for image in alike], grid, LAYERS)
        for image, patches in zip(alike, seen, strict=True):
            image._patches = patches
