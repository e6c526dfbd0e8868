"""The one grid on which a map's sheets are joined."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyproj
import shapely

from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.sheets import Sheet, offset_between
from r3net.io.rasters.warp import Box, period_of, systems

LONGEST_EDGE = 256  # pixels: an edge that is straight in one system bends in another
MOST_SIDE, MOST_PIXELS = 2_000_000, 200_000_000_000


@lru_cache(maxsize=16)
def _transformer(start: str, end: str) -> pyproj.Transformer:
    return pyproj.Transformer.from_crs(start, end, always_xy=True)


def onto(grid: Sheet, sheet: Sheet, geometry: Any) -> Any:
    """One geometry or an array of them, from the sheet's pixels to the grid's."""
    if offset := offset_between(grid, sheet):
        return shapely.transform(geometry, np.array(offset).__add__)
    start, end = systems(sheet, grid)
    period, middle = period_of(end.to_wkt()), (grid.transform @ (grid.size[0] / 2, grid.size[1] / 2))[0]

    def moved(points: np.ndarray) -> np.ndarray:
        xs, ys = sheet.transform @ tuple(points.T)
        if start != end:
            xs, ys = _transformer(start.to_wkt(), end.to_wkt()).transform(xs, ys)
        if period:  # the antimeridian may lie between them
            xs = xs + np.round((middle - xs) / period) * period
        return np.column_stack(~grid.transform @ (xs, ys))

    try:
        with np.errstate(invalid="ignore"):
            return shapely.transform(shapely.segmentize(geometry, LONGEST_EDGE) if start != end else geometry, moved)
    except pyproj.exceptions.ProjError:
        raise R3NetError(
            f"No transformation leads from the coordinates of {sheet.path} to those of {grid.path}. "
            "Give both a known coordinate system."
        ) from None
    except shapely.errors.GEOSException:  # it lies where the grid's system has no coordinates
        return shapely.Polygon()


def footprint(grid: Sheet, sheet: Sheet, box: Sequence[float] | None = None) -> shapely.Geometry:
    """Gives the ground of a sheet or a box of it, in the grid's pixels.

    Empty if the grid's system does not reach there.
    """
    found = onto(grid, sheet, shapely.box(*(box or (0, 0, *sheet.size))))
    return found if np.isfinite(shapely.get_coordinates(found)).all() else shapely.Polygon()


def boxes_around(geometries: Any) -> list[Box]:
    bounds = shapely.bounds(geometries).round(2)
    return list(map(tuple, np.hstack([np.floor(bounds[:, :2]), np.ceil(bounds[:, 2:])]).astype(int).tolist()))


def around(geometries: Any, margin: int = 0) -> Box:
    [(left, top, right, bottom)] = boxes_around([shapely.box(*shapely.total_bounds(geometries))])
    return left - margin, top - margin, right + margin, bottom + margin


def common_grid(sheets: Sequence[Sheet]) -> Sheet:
    """That of the finest sheet in the commonest coordinate system, grown to hold them all."""
    named = [sheet for sheet in sheets if sheet.crs] or sheets
    [(system, _)] = Counter(str(sheet.crs) for sheet in named).most_common(1)
    first = min((one for one in named if str(one.crs) == system), key=lambda one: abs(one.transform.determinant))
    footprints = [footprint(first, sheet) for sheet in sheets]
    left, top, right, bottom = around(footprints)
    width, height = right - left, bottom - top
    if shapely.is_empty(footprints).any() or max(width, height) > MOST_SIDE or width * height > MOST_PIXELS:
        raise R3NetError(
            f"The after image would make a map of {width:,} × {height:,} pixels or more, and the limit is "
            f"{MOST_PIXELS // 10**9} billion. Check its georeference, and give each area a run of its own."
        )
    return first._replace(source=first.path, size=(width, height), transform=first.place.shifted(left, top).transform)
