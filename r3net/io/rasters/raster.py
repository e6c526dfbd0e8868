"""Reads a raster's picture window by window, with rasterio."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.io import DatasetReader
from rasterio.windows import Window

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import ALL_BANDS, JPEG_2000, WHOLE_PIXELS, Bands
from r3net.io.pictures.sources import Content
from r3net.io.rasters.bands import cloud_flags, colour_bands, is_clear, is_quality
from r3net.io.rasters.datasets import CACHE_BYTES, open_dataset, orientation_of, place_of_dataset, reading

if TYPE_CHECKING:
    from r3net.io.pictures.borders import Border

MAX_SIDE, MAX_RASTER_PIXELS = 200_000, 2_500_000_000
MOST_CACHE_BYTES = 700 * 2**20
CACHED_ROWS = 1100  # a row of tiles of both images; fewer, and a file in strips is decoded again for each tile
SAMPLE_SIDE = 1024
COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)
CLOUDS = "Cloud and shadow that the band {} flags are not compared."
FILL = 1e30  # values beyond this are nodata, whether or not the file says so
# To show a TIFF with this Orientation: whether rows and columns swap, and then whether x and y run backwards.
TURNS = {1: (0, 0, 0), 2: (0, 1, 0), 3: (0, 1, 1), 4: (0, 0, 1), 5: (1, 0, 0), 6: (1, 1, 0), 7: (1, 1, 1), 8: (1, 0, 1)}


class Pixels(NamedTuple):
    values: np.ndarray  # (bands, height, width)
    valid: np.ndarray  # (height, width)


class Raster:
    def __init__(self, path: Path | Content, nodata: float | None = None, file: DatasetReader | None = None) -> None:
        """`file`, if given, is `path` opened and checked already. It may have any size."""
        is_limited = file is None
        self.path = path
        self.warnings: list[str] = []
        self.border: Border | None = None
        """A black or white border that the file does not tag, once a scene has found one."""
        with reading(path), ExitStack() as on_failure:
            self.file = file = on_failure.enter_context(open_dataset(path)) if file is None else file
            if is_limited and (max(file.shape) > MAX_SIDE or math.prod(file.shape) > MAX_RASTER_PIXELS):
                limit = f"{MAX_RASTER_PIXELS / 1e9} billion pixels, and {MAX_SIDE:,} a side"
                raise R3NetError(f"{path}: {file.width:,} × {file.height:,} is over the limit of {limit}; cut it up")
            self.crs, self.transform = self.place = place_of_dataset(file, path)
            self.is_placed = not self.transform.is_identity and not self.transform.is_degenerate
            # A georeference is of the rows as they are stored.
            self.turn = TURNS[
                orientation_of(path) if is_limited and file.driver == "GTiff" and not self.is_placed else 1
            ]
            self.size = (file.height, file.width) if self.turn[0] else (file.width, file.height)
            self.nodata = [value for value in (file.nodata, nodata) if value is not None and abs(value) < FILL]
            self.alpha, self.is_alpha_blank = self._alpha_band()
            self.has_mask = any(flags == [MaskFlags.per_dataset] for flags in file.mask_flag_enums)
            structure = file.tags(ns="IMAGE_STRUCTURE")
            on_failure.pop_all()
        self.bands = [1]
        row_bytes = file.block_shapes[0][1] * file.count * np.dtype(file.dtypes[0]).itemsize
        self.cache = min(max(CACHE_BYTES, CACHED_ROWS * row_bytes), MOST_CACHE_BYTES)
        self.is_inverted = structure.get("MINISWHITE") == "YES"
        self.is_cmyk = structure.get("SOURCE_COLOR_SPACE") == "CMYK"
        self.has_palette = file.colorinterp[0] == ColorInterp.palette and not (
            self.is_inverted and file.dtypes[0] != "uint8"
        )
        described = {band: file.descriptions[band - 1] for band in file.indexes if band != self.alpha}
        measured = {band: text for band, text in described.items() if not is_quality(text)}
        self.all_bands = dict.fromkeys((1, 2, 3)) if self.has_palette else measured or described
        """Each band that measures the ground, with its description."""
        flagged = {band: cloud_flags(text) for band, text in described.items() if measured}
        self.flags = {band: name for band, name in flagged.items() if name}
        self.warnings += [CLOUDS.format(name) for name in self.flags.values()]
        is_scaled = any(scale != 1 for scale in file.scales)
        self.is_converted = (is_scaled or any(file.offsets)) and not self.has_palette
        is_float = is_scaled or (self.is_converted and file.dtypes[0] == "uint8")
        self.kind = "uint8" if self.has_palette else "float32" if is_float else file.dtypes[0]

    def close(self) -> None:
        self.file.close()

    @property
    def sample_size(self) -> tuple[int, int]:
        step = math.ceil(max(self.size) / SAMPLE_SIDE)
        return math.ceil(self.size[0] / step), math.ceil(self.size[1] / step)

    def _alpha_band(self) -> tuple[int | None, bool]:
        """GDAL tags any fourth band of bytes as alpha. A true one is mostly clear or opaque, unlike infrared."""
        if ColorInterp.alpha not in self.file.colorinterp:
            return None, False
        band = self.file.colorinterp.index(ColorInterp.alpha) + 1
        values = self.file.read(band, out_shape=self.sample_size[::-1])
        if not values.any() and np.ptp(self.file.read(1, out_shape=values.shape)):
            self.warnings.append(
                f"Band {band} of {self.path} is tagged as alpha but holds only zeros, so it is ignored."
            )
            return band, True
        inner = (values > 0) & (values < values.max())
        is_alpha = values.max() in (0, 255, 65535) and inner.mean() < 0.2 * max((values > 0).mean(), 1e-9)
        return band if is_alpha else None, False

    @property
    def is_picture(self) -> bool:
        """Whether it is an ordinary photograph or drawing, with no place on a map. Pillow reads those."""
        file = self.file
        has_plain_bands = (
            self.is_cmyk
            or file.count == 1 + bool(self.alpha)
            or (file.count == 3 + bool(self.alpha) and self._colours() == [1, 2, 3])
        )
        is_plain = has_plain_bands and file.dtypes[0] == self.kind == "uint8" and file.nodata is None
        is_plain = is_plain and file.driver != JPEG_2000
        return is_plain and not self.has_mask and not self.is_placed and math.prod(self.size) <= WHOLE_PIXELS

    def _colours(self) -> list[int] | None:
        """Descriptions come first, since GDAL tags any three bands of bytes as red, green and blue."""
        tags = self.file.colorinterp
        tagged = [tags.index(colour) + 1 for colour in COLOURS] if set(COLOURS) <= set(tags) else None
        return colour_bands(self.file.descriptions) or tagged

    def choose_bands(self, bands: Bands) -> None:
        """Chooses the bands that are shown."""
        file = self.file
        if bands and bands != ALL_BANDS:
            if max(bands) > file.count:
                raise R3NetError(f"{self.path}: it has {file.count} bands, so no band {max(bands)}; change --bands")
            self.bands = list(bands)
            if not self.has_palette:
                self.all_bands = dict.fromkeys(bands)
        elif colours := self._colours():
            self.bands = colours
        else:
            count = file.count - bool(self.alpha)
            self.bands = [1, 2, 3] if count >= 3 else [1]
            if count > len(self.bands):
                used = "bands 1, 2 and 3 as red, green and blue" if count >= 3 else "band 1 as grey"
                self.warnings.append(
                    f"Of {file.count} bands with no colour tags, r3net takes {used}. --bands chooses others."
                )

    def show_as_mask(self) -> None:
        """From now on, `read` gives the stored values of every band but alpha."""
        self.bands = [band for band in self.file.indexes[:3] if band != self.alpha]
        self.has_palette = self.is_converted = False

    def stored(self, box: Sequence[int], size: tuple[int, int], bands: Sequence[int]) -> Pixels:
        """Upright, but with no scale or palette applied, and valid wherever the file and --nodata say so."""
        (left, top, right, bottom), (swaps, flips_x, flips_y) = box, self.turn
        columns = (self.size[0] - right, self.size[0] - left) if flips_x else (left, right)
        rows = (self.size[1] - bottom, self.size[1] - top) if flips_y else (top, bottom)
        window, shape = (
            (Window.from_slices(columns, rows), size) if swaps else (Window.from_slices(rows, columns), size[::-1])
        )
        part = {"window": window, "resampling": Resampling.nearest}
        with reading(self.path, self.cache):
            values = self.file.read(list(bands), out_shape=(len(bands), *shape), **part)
            valid = np.ones(shape, bool)
            if self.alpha and self.alpha not in bands and not self.is_alpha_blank:
                valid &= self.file.read(self.alpha, out_shape=shape, **part) > 0
            if self.has_mask:
                valid &= self.file.read_masks(1, out_shape=shape, **part) > 0
            for band, name in self.flags.items():
                valid &= is_clear(name, self.file.read(band, out_shape=shape, **part))
        for nodata in self.nodata:
            # A pure colour or a deep shadow has a band at 0 or 255, so that means missing only in all bands.
            valid &= (values != nodata).any(0) if nodata in (0, 255) else (values != nodata).all(0)
        if values.dtype.kind == "f":
            valid &= (np.abs(values) < FILL).all(0)
        steps = np.s_[..., :: -1 if flips_y else 1, :: -1 if flips_x else 1]
        return Pixels(*((array.swapaxes(-1, -2) if swaps else array)[steps] for array in (values, valid)))

    def shown(self, box: Sequence[int], size: tuple[int, int]) -> Pixels:
        """The stored values of the bands that are shown, or their palette's colours."""
        values, valid = self.stored(box, size, self.bands)
        if self.has_palette:
            colours = np.array([colour[:3] for _, colour in sorted(self.file.colormap(1).items())], np.uint8)
            values = colours[values[0].clip(0, len(colours) - 1)].transpose(2, 0, 1)
        return Pixels(values, valid)

    def read(
        self, box: Sequence[int], size: tuple[int, int] | None = None, bands: Sequence[int] | None = None
    ) -> Pixels:
        """With `size`, the nearest of the box's pixels. Without `bands`, those that are shown."""
        size = size or (box[2] - box[0], box[3] - box[1])
        bands = list(bands) if bands and not self.has_palette else self.bands
        values, valid = self.shown(box, size) if bands == self.bands else self.stored(box, size, bands)
        if self.border:
            valid = valid & ~self.border.covers(box, size, self.shown)
        if self.is_converted:
            scales, offsets = (
                np.array(each, np.float32)[np.subtract(bands, 1), None, None]
                for each in (self.file.scales, self.file.offsets)
            )
            values = np.where(valid, values, 0).astype(np.float32) * scales + offsets
        return Pixels(values, valid)
