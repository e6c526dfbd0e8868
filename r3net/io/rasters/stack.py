"""A satellite product's band files as one raster, on the grid of the finest."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import ALL_BANDS, Bands
from r3net.io.files.products import BandFiles, products_in, reflectance_factors
from r3net.io.rasters.bands import SENSORS, cloud_flags, colour_bands, is_clear, number_of, sensor_of
from r3net.io.rasters.raster import CLOUDS, Pixels, Raster
from r3net.io.rasters.warp import Warped, share_a_grid


def _is_one_scene(product: BandFiles) -> bool:
    with ExitStack() as files:
        bands = [files.enter_context(closing(Raster(path))) for path in product.bands.values()]
        edges, coarsest = np.array([band.file.bounds for band in bands]), max(band.file.res[0] for band in bands)
        return (
            all(band.is_placed and band.file.count == 1 for band in bands) and np.ptp(edges, axis=0).max() <= coarsest
        )


def stacks_in(folder: Path) -> list[BandFiles]:
    """Gives the products in a folder, at any depth. Each has a folder of its own, which stands for it."""
    products = list(filter(_is_one_scene, products_in(folder)))
    for one in products:
        if others := [other for other in products if other is not one and other.folder.is_relative_to(one.folder)]:
            raise R3NetError(f"{one.folder} has the bands of {one.scene} and of {others[0].scene}. Give each a folder.")
    return products


class BandStack(Raster):
    """Its values are reflectances, if the product has its metadata. Flagged cloud and shadow are no data."""

    def __init__(self, folder: Path, nodata: float | None = None) -> None:
        if len(products := stacks_in(folder)) != 1:
            raise R3NetError(f"{folder} is a folder, and not that of one satellite product. Name an image.")
        [product] = products
        measured = SENSORS.get(product.landsat_sensor or sensor_of(list(product.bands)) or "")
        names = [name for name in product.bands if not cloud_flags(name) and not name.startswith("ST_")]
        names = [name for name in names if not measured or number_of(name) in measured]
        if not names:
            raise R3NetError(f"{folder} has no band of reflected light. Add those files.")
        factors = reflectance_factors(product.metadata) if product.metadata else {}
        self.factors = [factors.get(number_of(name) or "", (1.0, 0.0)) for name in names]
        rasters = {
            name: Raster(product.bands[name], nodata) for name in product.bands if name in names or cloud_flags(name)
        }
        finest = max((rasters[name] for name in names), key=lambda raster: raster.size)
        vars(self).update(vars(finest))
        self.path, self.rasters, self.is_converted = folder, list(rasters.values()), False
        self.kind = "float32" if factors else self.kind
        self.readers = {
            name: one if share_a_grid(one, finest) else Warped(one, finest, is_mask=name not in names)
            for name, one in rasters.items()
        }
        self.names, self.flag_names = names, [name for name in rasters if name not in names]
        self.described = [f"{name} {(measured or {}).get(number_of(name) or '', '')}".strip() for name in names]
        self.all_bands = dict(enumerate(self.described, 1))
        self.warnings = list(map(CLOUDS.format, self.flag_names))

    def close(self) -> None:
        for raster in self.rasters:
            raster.close()

    def choose_bands(self, bands: Bands) -> None:
        if bands and bands != ALL_BANDS:
            if max(bands) > len(self.names):
                raise R3NetError(
                    f"{self.path}: its bands are {', '.join(self.names)}, so none is {max(bands)}; change --bands"
                )
            self.bands, self.all_bands = list(bands), dict.fromkeys(bands)
        else:
            self.bands = colour_bands(self.described) or ([1, 2, 3] if len(self.names) >= 3 else [1])

    def stored(self, box: Sequence[int], size: tuple[int, int], bands: Sequence[int]) -> Pixels:
        parts = [self.readers[self.names[band - 1]].read(box, size) for band in bands]
        values = np.concatenate([part.values for part in parts]).astype(np.float32)
        valid = np.all([part.valid for part in parts], 0) & (values != 0).any(0)  # both makers fill with 0
        for name in self.flag_names:
            valid &= is_clear(name, self.readers[name].read(box, size).values[0])
        scales, offsets = np.array(self.factors, np.float32)[np.subtract(bands, 1)].T[..., None, None]
        return Pixels(values * scales + offsets, valid)
