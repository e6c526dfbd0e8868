"""An ordinary picture, held in memory, and read by windows as a raster is."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import ALL_BANDS, Bands


class Picture:
    def __init__(self, image: Image.Image, bands: Bands, nodata: float | None = None) -> None:
        self.valid: np.ndarray | None = None
        """(height, width), or None where all is."""
        if nodata is not None and not (valid := (np.atleast_3d(np.asarray(image)) != nodata).any(2)).all():
            self.valid = valid
        if bands and bands != ALL_BANDS and image.mode == "RGB":
            if max(bands) > 3:
                raise R3NetError(f"An ordinary picture has 3 bands, so no band {max(bands)}. Change --bands.")
            image = Image.merge("RGB", [image.getchannel(band - 1) for band in [*bands] * (3 // len(bands))])
        self.image, self.size, self.sample_size = image, image.size, image.size
        self.kind, self.is_inverted, self.has_palette = "uint8" if image.mode == "RGB" else "float32", False, False
        self.all_bands: dict[int, str | None] = dict.fromkeys((1, 2, 3) if image.mode == "RGB" else (1,))
        self.bands = list(self.all_bands)
        self.warnings: list[str] = []

    def read(
        self, box: Sequence[int], size: tuple[int, int] | None = None, bands: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        left, top, right, bottom = box
        size = size or (right - left, bottom - top)
        values = np.atleast_3d(np.asarray(self.image.resize(size, box=(left, top, right, bottom)))).transpose(2, 0, 1)
        valid = np.isfinite(values).all(0)
        if self.valid is not None:
            valid &= np.asarray(Image.fromarray(self.valid[top:bottom, left:right]).resize(size))
        return values, valid

    def shown(self, box: Sequence[int], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The nearest of the box's pixels, as they are stored."""
        left, top, right, bottom = box
        part = self.image.resize(size, Image.Resampling.NEAREST, (left, top, right, bottom))
        values = np.ascontiguousarray(np.atleast_3d(np.asarray(part)).transpose(2, 0, 1))
        return values, np.isfinite(values).all(0)

    def close(self) -> None:
        pass
