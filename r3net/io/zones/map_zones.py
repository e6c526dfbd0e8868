"""Zones that have a place on a map: the polygons of a vector file, and georeferenced masks."""

from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
import shapely
from pyproj import CRS
from rasterio import Affine
from rasterio.features import rasterize

from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.raster import Raster
from r3net.io.rasters.vectors import read_layers, reprojected
from r3net.io.rasters.warp import Grid, Warped, period_of, transform_of
from r3net.io.zones.zone import Zone, stamp_of

NOWHERE = (0.0, 0.0, 0.0, 0.0)


def _polygons(geometries: np.ndarray) -> np.ndarray:
    parts = shapely.get_parts(shapely.get_parts(shapely.make_valid(geometries)))
    return parts[shapely.area(parts) > 0]


@lru_cache(maxsize=16)
def _read(path: Path, _stamp: object, system: str | None) -> np.ndarray:
    """Its polygons, in that coordinate system."""
    layers = [(polygons, one.crs) for one in read_layers(path) if len(polygons := _polygons(one.geometries))]
    if not layers:
        raise R3NetError(f"{path} has no polygon. Draw the zone as an area; buffer points and lines first.")
    polygons = np.concatenate([reprojected(*layer, CRS(system) if system else None, path) for layer in layers])
    if period := system and period_of(system):  # the grid may run past the antimeridian
        turned = (shapely.transform(polygons, np.array([turn, 0]).__add__) for turn in (-period, period))
        return np.concatenate([polygons, *turned])
    return polygons


class PolygonZone(Zone):
    def __init__(self, path: Path, grid: Grid | None) -> None:
        if not grid:
            raise R3NetError(
                f"{path} is a zone on a map, and the after image has no georeference. Give a box or a mask."
            )
        polygons = _read(path, stamp_of(path), grid.crs.to_wkt() if grid.crs else None)
        polygons = shapely.transform(polygons, lambda points: np.column_stack(~grid.transform @ tuple(points.T)))
        polygons = polygons[shapely.intersects(shapely.envelope(polygons), shapely.box(0, 0, *grid.size))]
        self.tree = shapely.STRtree(polygons)
        self.edges = tuple(shapely.total_bounds(polygons).tolist()) if len(polygons) else NOWHERE

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        near = self.tree.geometries[self.tree.query(shapely.box(*box))]
        if not len(near):
            return np.zeros(size[::-1], bool)
        return rasterize(near, size[::-1], transform=transform_of(Affine.identity(), box, size), dtype="uint8") > 0


class RasterZone(Zone):
    """Read by windows, since it may be as large as the scene."""

    def __init__(self, mask: Raster, grid: Grid) -> None:
        mask.show_as_mask()
        self.mask, self.warped, self.edges = mask, Warped(mask, grid, is_mask=True), (0, 0, *grid.size)

    @classmethod
    def if_placed(cls, path: Path, grid: Grid) -> Self | None:
        if (mask := Raster(path)).is_placed:
            return cls(mask, grid)
        mask.close()
        return None

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        values, valid = self.warped.read(box, size)
        return valid & values.any(0)

    def close(self) -> None:
        self.mask.close()
