"""Labels in a vector file, for one pair or for a whole area."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely
from pyproj import CRS
from rasterio import Affine

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import IGNORED
from r3net.artifacts.saving import folded
from r3net.io.rasters.vectors import DEGREES, VectorLayer, read_layers, reprojected
from r3net.tasks.ingest.labels.classes import NONE, Key, Naming, as_key
from r3net.tasks.ingest.labels.shapes import ShapeMask

if TYPE_CHECKING:
    from r3net.io.rasters.raster import Raster

CLASS_FIELDS = ("class", "label", "class_name", "classname", "category", "classification", "change", "change_type")
CLASS_FIELDS += ("type", "kind", "class_id", "classvalue", "value", "dn", "gridcode")  # type: ignore[assignment]


def _text(value: Any) -> str:
    value = value.get("name") if isinstance(value, dict) else value  # as QuPath writes a class
    if isinstance(value, bool | float):
        return f"{value:.10g}" if value == value else ""
    return "" if value is None else str(value)


class PolygonFile:
    """Read once, however many pairs it covers."""

    def __init__(self, path: Path, field: str, naming: Naming) -> None:
        self.path, self.warnings = path, []
        self.layers: list[VectorLayer] = []
        texts: list[str] = []
        layers = [layer for layer in read_layers(path) if len(layer.geometries)]
        for layer in layers:
            rows = np.flatnonzero(~shapely.is_missing(layer.geometries) & ~shapely.is_empty(layer.geometries))
            if len(flat := rows[shapely.get_dimensions(layer.geometries[rows]) < 2]):
                raise R3NetError(
                    f"{path}, feature {flat[0] + 1}: a {layer.geometries[flat[0]].geom_type} marks no area. "
                    "Buffer points and lines into polygons, or remove them"
                )
            column = self._classes(layer, field, layer.name if len(layers) > 1 else "")
            texts += [column[row] for row in rows]
            self.layers += [layer._replace(geometries=shapely.make_valid(layer.geometries[rows]))] * bool(len(rows))
        self._check_codes({as_key(text) for text in texts if text}, naming)
        self.labels = [naming(text, str(path)) for text in texts]
        self.trees: dict[str | None, shapely.STRtree] = {}
        self.is_used = not self.labels
        """Whether it has marked some image, or has nothing to mark."""
        self.ground = IGNORED if NONE in self.labels else 0
        if self.ground:
            self.warnings.append(f"{path.name} has polygons of unchanged ground, so ground with no polygon is ignored.")

    def _classes(self, layer: VectorLayer, field: str, default: str) -> list[str]:
        columns = {folded(name): list(map(_text, values)) for name, values in layer.fields.items()}
        if field and folded(field) not in columns:
            raise R3NetError(
                f'{self.path} has no attribute "{field}". Check --class-field. {suggestion(field, columns)}'
            )
        for name in [folded(field)] if field else CLASS_FIELDS:
            if any(columns.get(name, [])):
                return columns[name]
        if unread := [name for name, texts in columns.items() if 1 < len(set(texts)) < len(texts)]:
            self.warnings.append(
                f'No attribute is called "class" or "label" in {self.path.name}. '
                f"If one tells the kinds of change apart, name it, as in --class-field {unread[0]}."
            )
        return [default] * len(layer.geometries)

    def _check_codes(self, keys: set[Key], naming: Naming) -> None:
        if 0 in keys and 0 not in naming.classes:
            flag = ",".join(
                ["0=none", *(f"{key:g}=class{key:g}" for key in sorted(k for k in keys if isinstance(k, float) and k))]
            )
            raise R3NetError(
                f"{self.path}: some polygons have the class 0, which may be a kind of change or unchanged ground. "
                f'Say which, as in --mask-classes "{flag}"'
            )

    def _tree(self, wkt: str | None) -> shapely.STRtree:
        if wkt not in self.trees:
            target = CRS(wkt) if wkt else None
            parts = [reprojected(layer.geometries, layer.crs, target, self.path) for layer in self.layers]
            self.trees[wkt] = shapely.STRtree(np.concatenate(parts) if parts else [])
        return self.trees[wkt]

    def _own_pixels(self) -> Affine:
        """Places polygons for a picture with no georeference.

        QGIS counts its rows downwards from 0, as negative numbers.
        """
        geometries = self._tree(None).geometries
        if any(layer.crs not in (None, DEGREES) for layer in self.layers) or 0 < shapely.area(geometries).sum() < 1:
            raise R3NetError(
                f"{self.path} lies on a map, and its after image has no georeference. "
                "Give the image one, as a GeoTIFF, or draw in its pixels"
            )
        return Affine.scale(1, -1 if len(geometries) and np.mean(shapely.total_bounds(geometries)[1::2]) < 0 else 1)

    def mask(self, size: tuple[int, int], grid: "Raster | None") -> ShapeMask:
        tree = self._tree(grid.crs.to_wkt() if grid and grid.crs else None)
        transform = grid.transform if grid else self._own_pixels()
        footprint = shapely.Polygon([transform @ corner for corner in shapely.box(0, 0, *size).exterior.coords])
        near = sorted(tree.query(footprint).tolist(), key=lambda row: (self.labels[row] != NONE, row))
        self.is_used |= bool(near)
        areas = shapely.transform(tree.geometries[near], lambda points: np.column_stack(~transform @ tuple(points.T)))
        return ShapeMask(areas, [self.labels[row] for row in near], str(self.path), self.ground)
