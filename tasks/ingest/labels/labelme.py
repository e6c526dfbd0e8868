"""Reads LabelMe's JSON."""

import base64
import math
from pathlib import Path
from typing import Any

import shapely

from r3net.artifacts.errors import R3NetError
from r3net.io.pictures.masks import load_mask
from r3net.io.pictures.sources import Content
from r3net.tasks.ingest.annotations import expect, numbers
from r3net.tasks.ingest.labels.shapes import Shape, Sketch, polygon, traced

RADIUS = 5  # pixels: LabelMe's own masks draw a point or a line so
LEAST_POINTS = {
    "polygon": 3,
    "rectangle": 2,
    "circle": 2,
    "line": 2,
    "linestrip": 2,
    "point": 1,
    "points": 1,
    "mask": 2,
}
LEAST_POINTS |= {"oriented_rectangle": 4, "rotation": 4}


def _pixels(text: Any, corner: list[float], place: str) -> shapely.Geometry:
    try:
        content = base64.b64decode(expect(text, str, f'{place}, "mask"'))
    except ValueError:
        raise R3NetError(f'{place}: its "mask" is damaged. Save the file from LabelMe again') from None
    return traced(load_mask(Content(content, f'{place}, "mask"')), *map(int, corner))


def _shape(entry: dict[str, Any], place: str) -> Shape:
    kind = str(entry.get("shape_type") or "polygon")
    points = [
        numbers(point, f'{place}, "points"', 2) for point in expect(entry.get("points"), list, f'{place}, "points"')
    ]
    if len(points) < LEAST_POINTS.get(kind, math.inf):
        raise R3NetError(f'{place}: a "{kind}" of {len(points)} points marks no area. Draw it as a polygon')
    match kind:
        case "rectangle":
            area = shapely.MultiPoint(points).envelope
        case "circle":
            area = shapely.Point(points[0]).buffer(math.dist(*points[:2]))
        case "line" | "linestrip":
            area = shapely.LineString(points).buffer(RADIUS, cap_style="flat")
        case "point" | "points":
            area = shapely.MultiPoint(points).buffer(RADIUS)
        case "mask":
            area = _pixels(entry.get("mask"), points[0], place)
        case _:
            area = polygon([value for point in points for value in point])
    if not area.area:
        raise R3NetError(f"{place}: the shape is empty. Remove it")
    return Shape(area, str(entry.get("label") or ""), place, kind == "rectangle", area.bounds)


def read_labelme(content: dict[str, Any], file: Path) -> Sketch:
    entries = expect(content["shapes"], list, f'{file}, "shapes"')
    places = [f"{file}, shape {number}" for number in range(1, len(entries) + 1)]
    shapes = [_shape(expect(entry, dict, place), place) for entry, place in zip(entries, places, strict=True)]
    size = numbers([content.get("imageWidth") or 0, content.get("imageHeight") or 0], f'{file}, "imageWidth"')
    return Sketch(shapes, size if min(size) > 0 else None)
