"""Tells rasters from pictures by their first bytes and the files beside them, without GDAL."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Final, Literal

from r3net.artifacts.digests import SETTLING_NANOSECONDS, FileDigests, digest_value

Bands = Sequence[int] | Literal["all"] | None
ALL_BANDS: Final = "all"
TIFF_MAGICS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG_2000 = "JP2OpenJPEG"
PICTURE_DRIVERS = {b"\x89PN": "PNG", b"\xff\xd8\xff": "JPEG"}
WHOLE_PIXELS = 64_000_000  # of a raster, that are read at once
WORLD_ENDINGS = (".tfw", ".tifw", ".tiffw", ".pgw", ".pngw", ".jgw", ".jpgw", ".jpegw", ".j2w", ".jp2w", ".wld")
SIDECAR_ENDINGS = (".aux.xml", ".msk", ".ovr", *WORLD_ENDINGS, ".tab", ".prj")


def driver_for(start: bytes) -> str | None:
    """The one GDAL driver that may open a file. None leaves it to Pillow, which also says what is wrong with it."""
    if start.startswith(b"\0\0\0\x0cjP  "):
        return JPEG_2000
    is_deep_png = start.startswith(b"\x89PNG") and start[24:25] == b"\x10"  # Pillow keeps only a colour's high byte
    return "GTiff" if start.startswith(TIFF_MAGICS) else "PNG" if is_deep_png else None


def driver_of(path: Path) -> str | None:
    """Answers as `driver_for`, but a JPEG or PNG is a raster too if a file beside it may place it."""
    try:
        if not path.is_file():  # a pipe can be read only once
            return None
        with path.open("rb") as file:
            start = file.read(25)
        if (driver := driver_for(start)) or start[:3] not in PICTURE_DRIVERS:
            return driver
        return PICTURE_DRIVERS[start[:3]] if world_file(path) or beside(path, path.suffix + ".aux.xml") else None
    except (OSError, ValueError):
        return None


def beside(path: Path, *endings: str) -> Path | None:
    """The first file with the same stem and one of the endings. Every picture asks, so the folder is not listed."""
    stem = os.path.splitext(path)[0]
    names = (
        stem + spelled for ending in endings for spelled in dict.fromkeys((ending, ending.lower(), ending.upper()))
    )
    return next((Path(name) for name in names if os.path.isfile(name)), None)


def world_file(path: Path) -> Path | None:
    return beside(path, f"{path.suffix[:2]}{path.suffix[-1:]}w", f"{path.suffix}w", ".wld") if path.suffix else None


def overviews_and_masks(path: Path) -> list[Path]:
    """GDAL finds them in any letter case."""
    return _in_any_case(path.parent, [path.name], (".msk", ".ovr"))


def sidecars_of(path: Path) -> list[Path]:
    """Every file beside a raster or a Shapefile that can change how it reads."""
    return _in_any_case(path.parent, [path.name, path.stem], (*SIDECAR_ENDINGS, ".shx", ".dbf", ".cpg"))


def sidecars_in(folder: str) -> list[str]:
    """The names of the files that may give a raster there its georeference, nodata, mask or overviews."""
    names = os.listdir(folder) if os.path.isdir(folder) else []
    return sorted(name for name in names if name.lower().endswith(SIDECAR_ENDINGS))


class _Listing:
    """A folder's files by their names in lower case. Listing it for each of them would take their number squared."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.stamp = folder, -1
        self.names: dict[str, list[str]] = {}

    def refresh(self) -> bool:
        """Says whether it is up to date. A folder that is being written to is listed again only once it has settled."""
        stamp = self.folder.stat().st_ctime_ns
        is_settled = time.time_ns() - stamp > SETTLING_NANOSECONDS
        if self.stamp < 0 or (is_settled and stamp != self.stamp):
            names = defaultdict(list)
            for name in os.listdir(self.folder):
                names[name.lower()].append(name)
            self.names, self.stamp = names, stamp * is_settled
        return is_settled


_listing_of = lru_cache(maxsize=16)(_Listing)


def _in_any_case(folder: Path, starts: Sequence[str], endings: Sequence[str]) -> list[Path]:
    """Beside an old listing, it tries the usual spellings. So it misses only a new file with an unusual one."""
    listing = _listing_of(folder := folder.absolute())
    is_current, wanted = listing.refresh(), [(start, ending) for start in starts for ending in endings]
    found = {name for start, ending in wanted for name in listing.names.get(start.lower() + ending, ())}
    if not is_current:
        spellings = [*found, *(start + spelled for start, ending in wanted for spelled in (ending, ending.upper()))]
        there = [name for name in reversed(spellings) if os.access(f"{folder}/{name}", os.F_OK)]
        found = set({name.lower(): name for name in there}.values())  # some file systems answer to every spelling
    return [folder / name for name in sorted(found)]


def digest_with_sidecars(path: Path, digests: FileDigests) -> str:
    """A raster or a Shapefile, with the files beside it that change how it reads."""
    return digest_value([digests(path), *([one.suffix.lower(), digests(one)] for one in sidecars_of(path))])
