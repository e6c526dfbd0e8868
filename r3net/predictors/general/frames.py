"""One picture, and what the networks see in it. Each thing is computed once, and only if it is asked for."""

from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from r3net.predictors.general.encoders import Encoders, grid_of
from r3net.predictors.general.naming import softmax
from r3net.predictors.general.words import unit
from r3net.registration.homography import Keypoints, keypoints

LAYERS = (4, 9, 12)  # of DINOv2: for colour and texture, for matching, and for what a thing is
TEXTURE, MATCHING, MEANING = range(3)
AFFINITY = 10.0


def _halved(cells: np.ndarray) -> np.ndarray:
    """DINOv2's grid (rows, columns, channels) → SigLIP's (cells, channels)."""
    rows, columns, channels = cells.shape
    return cells.reshape(rows // 2, 2, columns // 2, 2, channels).mean((1, 3)).reshape(-1, channels)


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

    @cached_property
    def _affinities(self) -> tuple[np.ndarray, np.ndarray]:
        """Weights on SigLIP's cells, by how alike DINOv2 finds them: for each of those, and for each of its own."""
        cells = unit(self.patches[MEANING] - self.patches[MEANING].mean((0, 1)))
        coarse = unit(_halved(cells))
        return softmax(AFFINITY * coarse @ coarse.T), softmax(2 * AFFINITY * cells @ coarse.T)

    @cached_property
    def meanings(self) -> np.ndarray:
        """SigLIP's cells are noisy, so those that look alike pool their values (Wysoczańska and others, 2024)."""
        return self.encoders.meanings(self._affinities[0] @ self.values.reshape(-1, self.values.shape[2]))

    def spread(self, values: np.ndarray) -> np.ndarray:
        """(SigLIP's cells, channels) → (rows, columns, channels), with the outlines that DINOv2 sees."""
        return self._affinities[1] @ values.astype(np.float32)

    @cached_property
    def colours(self) -> np.ndarray:
        """(rows, columns, 3), from 0 to 1: the mean colour of what each cell belongs to."""
        small = cv2.resize(self.pixels, self.grid[::-1], interpolation=cv2.INTER_AREA) / np.float32(255)
        return self.spread(_halved(small))


def encode(images: Sequence[EncodedImage]) -> None:
    """Images of one shape go through the network together, which keeps a GPU busy."""
    new = [image for image in dict.fromkeys(images) if image._patches is None]
    for grid in {image.grid for image in new}:
        alike = [image for image in new if image.grid == grid]
        seen = alike[0].encoders.patches([image.pixels for image in alike], grid, LAYERS)
        for image, patches in zip(alike, seen, strict=True):
            image._patches = patches
