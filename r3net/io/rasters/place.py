"""Where a grid of pixels lies on the Earth."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyproj
from rasterio import Affine
from rasterio.crs import CRS

LONGITUDE_LATITUDE = "OGC:CRS84"
LEAST_SIDE = {True: 1e-3, False: 100}  # in degrees or not: a smaller square loses its area to rounding
EARTH = pyproj.Geod(ellps="WGS84")


@lru_cache(maxsize=16)
def _to_degrees(wkt: str) -> pyproj.Transformer | None:
    try:
        return pyproj.Transformer.from_crs(wkt, LONGITUDE_LATITUDE, always_xy=True)
    except pyproj.exceptions.ProjError:  # a site's own grid, or another planet
        return None


class Place(NamedTuple):
    crs: CRS | None
    transform: Affine  # from pixels to the system's coordinates

    @property
    def is_on_earth(self) -> bool:
        return bool(self.crs and (self.crs.is_geographic or self.crs.is_projected) and _to_degrees(self.crs.to_wkt()))

    def shifted(self, left: int, top: int) -> "Place":
        """Gives the place of a window that starts at that pixel."""
        return Place(self.crs, self.transform @ Affine.translation(left, top))

    def degrees(self, pixels: np.ndarray) -> np.ndarray:
        """Longitudes and latitudes (n, 2), of columns and rows (n, 2)."""
        transformer = _to_degrees(self.crs.to_wkt()) if self.crs else None
        assert transformer, "ask is_on_earth first"
        return np.column_stack(transformer.transform(*(self.transform @ tuple(pixels.T))))

    def pixel_area(self, column: float, row: float) -> float | None:
        """Square metres on the ellipsoid; None if the system's unit is not known."""
        if not self.is_on_earth:
            metres = pyproj.CRS(self.crs.to_wkt()).axis_info if self.crs and not self.crs.is_geographic else None
            return abs(self.transform.determinant) * metres[0].unit_conversion_factor ** 2 if metres else None
        side = max(1, LEAST_SIDE[self.crs.is_geographic] / abs(self.transform.determinant) ** 0.5) if self.crs else 1
        corners = self.degrees(np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * side / 2 + (column, row))
        area = abs(EARTH.polygon_area_perimeter(*corners.T)[0]) / side**2
        return area if area > 0 else None

    def area(self, size: tuple[int, int]) -> float:
        """Square metres, of a grid of that size. Its pixels may differ, as they do in degrees or in Mercator."""
        shares = (np.arange(8) + 0.5) / 8
        areas = [self.pixel_area(x * size[0], y * size[1]) or 0 for x in shares for y in shares]
        return float(np.mean(areas)) * size[0] * size[1]
