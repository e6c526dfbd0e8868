"""What the page of `r3net serve` draws and offers of a `Caption`."""

import base64
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

from r3net import Caption
from r3net.io.scene import Scene
from r3net.outputs.figure import data_url
from r3net.regions.detections import Detections

SIDE = 1400  # of a picture, in pixels
NUMBERED_CHANGES, DRAWN_REGIONS = 50, 1000
SHADE = (20, 24, 34, 150)


def shown(image: Image.Image) -> str:
    (image := image.copy()).thumbnail((SIDE, SIDE))
    return data_url(image, "jpeg", quality=88)


def svg_path(mask: np.ndarray, left: int, top: int) -> str:
    """The edges between its true and false pixels, as straight runs."""
    padded, runs = np.pad(mask, 1), []
    for edges, is_upright in ((np.diff(padded, axis=0), False), (np.diff(padded, axis=1).T, True)):
        lines, ends = np.nonzero(np.diff(edges, axis=1))  # each run's start, then its end
        for line, start, end in zip(lines[::2].tolist(), ends[::2].tolist(), ends[1::2].tolist(), strict=True):
            x, y = (line, start) if is_upright else (start, line)
            runs.append(f"M{left + x} {top + y}{'hv'[is_upright]}{end - start}")
    return "".join(runs)


def _outlines(said: Caption, side: int, size: tuple[int, int]) -> dict[str, Any]:
    """Gives the outlines in a grid of at most `SIDE` pixels.

    Each has the number of its change, which the page's table has too.
    """

    items = [  # the number goes where it survives the move to the before image
        item.at([replace(region, caption=str(number * (number <= NUMBERED_CHANGES))) for region in item.regions])
        for number, item in enumerate(said.detections.items[:DRAWN_REGIONS], 1)
    ]
    grid = [max(1, round(length * min(1, SIDE / max(size)))) for length in size]
    drawn = []
    for region in replace(said, detections=Detections(items)).outlines(side):
        box, pixels = region.outline.scaled(size, grid)
        drawn.append({"number": int(region.caption or 0), "box": box, "path": svg_path(pixels, *box[:2])})
    return {"grid": grid, "outlines": drawn}


def drawn(said: Caption, scene: Scene) -> dict[str, Any]:
    sides = [_outlines(said, side, size) for side, size in enumerate((scene.before_size, scene.size))]
    return {"sides": sides, "numbered": NUMBERED_CHANGES, "undrawn": max(0, len(said.changes) - DRAWN_REGIONS)}


def shade(said: Caption) -> str | None:
    """A picture that darkens what was not compared."""
    if said.skipped is None:
        return None
    step = -(-max(said.size) // SIDE)
    image = Image.fromarray(said.skipped[::step, ::step].astype(np.uint8))
    image.putpalette([0, 0, 0, 0, *SHADE], "RGBA")
    return data_url(image, "png")


def downloads(said: Caption, scene: Scene) -> dict[str, str]:
    """The ending of each file's name → its bytes, in base 64."""
    writers: dict[str, Callable[[Path], None]] = {"mask.png": Image.fromarray(said.mask).convert("L").save}
    writers["figure.jpg"] = partial(said.figure().save, quality=90)
    if scene.place:
        writers["mask.tif"] = said.write_tiff
    if scene.place and scene.place.is_on_earth:
        writers["regions.geojson"] = said.write_geojson
    with TemporaryDirectory() as folder:
        for name, write in writers.items():
            write(Path(folder, name))
        return {name: base64.b64encode(Path(folder, name).read_bytes()).decode() for name in writers}
