"""Opens an image as what it is: an ordinary picture, held in memory, or a raster, read by windows."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import Bands, driver_for, driver_of
from r3net.io.files.products import products_in
from r3net.io.pictures.images import load_picture
from r3net.io.pictures.picture import Picture
from r3net.io.pictures.sources import Content, ImageSource, snapshot

if TYPE_CHECKING:
    from r3net.io.rasters.raster import Raster


def is_product(path: Path) -> bool:
    """Whether it is a folder that stands for one image, with a file for each band."""
    if len(products_in(path)) != 1:
        return False
    from r3net.io.rasters.stack import stacks_in

    return bool(stacks_in(path))


def _with_bands(raster: "Raster", bands: Bands) -> "Raster":
    try:
        raster.choose_bands(bands)
    except R3NetError:
        raster.close()
        raise
    return raster


def open_image(source: "ImageSource | Raster", bands: Bands = None, nodata: float | None = None) -> "Picture | Raster":
    given: Any = source
    if hasattr(given, "choose_bands"):  # a raster that is open already
        given.choose_bands(bands)
        return given
    if isinstance(given, Image.Image):
        return Picture(load_picture(given), bands, nodata)
    if isinstance(given := snapshot(given), Path) and is_product(given):
        from r3net.io.rasters.stack import BandStack

        return _with_bands(BandStack(given, nodata), bands)
    if isinstance(given, Image.Image) or not (
        driver_for(given.data) if isinstance(given, Content) else driver_of(given)
    ):
        return Picture(load_picture(given), bands, nodata)
    from r3net.io.rasters.raster import Raster  # ordinary pictures do without GDAL

    raster = Raster(given, nodata)
    if raster.is_picture:
        raster.close()
        return Picture(load_picture(given), bands, nodata)
    return _with_bands(raster, bands)
