"""Writes regions as they come, into a GeoPackage and into GeoJSON."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from r3net.artifacts.files import json_text

LAYER = "changes"
FIELDS = {"label": object, "change": object, "score": float, "area_m2": float, "caption": object, "sentence": object}
BATCH = 2000
VERSION = {"VERSION": "1.3"}  # GDAL before 3.7 warns of a later one


class GeoPackage:
    def __init__(self, path: Path, crs: str | None, more_fields: tuple[str, ...] = ()) -> None:
        self.path, self.crs, self.fields = path, crs, dict.fromkeys(more_fields, object) | FIELDS
        self.rows: list[tuple[shapely.Geometry, dict[str, Any]]] = []

    def add(self, geometry: shapely.Geometry, properties: dict[str, Any]) -> None:
        self.rows.append((geometry, properties))
        if len(self.rows) == BATCH:
            self.flush()

    def flush(self) -> None:
        """Makes the layer, even with no region in it."""
        import pyogrio.raw  # an export does without it

        shapes = shapely.to_wkb(shapely.orient_polygons(np.array([shape for shape, _ in self.rows], object)))
        columns = [np.array([row.get(name) for _, row in self.rows], kind) for name, kind in self.fields.items()]
        options = {"append": True} if self.path.exists() else {"dataset_options": VERSION}
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")  # the summary says so
            pyogrio.raw.write(
                str(self.path),
                shapes,
                columns,
                list(self.fields),
                layer=LAYER,
                driver="GPKG",
                geometry_type="MultiPolygon",
                crs=self.crs,
                promote_to_multi=True,
                **options,
            )
        self.rows = []


class GeoJson:
    """One feature on each line."""

    def __init__(self, path: Path) -> None:
        self.file, self.separator = path.open("w", encoding="utf-8"), ""
        self.file.write('{"type": "FeatureCollection", "features": [')

    def add(self, feature: dict[str, Any]) -> None:
        self.file.write(f"{self.separator}\n{json.dumps(feature)}")
        self.separator = ","

    def finish(self, totals: dict[str, Any]) -> None:
        self.file.write(f'\n], "totals": {json_text(totals, None).strip()}}}\n')

    def close(self) -> None:
        self.file.close()
