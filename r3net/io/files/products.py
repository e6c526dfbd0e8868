"""Finds satellite products: folders with a file for each band, as Sentinel-2 and Landsat are delivered."""

import math
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from r3net.artifacts.errors import R3NetError
from r3net.io.files.folders import images_in

BAND_FILE = re.compile(r"(?:(.*?)[_.-])?((?:S[RT]_)?B\d\d?|B8A|SCL|QA_PIXEL)(?:_(\d+)m)?\.(?:tiff?|jp2)", re.IGNORECASE)
LANDSAT = re.compile(r"L[COTE]0([4-9])_", re.IGNORECASE)
SENTINEL_IDS = ("1", "2", "3", "4", "5", "6", "7", "8", "8a", "9", "10", "11", "12")  # by the metadata's band_id
LEAST_BANDS, SAFE_DEPTH = 3, 5


class BandFiles(NamedTuple):
    folder: Path
    scene: str  # what the files' names start with
    bands: dict[str, Path]  # by the band's name, each at its finest resolution

    @property
    def landsat_sensor(self) -> str | None:
        return ("TM" if found[1] < "8" else "OLI") if (found := LANDSAT.match(self.scene)) else None

    @property
    def metadata(self) -> Path | None:
        first = next(iter(self.bands.values())).absolute()
        files = [first.with_name(f"{self.scene}_MTL.txt")]
        files += [folder / f"MTD_MSIL{level}.xml" for folder in first.parents[:SAFE_DEPTH] for level in ("2A", "1C")]
        return next(filter(os.path.isfile, files), None)

    @property
    def files(self) -> list[Path]:
        return [*self.bands.values(), *filter(None, [self.metadata])]


def products_in(folder: Path) -> list[BandFiles]:
    """Judges by names alone. Sheets called B1, B2 and B3 differ from bands only in where they lie."""
    scenes: dict[object, list[tuple[int, str, str, Path]]] = defaultdict(list)
    for path in images_in(folder) if os.path.isdir(folder) else []:
        if (found := BAND_FILE.fullmatch(path.name)) and "QI_DATA" not in path.parts:  # Sentinel-2's masks of a band
            scenes[found[1] or path.parent].append(
                (int(found[3] or 0), found[1] or "", found[2].upper(), folder / path)
            )
    products = []
    for files in scenes.values():
        bands = {name: path for _, _, name, path in sorted(files, reverse=True)}
        if sum("B" in name for name in bands) >= LEAST_BANDS:
            home = Path(os.path.commonpath([path for *_, path in files]))
            products.append(BandFiles(home, files[0][1], dict(sorted(bands.items()))))
    return products


def _of_sentinel(file: Path) -> dict[str, tuple[float, float]]:
    """Products since January 2022 add 1,000 to each value, and only this file says so."""
    elements = [(one.tag.rpartition("}")[2], one) for one in ElementTree.parse(file).iter()]
    [unit] = (float(one.text or "") for tag, one in elements if re.fullmatch("(L2A_)?(BOA_)?QUANTIFICATION_VALUE", tag))
    offsets = {one.get("band_id"): float(one.text or "") for tag, one in elements if tag.endswith("_ADD_OFFSET")}
    return {band: (1 / unit, offsets.get(str(place), 0) / unit) for place, band in enumerate(SENTINEL_IDS)}


def _of_landsat(file: Path) -> dict[str, tuple[float, float]]:
    """A file of level 2 has its own factors first, and then those of level 1, which leave the sun's height in."""
    text = file.read_text("utf-8-sig", "replace")
    values = dict(reversed(re.findall(r"(\w+) *= *(\S+)", text)))
    sun = 1 if "LEVEL2_SURFACE_REFLECTANCE" in text else math.sin(math.radians(float(values["SUN_ELEVATION"])))
    bands = (name.rpartition("_")[2] for name in values if name.startswith("REFLECTANCE_MULT_BAND_"))
    return {
        band: (
            float(values[f"REFLECTANCE_MULT_BAND_{band}"]) / sun,
            float(values[f"REFLECTANCE_ADD_BAND_{band}"]) / sun,
        )
        for band in bands
    }


def reflectance_factors(file: Path) -> dict[str, tuple[float, float]]:
    """Gives the scale and the offset of each band, by its number."""
    try:
        return _of_sentinel(file) if file.suffix == ".xml" else _of_landsat(file)
    except (ElementTree.ParseError, ValueError, KeyError, ZeroDivisionError):
        raise R3NetError(
            f"{file}: it does not give the bands' scale as the product's own does; fetch it again"
        ) from None
