"""Brings one raster onto another's grid."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import pyproj
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.warp import Resampling, reproject

from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.raster import Pixels, Raster

FINEST = 4  # source pixels that are read for each of the grid's, along a side
SAME_GRID = 0.01  # pixels
LATTICE = 17  # points along a box's side, by which it is found in another system
UNNAMED = CRS.from_wkt('LOCAL_CS["unnamed",UNIT["metre",1]]')
CYLINDERS = ("merc", "webmerc", "eqc", "cea", "mill")  # projections in which x repeats, as longitude does

Bounds = tuple[float, float, float, float]
Box = tuple[int, int, int, int]


class Grid(Protocol):
    @property
    def path(self) -> object: ...
    @property
    def size(self) -> tuple[int, int]: ...
    @property
    def crs(self) -> CRS | None: ...
    @property
    def transform(self) -> Affine: ...


class Piece(NamedTuple):
    """A part of a source. Across the antimeridian, a box may lie on two."""

    window: Box
    shifts: list[float]  # in x, which bring its coordinates to where GDAL looks for them


def _bounds(transform: Affine, box: Sequence[float]) -> Bounds:
    xs, ys = zip(*(transform @ (x, y) for x in box[0::2] for y in box[1::2]), strict=True)
    return min(xs), min(ys), max(xs), max(ys)


def _extent(raster: Grid) -> str:
    left, bottom, right, top = _bounds(raster.transform, (0, 0, *raster.size))
    system = f"EPSG:{code}" if raster.crs and (code := raster.crs.to_epsg()) else "its own coordinates"
    return f"{raster.path} covers x {left:.10g} to {right:.10g} and y {bottom:.10g} to {top:.10g} in {system}"


def share_a_grid(one: Grid, other: Grid) -> bool:
    corners = [(x, y) for x in (0, one.size[0]) for y in (0, one.size[1])]
    stray = max(math.dist(corner, ~other.transform @ (one.transform @ corner)) for corner in corners)
    return one.size == other.size and stray < SAME_GRID and (one.crs == other.crs or not (one.crs and other.crs))


def systems(source: Grid, grid: Grid) -> tuple[CRS, CRS]:
    """A raster that names no system is taken to share the other's."""
    return source.crs or grid.crs or UNNAMED, grid.crs or source.crs or UNNAMED


@lru_cache(maxsize=16)
def _transformer(start: str, end: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(start, end, always_xy=True)


@lru_cache(maxsize=16)
def period_of(wkt: str) -> float:
    """How far x runs once round the Earth; 0 in a system where it does not repeat."""
    if (crs := CRS.from_wkt(wkt)).is_geographic:
        return 360
    if (parameters := crs.to_dict()).get("proj") not in CYLINDERS:
        return 0
    project, middle = pyproj.Proj(wkt), parameters.get("lon_0", 0)
    return 4 * (project(middle + 90, 0)[0] - project(middle, 0)[0])


def pieces_under(source: Grid, grid: Grid, box: Sequence[int], margin: int) -> Iterator[Piece]:
    """The source's pixels under a box of the grid's."""
    source_crs, grid_crs = systems(source, grid)
    lattice = np.meshgrid(np.linspace(box[0], box[2], LATTICE), np.linspace(box[1], box[3], LATTICE))
    xs, ys = grid.transform @ (lattice[0].ravel(), lattice[1].ravel())
    period = period_of(source_crs.to_wkt())
    if is_projected := source_crs != grid_crs:
        try:
            xs, ys = _transformer(grid_crs.to_wkt(), source_crs.to_wkt()).transform(xs, ys)
        except pyproj.exceptions.ProjError:
            raise R3NetError(
                f"No transformation leads from the coordinates of {grid.path} to those of {source.path}. "
                "Give both a known coordinate system."
            ) from None
        if not (is_found := np.isfinite(xs) & np.isfinite(ys)).any():
            return
        xs, ys = xs[is_found], ys[is_found]
        if period:  # of the two ways round the Earth, the shorter
            xs = min(xs, xs % period, key=np.ptp)
    for turn in dict.fromkeys((0.0, -period, period)):
        bounds = (xs.min() + turn, ys.min(), xs.max() + turn, ys.max())
        left, top, right, bottom = _bounds(~source.transform, bounds)
        if right <= 0 or bottom <= 0 or left >= source.size[0] or top >= source.size[1]:
            continue
        window = (
            max(0, math.floor(left) - margin),
            max(0, math.floor(top) - margin),
            min(source.size[0], math.ceil(right) + margin),
            min(source.size[1], math.ceil(bottom) + margin),
        )
        west, _, east, _ = _bounds(source.transform, window)
        wrapped = [
            shift for shift in (0.0, -period, period) if west + shift < period / 2 and east + shift > -period / 2
        ]
        if window[0] < window[2] and window[1] < window[3]:
            yield Piece(window, (wrapped or [0.0]) if is_projected and period else [-turn])


def window_under(source: Grid, grid: Grid, box: Sequence[int], margin: int = 0) -> Box | None:
    if not (windows := [piece.window for piece in pieces_under(source, grid, box, margin)]):
        return None
    lefts, tops, rights, bottoms = zip(*windows, strict=True)
    return min(lefts), min(tops), max(rights), max(bottoms)


class Warped:
    """`source`, read as if it had the pixels of `grid`."""

    def __init__(self, source: Raster, grid: Grid, is_mask: bool = False) -> None:
        self.source, self.grid, self.size = source, grid, grid.size
        self.resampling = Resampling.nearest if is_mask else Resampling.bilinear
        if not is_mask and not window_under(source, grid, (0, 0, *grid.size)):
            raise R3NetError(
                f"The two rasters do not overlap: {_extent(source)}, and {_extent(grid)}. Check the files."
            )

    def read(
        self, box: Sequence[int], size: tuple[int, int] | None = None, bands: Sequence[int] | None = None
    ) -> Pixels:
        width, height = size or (box[2] - box[0], box[3] - box[1])
        source_crs, grid_crs = systems(self.source, self.grid)
        count = 3 if self.source.has_palette else len(bands or self.source.bands)
        warped = np.full((count, height, width), np.nan, np.float32)
        for window, shifts in pieces_under(self.source, self.grid, box, margin=2):
            spans = (window[2] - window[0], window[3] - window[1])
            shrunk = (min(spans[0], FINEST * max(width, height)), min(spans[1], FINEST * max(width, height)))
            values, valid = self.source.read(window, shrunk, bands)
            for shift in shifts:
                reproject(
                    np.where(valid, values, np.nan).astype(np.float32),
                    warped,
                    src_transform=Affine.translation(shift, 0) @ transform_of(self.source.transform, window, shrunk),
                    dst_transform=transform_of(self.grid.transform, box, (width, height)),
                    src_crs=source_crs,
                    dst_crs=grid_crs,
                    src_nodata=np.nan,
                    dst_nodata=np.nan,
                    init_dest_nodata=False,
                    resampling=self.resampling,
                )
        return Pixels(warped, np.asarray(np.isfinite(warped).all(0)))


def transform_of(whole: Affine, box: Sequence[int], size: tuple[int, int]) -> Affine:
    return whole @ Affine.translation(*box[:2]) @ Affine.scale((box[2] - box[0]) / size[0], (box[3] - box[1]) / size[1])
