"""Opens an image as what it is: an ordinary picture, held in memory, or a raster, read by windows."""

from typing import TYPE_CHECKING, Any

from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import Bands, driver_for, driver_of
from r3net.io.pictures.images import load_picture
from r3net.io.pictures.picture import Picture
from r3net.io.pictures.sources import Content, ImageSource, snapshot

if TYPE_CHECKING:
    from r3net.io.rasters.raster import Raster


def open_image(source: "ImageSource | Raster", bands: Bands = None, nodata: float | None = None) -> "Picture | Raster":
    given: Any = source
    if hasattr(given, "choose_bands"):  # a raster that is open already
        given.choose_bands(bands)
        return given
    if isinstance(given, Image.Image):
        return Picture(load_picture(given), bands, nodata)
    if isinstance(given := snapshot(given), Image.Image) or not (
        driver_for(given.data) if isinstance(given, Content) else driver_of(given)
    ):
        return Picture(load_picture(given), bands, nodata)
    from r3net.io.rasters.raster import Raster  # ordinary pictures do without GDAL

    raster = Raster(given, nodata)
    if raster.is_picture:
        raster.close()
        return Picture(load_picture(given), bands, nodata)
    try:
        raster.choose_bands(bands)
    except R3NetError:
        raster.close()
        raise
    return raster
