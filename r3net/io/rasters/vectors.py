"""Reads the shapes of a vector file, with their attributes, and brings them into another coordinate system."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json

MAGICS = (b"SQLite format 3", b"\0\0\x27\x0a", b"fgb")  # GeoPackage, Shapefile, FlatGeobuf: none leads elsewhere
DEGREES = CRS("OGC:CRS84")
PIECES = 200  # of a layer's extent: an edge that is straight in one system bends in another
FAULTS = (OSError, ValueError, RuntimeError, LookupError, AttributeError, TypeError, shapely.errors.ShapelyError)


class VectorLayer(NamedTuple):
    name: str
    geometries: np.ndarray  # one for each feature; None where it has none
    fields: dict[str, list[Any]]
    crs: CRS | None  # None where the file does not say, as in GeoJSON whose numbers can't be degrees


def _geojson(document: Any) -> VectorLayer:
    """Not through GDAL, which would fetch a coordinate system that is given as a link."""
    named = (document.get("crs") or {}).get("properties", {}).get("name")  # as GIS programs still write it
    features = document.get("features", [document])
    geometries = np.empty(len(features), object)
    geometries[:] = [(one := feature.get("geometry", feature)) and shapely.geometry.shape(one) for feature in features]
    rows = [feature.get("properties") or {} for feature in features]
    fields = {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}
    are_degrees = not (np.abs(shapely.bounds(geometries)) > (360, 90, 360, 90)).any()
    return VectorLayer(
        "", shapely.force_2d(geometries), fields, CRS(named) if named else DEGREES if are_degrees else None
    )


def _layers(path: Path) -> Iterator[VectorLayer]:
    import pyogrio

    for name in (name for name, geometry in pyogrio.list_layers(path) if geometry):
        about, _, shapes, columns = pyogrio.raw.read(path, layer=name, force_2d=True)
        fields = {str(field): column.tolist() for field, column in zip(about["fields"], columns, strict=True)}
        yield VectorLayer(name, shapely.from_wkb(shapes), fields, CRS(about["crs"]) if about["crs"] else None)


def read_layers(path: Path) -> list[VectorLayer]:
    try:
        with path.open("rb") as file:
            is_json = not file.read(16).startswith(MAGICS)
        layers = [_geojson(read_json(path))] if is_json else list(_layers(path.absolute()))
        if not all(np.isfinite(shapely.get_coordinates(layer.geometries)).all() for layer in layers):
            raise ValueError("a coordinate is not a number")
        return layers
    except FileNotFoundError:
        raise R3NetError(f"{path}: no such file") from None
    except FAULTS as error:
        raise R3NetError(
            f"{path}: unreadable ({str(error)[:200]}); save it as GeoJSON, GeoPackage, Shapefile or FlatGeobuf"
        ) from None


def reprojected(geometries: np.ndarray, crs: CRS | None, target: CRS | None, path: Path) -> np.ndarray:
    """Where either system is not known, they are taken to be one. What the target can't show becomes None."""
    if not (crs and target and len(geometries)) or crs.equals(target, ignore_axis_order=True):
        return geometries
    try:
        project: Any = Transformer.from_crs(crs, target, always_xy=True).transform
    except ProjError:
        raise R3NetError(f"{path}: no transformation leads from its coordinates to those of the images") from None
    step = np.ptp(shapely.total_bounds(geometries).reshape(2, 2), axis=0).max() / PIECES
    moved = shapely.transform(shapely.segmentize(geometries, step or 1), project, interleaved=False)
    moved[~np.isfinite(shapely.bounds(moved)).all(1)] = None
    return moved
