"""Opens a raster file with GDAL, so that it leads to no other place, and finds how it lies."""

import io
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import rasterio
from PIL import ExifTags
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError, RasterioError

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import WHOLE_PIXELS, beside, driver_for, driver_of, overviews_and_masks, world_file
from r3net.io.pictures.sources import Content
from r3net.io.rasters.place import Place

CACHE_BYTES = 200 * 2**20  # GDAL's default is a twentieth of the machine's memory


@contextmanager
def reading(path: object, cache: int = CACHE_BYTES) -> Iterator[None]:
    try:
        with rasterio.Env(GDAL_CACHEMAX=cache):
            yield
    except RasterioError as error:
        cause = "damaged, or cut short" if isinstance(path, Content) else str(error.__cause__ or error)[:200]
        raise R3NetError(f"{path}: unreadable ({cause}); fetch it again") from None


def checked(dataset: rasterio.DatasetReader, name: object) -> rasterio.DatasetReader:
    """Closes and refuses what can't be read by windows, or could lead elsewhere."""
    if any(tag.upper() == "OVERVIEW_FILE" for tag in dataset.tags(ns="OVERVIEWS")):
        fault = "its overviews are said to lie in another file; remove that OVERVIEW_FILE tag"
    elif max(rows * columns for rows, columns in dataset.block_shapes) > WHOLE_PIXELS:
        fault = "it is stored in one huge block; save it with `gdal_translate -co TILED=YES`"
    elif "complex" in dataset.dtypes[0]:
        fault = "its values are complex; save their amplitude, or decibels"
    else:
        return dataset
    dataset.close()
    raise R3NetError(f"{name}: {fault}")


def open_dataset(path: Path | Content) -> rasterio.DatasetReader:
    """GDAL opens overviews and masks with any driver, and some drivers fetch. So all must be TIFFs."""
    if isinstance(path, Content):
        return checked(rasterio.open(io.BytesIO(path.data), driver=driver_for(path.data)), path)
    for sidecar in overviews_and_masks(path):
        if driver_of(sidecar) != "GTiff":
            raise R3NetError(f"{sidecar}: not a TIFF, so it could lead elsewhere; remove it")
        open_dataset(sidecar).close()
    if not (driver := driver_of(path)):
        raise R3NetError(f"{path}: not a TIFF or JPEG 2000, nor a JPEG or PNG with a world file; convert it")
    return checked(rasterio.open(path.absolute(), driver=driver), path)


def _text(path: Path) -> str:
    content = path.read_bytes()
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")


def _world_transform(path: Path) -> Affine:
    try:
        a, d, b, e, x, y = map(float, _text(path).replace(",", ".").split())
    except ValueError:
        a = d = b = e = x = y = 0
    if a * e == b * d or not math.isfinite(a + b + d + e + x + y):
        raise R3NetError(f"{path}: not a world file, which is six numbers, one a line; mend it or remove it")
    return Affine(a, b, x, d, e, y) @ Affine.translation(-0.5, -0.5)  # it names the first pixel's middle


def place_of_dataset(dataset: rasterio.DatasetReader, path: object) -> Place:
    """GDAL reads no .prj beside a raster, and passes over a world file that it can't parse."""
    crs, transform = dataset.crs, dataset.transform
    if isinstance(path, Path):
        if transform.is_identity and (world := world_file(path)):
            transform = _world_transform(world)
        if not crs and not transform.is_identity and (system := beside(path, ".prj")):
            text = _text(system).strip()
            try:
                crs = CRS.from_epsg(text[5:]) if text.upper().startswith("EPSG:") else CRS.from_wkt(text)
            except (CRSError, ValueError):
                raise R3NetError(f"{system}: not a coordinate system in WKT; mend it or remove it") from None
    return Place(crs, transform)


def orientation_of(path: Path | Content) -> int:
    """A TIFF's Orientation tag, which GDAL ignores."""
    with io.BytesIO(path.data) if isinstance(path, Content) else path.open("rb") as file:
        header = file.read(8)
        if header.startswith(b"MM\0+"):  # Pillow can't parse a big-endian BigTIFF
            return 1
        tags = ImageFileDirectory_v2(header + file.read(8) if header[2] == ord("+") else header)
        file.seek(tags.next or 0)
        tags.load(file)
        orientation = tags.get(ExifTags.Base.Orientation)
    return orientation if isinstance(orientation, int) and 1 <= orientation <= 8 else 1
