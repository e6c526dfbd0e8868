"""Writes a mask block by block, as a cloud-optimised GeoTIFF."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import rasterio
import rasterio.shutil
from rasterio._err import CPLE_BaseError
from rasterio.errors import RasterioError
from rasterio.windows import Window

from r3net.io.rasters.datasets import CACHE_BYTES
from r3net.io.rasters.place import Place

BLOCK, TILE = 2048, 512


class Block(NamedTuple):
    left: int
    top: int
    changed: np.ndarray
    compared: np.ndarray | None  # None in every block, or in none


def blocks_of(mask: np.ndarray, skipped: np.ndarray | None) -> Iterator[Block]:
    for top in range(0, len(mask), TILE):
        yield Block(0, top, mask[top : top + TILE], None if skipped is None else ~skipped[top : top + TILE])


@contextmanager
def _naming_a_full_disk(path: Path) -> Iterator[None]:
    """GDAL says only that a file is not as it should be. A write of our own gets the system's reason."""
    try:
        yield
    except (RasterioError, CPLE_BaseError):
        path.write_bytes(bytes(2**20))
        raise


def write_mask(path: Path, size: tuple[int, int], place: Place | None, blocks: Iterable[Block]) -> None:
    """Writes 0 and 255. The file's own mask hides what was not compared, and what no block covers."""
    layout = {"tiled": True, "blockxsize": TILE, "blockysize": TILE, "sparse_ok": True, "bigtiff": "yes"}
    layout |= {"crs": place.crs, "transform": place.transform} if place else {}
    with (
        rasterio.Env(GDAL_CACHEMAX=CACHE_BYTES, GDAL_TIFF_INTERNAL_MASK=True),
        TemporaryDirectory(dir=path.parent) as folder,
        _naming_a_full_disk(path),
    ):
        draft = Path(folder, "mask.tif")  # the COG driver can only copy
        with rasterio.open(draft, "w", "GTiff", *size, 1, dtype="uint8", compress="zstd", **layout) as file:
            for left, top, changed, compared in blocks:
                window = Window(left, top, *changed.shape[::-1])
                if changed.any():
                    file.write(changed * np.uint8(255), 1, window=window)
                if compared is not None and compared.any():
                    file.write_mask(compared * np.uint8(255), window=window)
        options = {"compress": "deflate", "level": 1, "resampling": "nearest", "bigtiff": "if_safer"}
        rasterio.shutil.copy(draft, path, driver="COG", blocksize=TILE, **options)
