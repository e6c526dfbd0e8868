"""A mask on its after image's grid, as classes."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import IGNORED
from r3net.io.files.formats import driver_of
from r3net.io.pictures import masks
from r3net.regions.region import Corners, window
from r3net.tasks.ingest.labels.classes import CHANGE, IGNORE, NONE, Key

if TYPE_CHECKING:
    from r3net.io.rasters.raster import Raster
    from r3net.io.rasters.warp import Warped

STRIP_PIXELS = 4_000_000
SEARCHED_FOR_NOISE = 4_200_000  # pixels; a larger raster is noisy only if its compression is
LEAST_GAP = 32  # between the values that a noisy mask can keep apart


def by_value(classes: dict[Key, str]) -> dict[float, str]:
    """Gives the classes of `--mask-classes` that a mask can have, as `masks` numbers them."""
    colours = {masks.COLOUR + int(key[1:], 16): name for key, name in classes.items() if str(key).startswith("#")}  # type: ignore[index]
    return {key: name for key, name in classes.items() if isinstance(key, float)} | colours


class MaskFile:
    """A raster is read window by window. Its nodata, and ground that it does not reach, are ignored."""

    def __init__(self, path: Path, size: tuple[int, int], grid: "Raster | None", classes: dict[Key, str]) -> None:
        """`grid` is the after image, if it has a georeference."""
        self.path, self.size, self.names = path, size, by_value(classes)
        self.labels: list[str | None] = [None] * (not self.names)
        self.labels += [None if name == CHANGE else name for name in sorted({*self.names.values()} - {NONE, IGNORE})]
        self.raster: Raster | None = None
        self.reader: Raster | Warped | None = None
        self.has_zero_nodata = self.is_joined = False
        sample, self.is_noisy = self._open_raster(grid) or masks.load_mask_values(path, None, self.names)
        self.whole = sample
        self.half = masks.half_level(sample) if self.is_noisy else 0.0
        if self.is_noisy and not self.names and sample.dtype.kind != "f" and 0 < sample.max() < masks.LEAST_PEAK:
            raise R3NetError(
                f"{path}: its values reach only {sample.max()}, and lossy compression has blurred such class numbers. "
                "Save it from the original as a PNG"
            )

    def _open_raster(self, grid: "Raster | None") -> tuple[np.ndarray, bool] | None:
        if not driver_of(self.path):
            return None
        from r3net.io.rasters import warp
        from r3net.io.rasters.raster import Raster

        raster = Raster(self.path)
        if raster.is_picture:
            raster.close()
            return None
        self.raster = self.reader = raster
        raster.show_as_mask()
        # GIS programs tag the background of what they rasterise as nodata 0.
        self.has_zero_nodata = 0 in raster.nodata and not self.names
        raster.nodata = [value for value in raster.nodata if value not in (self.names or [0])]
        if grid and raster.is_placed and not warp.share_a_grid(raster, grid):
            self.reader = warp.Warped(raster, grid, is_mask=True)
        is_lossy = raster.file.driver == "JPEG" or raster.file.profile.get("compress") in ("jpeg", "webp")
        if math.prod(raster.size) > SEARCHED_FOR_NOISE:
            return np.array([[255]], np.uint8), is_lossy
        values, _ = self._values(*raster.read((0, 0, *raster.size)))
        return values, is_lossy or masks.looks_noisy(values)

    def join(self, paths: list[Path]) -> None:
        """Marks whatever any of these masks marks."""
        for path in paths:
            if (values := masks.load_mask_values(path, None, self.names)[0]).shape != self.whole.shape:
                raise R3NetError(f"{path} and {self.path} are masks of one image, so make them the same size")
            self.whole = np.maximum(self.whole, values)
        self.whole, self.is_joined = self.whole if self.names else (self.whole != 0) * np.uint8(255), True

    @property
    def own_size(self) -> tuple[int, ...]:
        return self.reader.size if self.reader else self.whole.shape[::-1]

    @property
    def is_plain(self) -> bool:
        """Whether `load_mask` reads the file as this does."""
        return not (self.reader or self.names or self.is_joined)

    @staticmethod
    def _values(bands: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        bands = np.where(valid, bands, 0)
        is_colour = len(bands) == 3 and 0 <= bands.min() <= bands.max() <= 255
        return masks.packed(bands.transpose(1, 2, 0).astype(np.uint8)) if is_colour else bands.max(0), valid

    def _cleaned(self, values: np.ndarray) -> np.ndarray:
        if not self.names:
            return (masks.brightness(values) > self.half) * np.uint8(255)
        named, (found, places) = np.array(list(self.names)), np.unique(values, return_inverse=True)
        colours = masks.unpacked(named)
        gaps = np.abs(colours[:, None] - colours).max(2) + LEAST_GAP * np.eye(len(named))
        if gaps.min() < LEAST_GAP:
            return values
        return named[np.square(masks.unpacked(found)[:, None] - colours).sum(2).argmin(1)][places].reshape(values.shape)

    def values(self, box: Corners) -> tuple[np.ndarray, np.ndarray | None]:
        """And where there are any."""
        values, valid = self._values(*self.reader.read(box)) if self.reader else (self.whole[window(box)], None)
        return self._cleaned(values) if self.is_noisy else values, valid

    def _strips(self) -> Iterator[Corners]:
        width, height = self.size
        for top, bottom in pairwise([*range(0, height, max(1, STRIP_PIXELS // width)), height]):
            yield 0, top, width, bottom

    def counts(self) -> Counter[float]:
        counts: Counter[float] = Counter()
        for values, valid in map(self.values, self._strips()):
            counts.update(masks.value_counts(values if valid is None else values[valid]))
        return counts

    def read(self, box: Corners) -> np.ndarray:
        """Bytes: 0, 1 + a place in `labels`, or `IGNORED`."""
        values, valid = self.values(box)
        codes = np.zeros(values.shape, np.uint8) if self.names else (values != 0).astype(np.uint8)
        for value, name in self.names.items():
            if name != NONE:
                code = IGNORED if name == IGNORE else 1 + self.labels.index(None if name == CHANGE else name)
                codes[values == np.float64(value)] = code
        return codes if valid is None else np.where(valid, codes, np.uint8(IGNORED))

    def close(self) -> None:
        if self.raster:
            self.raster.close()
