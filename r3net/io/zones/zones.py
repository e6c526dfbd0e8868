"""The parts of a scene that the user leaves out, or keeps to: boxes, mask images, and polygons on a map."""

import math
import os
import re
from collections.abc import Sequence
from functools import lru_cache
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import driver_of
from r3net.io.files.paths import with_home
from r3net.io.pictures.masks import load_mask
from r3net.io.zones.zone import Edges, NothingToCompare, Zone, ZoneSource, stamp_of

if TYPE_CHECKING:
    from r3net.io.rasters.warp import Grid

VECTOR_ENDINGS = (".geojson", ".json", ".gpkg", ".shp", ".fgb")
SAME_SHAPE = 0.02  # of the aspect ratio
FORMS = "left,top,right,bottom in the after image's pixels, a mask image, or a vector file on a map"


def _centres(box: Sequence[int], size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    xs, ys = (box[axis] + (np.arange(size[axis]) + 0.5) * (box[axis + 2] - box[axis]) / size[axis] for axis in (0, 1))
    return xs, ys


class BoxZone(Zone):
    def __init__(self, edges: Edges) -> None:
        self.edges = edges

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        (xs, ys), (left, top, right, bottom) = _centres(box, size), self.edges
        return ((top <= ys) & (ys < bottom))[:, None] & (left <= xs) & (xs < right)


class MaskZone(Zone):
    """Drawn on the after image, or on a copy of another size."""

    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self.mask, edges = _mask_at(path, stamp_of(path))
        height, width = self.mask.shape
        self.scale = (width / size[0], height / size[1])
        if not math.isclose(*self.scale, rel_tol=SAME_SHAPE):
            raise R3NetError(
                f"{path} is {width} × {height}, which is not the shape of the {size[0]} × {size[1]} image. "
                "Draw the zone on a copy of the after image."
            )
        left, top, right, bottom = (edge / scale for edge, scale in zip(edges, self.scale * 2, strict=True))
        self.edges = (left, top, right, bottom)

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        xs, ys = ((along * scale).astype(int) for along, scale in zip(_centres(box, size), self.scale, strict=True))
        return self.mask.take(ys, 0, mode="clip").take(xs, 1, mode="clip")


@lru_cache(maxsize=16)
def _mask_at(path: Path, _stamp: object) -> tuple[np.ndarray, tuple[int, int, int, int]]:
    mask = load_mask(path)
    if not mask.any():
        raise R3NetError(f"{path} marks no pixel. Paint the zone white, on black.")
    columns, rows = np.flatnonzero(mask.any(0)), np.flatnonzero(mask.any(1))
    return mask, (int(columns[0]), int(rows[0]), int(columns[-1]) + 1, int(rows[-1]) + 1)


def parse_zone(zone: ZoneSource) -> Edges | Path:
    """A box, or a file that exists. It needs no image, so a command can check its flags first."""
    if isinstance(zone, str | os.PathLike) and os.path.isfile(path := with_home(zone)):
        return path
    try:
        parts = re.split(r"\s*[,;]\s*|\s+", zone.strip(" []()")) if isinstance(zone, str) else zone
        left, top, right, bottom = map(float, parts)  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise R3NetError(f"The zone {zone} is neither a file nor a box. Give {FORMS}.") from None
    if not (left < right and top < bottom and math.isfinite(right - left + bottom - top)):
        raise R3NetError(f"The zone {zone} is empty. Give left,top,right,bottom, not a width and a height.")
    return left, top, right, bottom


def _open_zone(zone: ZoneSource, size: tuple[int, int], grid: "Grid | None") -> Zone:
    if isinstance(zone, Zone):
        return zone
    if not isinstance(parsed := parse_zone(zone), Path):
        return BoxZone(parsed)
    is_vector = parsed.suffix.lower() in VECTOR_ENDINGS
    if is_vector or (grid and driver_of(parsed)):
        from r3net.io.zones import map_zones  # ordinary pictures do without GDAL

        if is_vector:
            return map_zones.PolygonZone(parsed, grid)
        if grid and (placed := map_zones.RasterZone.if_placed(parsed, grid)):
            return placed
    return MaskZone(parsed, size)


def as_zones(zones: ZoneSource | Sequence[ZoneSource]) -> list[ZoneSource]:
    """One zone may stand for a list of it."""
    is_one = isinstance(zones, str | os.PathLike | Zone) or (len(zones) and isinstance(zones[0], Real))
    return [zones] if is_one else list(zones)  # type: ignore[list-item, arg-type]


class Zones:
    """What is inside any of `only`, if there is one, and inside none of `ignore`."""

    def __init__(
        self, ignore: Sequence[ZoneSource], only: Sequence[ZoneSource], size: tuple[int, int], grid: "Grid | None"
    ) -> None:
        self.warnings: list[str] = []
        whole = (0, 0, *size)
        self.ignore: list[Zone] = []
        self.only: list[Zone] = []
        for sources, zones in ((ignore, self.ignore), (only, self.only)):
            for source in as_zones(sources):
                zones.append(_open_zone(source, size, grid))
                if not _meets(zones[-1].edges, whole):
                    self.warnings.append(f"The zone {source} lies outside the {size[0]} × {size[1]} image.")
        self.box: tuple[int, int, int, int] = whole
        """Of the scene's pixels: none outside it is kept."""
        if self.only:
            edges = np.array([zone.edges for zone in self.only if _meets(zone.edges, whole)]).reshape(-1, 4)
            if not len(edges):
                raise NothingToCompare(f"{self.warnings[-1]} Nothing is left to compare; change --only.")
            left, top = np.floor(edges[:, :2].min(0)).clip(0).astype(int).tolist()
            right, bottom = np.ceil(edges[:, 2:].max(0)).clip(1, size).astype(int).tolist()
            self.box = (left, top, right, bottom)

    def kept(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray | None:
        """(height, width), or None where all is kept."""
        ignore, only = ([zone for zone in zones if _meets(zone.edges, box)] for zones in (self.ignore, self.only))
        if not ignore and not self.only:
            return None
        kept = np.full(size[::-1], not self.only)
        for zone in only:
            kept |= zone.covers(box, size)
        for zone in ignore:
            kept &= ~zone.covers(box, size)
        return None if kept.all() else kept

    def close(self) -> None:
        for zone in (*self.ignore, *self.only):
            zone.close()


def _meets(one: Sequence[float], other: Sequence[float]) -> bool:
    return one[0] < other[2] and other[0] < one[2] and one[1] < other[3] and other[1] < one[3]
