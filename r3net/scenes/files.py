"""Tells rasters from pictures by their first bytes, without GDAL."""

import time
from collections import defaultdict
from functools import lru_cache
from pathlib import Path

from r3net.artifacts.digests import SETTLING_NANOSECONDS

TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TIFF_ENDINGS = (".tif", ".tiff", ".gtiff")


def driver_of(path: Path) -> str | None:
    """The one GDAL driver that may open the file. None leaves it to Pillow, which also says what is wrong with it."""
    try:
        with path.open("rb") as file:
            start = file.read(25)
    except (OSError, ValueError):
        return None
    is_deep_png = start.startswith(b"\x89PNG") and start[24:] == b"\x10"  # Pillow keeps only a colour's high byte
    return "GTiff" if start.startswith(TIFF_MAGICS) else "PNG" if is_deep_png else None


def sidecars(path: Path) -> list[Path]:
    """Its georeference, nodata, mask and overviews. GDAL finds them in any letter case."""
    added = [path.name + ending for ending in (".aux.xml", ".msk", ".ovr")]
    replaced = [path.stem + ending for ending in (".tfw", ".tifw", ".tiffw", ".pgw", ".wld", ".tab")]
    return [found for name in added + replaced for found in _listing(path.parent).get(name.lower(), [])]


def _listing(folder: Path) -> dict[str, list[Path]]:
    stamp = folder.stat().st_ctime_ns
    is_settled = time.time_ns() - stamp > SETTLING_NANOSECONDS
    return (_listing_at if is_settled else _listing_at.__wrapped__)(folder.absolute(), stamp)


@lru_cache(maxsize=16)
def _listing_at(folder: Path, _stamp: int) -> dict[str, list[Path]]:
    """Remembered while the folder stays as it is, or a folder of many rasters would take their number squared."""
    by_name = defaultdict(list)
    for path in sorted(folder.iterdir()):
        by_name[path.name.lower()].append(path)
    return by_name
