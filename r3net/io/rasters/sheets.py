"""The rasters that make up one date of a map, and a window on them that reads as one raster."""

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from r3net.artifacts.urls import without_secrets
from r3net.io.files.formats import Bands
from r3net.io.pictures.borders import find_borders
from r3net.io.pictures.sources import Content
from r3net.io.rasters.bands import is_quality
from r3net.io.rasters.datasets import open_dataset, place_of_dataset, reading
from r3net.io.rasters.place import Place
from r3net.io.rasters.raster import Pixels, Raster
from r3net.io.rasters.remote import Remote
from r3net.io.rasters.stack import BandStack
from r3net.io.rasters.warp import SAME_GRID, Box, Grid, Warped, period_of, window_under


class Sheet(NamedTuple):
    """What a raster's header says."""

    source: str  # a path, or the stand-in of a URL that the user gave
    size: tuple[int, int]
    crs: CRS | None
    transform: Affine
    bands: int  # without alpha and flags
    kind: str  # their data type
    is_striped: bool = False  # compressed in whole rows, so that a window costs the full width

    @property
    def path(self) -> str:
        """Names the sheet for messages."""
        return without_secrets(self.source)

    @property
    def layout(self) -> str:
        return f"{self.bands} band{'s' * (self.bands > 1)} of {self.kind}"

    @property
    def pixel_area(self) -> float | None:
        """Square metres, in its middle."""
        return self.place.pixel_area(self.size[0] / 2, self.size[1] / 2)

    @property
    def place(self) -> Place:
        return Place(self.crs, self.transform)

    @property
    def is_placed(self) -> bool:
        return not self.transform.is_identity and not self.transform.is_degenerate

    def to_json(self) -> list[Any]:
        return [self.source, self.size, self.crs.to_wkt() if self.crs else None, self.transform[:6], *self[4:6]]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Sheet":
        source, (width, height), wkt, transform, bands, kind = stored
        return cls(source, (width, height), CRS.from_wkt(wkt) if wkt else None, Affine(*transform), bands, kind)


def read_sheet(source: Path | Remote) -> Sheet:
    if isinstance(source, Path) and source.is_dir():
        with closing(BandStack(source)) as stack:
            return Sheet(str(source), stack.size, *stack.place, len(stack.all_bands), stack.kind)
    with reading(source), source.open() if isinstance(source, Remote) else open_dataset(source) as file:
        flags = sum(map(is_quality, file.descriptions))
        count = file.count - (file.colorinterp[-1].name == "alpha") - flags * (flags < file.count)
        name = str(source.url if isinstance(source, Remote) else source)
        is_striped = file.block_shapes[0][1] >= file.width and (file.driver != "GTiff" or bool(file.compression))
        return Sheet(
            name, (file.width, file.height), *place_of_dataset(file, source), count, file.dtypes[0], is_striped
        )


def open_sheet(source: Path | Remote, bands: Bands, nodata: float | None) -> Raster:
    """Its alpha band and its border are judged on the whole sheet, so that every window agrees on them."""
    if isinstance(source, Remote):
        raster = Raster(Content(b"", source.name), nodata, source.open())
    elif source.is_dir():
        raster = BandStack(source, nodata)
    else:
        with reading(source):
            raster = Raster(source, nodata, open_dataset(source))
    raster.choose_bands(bands)
    if nodata is None and (border := find_borders([raster, raster], True)[0]):
        raster.border = border
        raster.warnings.append(f"A {border.name} border is taken to hold no data. --nodata nan compares it too.")
    return raster


def turn_between(source: Grid, grid: Grid) -> Affine:
    """Within one system: brings the grid's coordinates round the Earth, if the antimeridian lies between the two."""
    period = period_of(source.crs.to_wkt()) if source.crs else 0
    here, there = ((one.transform @ (one.size[0] / 2, one.size[1] / 2))[0] for one in (source, grid))
    return Affine.translation(period and round((here - there) / period) * period, 0)


def offset_between(source: Grid, grid: Grid) -> tuple[int, int] | None:
    """The source's pixel that is the grid's first, if their pixels coincide."""
    if source.crs and grid.crs and source.crs != grid.crs:
        return None
    corners = np.array([(0, 0), (grid.size[0], 0), (0, grid.size[1])])
    placed = turn_between(source, grid) @ grid.transform
    shifts = np.column_stack(~source.transform @ (placed @ tuple(corners.T))) - corners
    x, y = shifts[0].round().astype(int).tolist()
    return (x, y) if np.abs(shifts - (x, y)).max() < SAME_GRID else None


class Cutout(Raster):
    """A box of the first raster's grid. Where that one has no data, or ends, the others fill in, in their order."""

    def __init__(self, rasters: Sequence[Raster], box: Box) -> None:
        vars(self).update(vars(rasters[0]))
        self.crs, self.transform = self.place = rasters[0].place.shifted(*box[:2])
        self.size, self.border = (box[2] - box[0], box[3] - box[1]), None
        self.warnings = [warning for raster in rasters for warning in raster.warnings]
        self.parts = [(raster, offset_between(raster, self)) for raster in rasters]

    def choose_bands(self, bands: Bands) -> None:
        """Its rasters have theirs."""

    def close(self) -> None:
        """Its rasters stay open, for the next window."""

    def stored(self, box: Sequence[int], size: tuple[int, int], bands: Sequence[int]) -> Pixels:
        raise NotImplementedError("Sheets may store their values differently. Use `read`.")

    def read(
        self, box: Sequence[int], size: tuple[int, int] | None = None, bands: Sequence[int] | None = None
    ) -> Pixels:
        whole = (box[2] - box[0], box[3] - box[1])
        size, found = size or whole, None
        for raster, offset in self.parts:
            if found and not window_under(raster, self, box):
                continue
            moved = np.add(box, (offset or (0, 0)) * 2)
            inside = moved.clip(0, raster.size * 2)
            if offset and (inside == moved).all():
                part = raster.read(moved.tolist(), size, bands)
            elif offset and size == whole and (inside[:2] < inside[2:]).all():
                left, top, right, bottom = np.abs(inside - moved).tolist()
                values, valid = raster.read(inside.tolist(), None, bands)
                edges = ((top, bottom), (left, right))
                part = Pixels(np.pad(values, ((0, 0), *edges)), np.pad(valid, edges))
            else:
                part = Warped(raster, self).read(box, size, bands)
            if found:
                part = Pixels(np.where(found.valid, found.values, part.values), found.valid | part.valid)
            if (found := part).valid.all():
                break
        assert found
        return found
