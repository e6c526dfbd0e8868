"""Reads YOLO's text files: boxes, polygons and turned boxes, in shares of the image."""

import re
from pathlib import Path
from typing import NamedTuple

import shapely
import yaml

from r3net.artifacts.errors import R3NetError
from r3net.tasks.ingest.annotations import read_text
from r3net.tasks.ingest.labels.shapes import Shape, Sketch, is_rectangle, polygon

SLACK = 0.5  # of the image, that a corner may lie outside it. A number further out is in pixels.


class YoloClasses(NamedTuple):
    names: dict[int, str]
    has_keypoints: bool = False  # then a line is a box and its keypoints, and would pass for an outline


def read_names(file: Path) -> YoloClasses:
    if file.suffix.lower() not in (".yaml", ".yml"):
        return YoloClasses(dict(enumerate(line.strip() for line in read_text(file).strip().splitlines())))
    try:
        content = yaml.load(read_text(file), yaml.BaseLoader)  # all text: "no" stays a name
        names = content.get("names", [])
        named = {int(number): name for number, name in (names.items() if isinstance(names, dict) else enumerate(names))}
        if isinstance(names, str) or not all(isinstance(name, str) for name in named.values()):
            raise ValueError('"names" is no list of names')
    except (yaml.YAMLError, AttributeError, ValueError, RecursionError) as error:
        raise R3NetError(f"{file}: unreadable ({' '.join(str(error).split())[:200]}). Mend it") from None
    return YoloClasses(named, "kpt_shape" in content)


def _shape(cells: list[str], classes: YoloClasses, place: str) -> Shape:
    names, cells = classes.names, cells[:5] if classes.has_keypoints else cells
    try:
        kind, *values = map(float, cells)
    except ValueError:
        kind, values = -1, []
    if len(values) == 5 or (len(values) > 5 and len(values) % 2):  # a prediction ends in its confidence
        values = values[:-1]
    if not (kind >= 0 and kind.is_integer() and len(values) >= 4):
        raise R3NetError(f"{place}: expected a class number, then a box's centre and size or an outline's corners")
    if not all(-SLACK <= value <= 1 + SLACK for value in values):
        raise R3NetError(
            f"{place}: its numbers should be shares of the image, from 0 to 1. Divide pixels by its size"
            + ". If they are keypoints, give their kpt_shape in data.yaml" * (len(values) > 4)
        )
    if names and int(kind) not in names:
        raise R3NetError(f"{place}: class {int(kind)} is not among the {len(names)} names. Add it to their file")
    if len(values) == 4:
        x, y, width, height = values
        area = shapely.box(x - width / 2, y - height / 2, x + width / 2, y + height / 2)
    else:
        area = polygon(values)
    if not area.area:
        raise R3NetError(f"{place}: the shape is empty. Remove the line")
    return Shape(area, names.get(int(kind), str(int(kind))), place, is_rectangle(area), area.bounds)


def read_yolo(file: Path, classes: YoloClasses) -> Sketch:
    shapes = []
    for number, line in enumerate(read_text(file).splitlines(), 1):
        if line := line.partition("#")[0].strip():
            # Commas part the numbers, unless spaces do and there is no decimal point.
            has_decimal_commas = "." not in line and len(line.split()) > 4
            cells = line.replace(",", ".").split() if has_decimal_commas else re.split(r"[\s,;]+", line)
            shapes.append(_shape(cells, classes, f"{file}, line {number}"))
    return Sketch(shapes, (1, 1))
