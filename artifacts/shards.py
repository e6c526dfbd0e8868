"""What `Predict` stores of one shard: a part of a map, or some pairs of a list."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.files import read_versioned, write_json

FORMAT, SUMMARY_FORMAT = 2, 1
FILE, COMPARED, PREVIEW = "shard.json", "compared.png", "preview.jpg"
CAPTIONS, SUMMARY = "captions.jsonl", "summary.json"  # of the whole run, as the next are
GEOPACKAGE, GEOJSON, MASK, OVERVIEW = "changes.gpkg", "changes.geojson", "mask.tif", "overview.png"


class Ground(NamedTuple):
    """A part of a map. Boxes and outlines are in the pixels of the shard's box."""

    said: dict[str, Any]  # the keys of a caption's line, but its regions and changes
    pieces: list[dict[str, Any]]  # each tile's regions, with their outlines as WKB in hexadecimal
    changes: list[dict[str, Any]]  # a piece has the place of its own, under "of"
    regions: int  # once the pieces are joined
    is_written: bool  # whether the caption has a model's own words
    compared: int  # pixels of the core


def write_ground(folder: Path, ground: Ground, compared: np.ndarray) -> None:
    write_json(folder / FILE, {"format": FORMAT, "ground": ground._asdict()}, indent=None)
    if 0 < ground.compared < compared.size:
        Image.fromarray(compared).save(folder / COMPARED, compress_level=1)


def read_ground(folder: Path) -> Ground:
    return Ground(**read_versioned(folder / FILE, FORMAT)["ground"])


def read_compared(folder: Path) -> np.ndarray | None:
    """Gives the compared pixels of the core. None where all of it was compared, or none."""
    if not (folder / COMPARED).exists():
        return None
    with Image.open(folder / COMPARED, formats=["PNG"]) as image:
        return np.asarray(image)


def read_preview(folder: Path) -> Image.Image:
    """Gives the core's after image, which is clear where it was not compared."""
    with Image.open(folder / PREVIEW, formats=["JPEG"]) as image:
        preview = image.convert("RGBA")
    if (compared := read_compared(folder)) is not None:
        preview.putalpha(Image.fromarray(compared).convert("L").resize(preview.size))
    return preview


def write_lines(folder: Path, lines: list[dict[str, Any]]) -> None:
    """One for each pair: its caption's keys or "error", and "map" for a pair with a georeference."""
    write_json(folder / FILE, {"format": FORMAT, "lines": lines}, indent=None)


def read_lines(folder: Path) -> list[dict[str, Any]]:
    return list(read_versioned(folder / FILE, FORMAT)["lines"])
