"""From a pair's label files, in whatever format, to boxes and a mask on its after image's pixels."""

import math
import posixpath
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import Box, Dataset, Pair
from r3net.io.files.formats import driver_of
from r3net.tasks.ingest.labels.classes import IGNORE, NONE, Naming, parse_classes
from r3net.tasks.ingest.labels.files import DRAWN_ENDINGS, fellow_masks, names_file
from r3net.tasks.ingest.labels.mask_file import MaskFile, by_value
from r3net.tasks.ingest.labels.survey import MaskSurvey
from r3net.tasks.ingest.settings import DataSettings

if TYPE_CHECKING:  # masks and boxes on ordinary pictures do without GDAL and GEOS
    from r3net.io.rasters.raster import Raster
    from r3net.tasks.ingest.labels.polygons import PolygonFile
    from r3net.tasks.ingest.labels.shapes import ShapeMask, Sketch
    from r3net.tasks.ingest.labels.yolo import YoloClasses

OVERHANG = 1  # pixels; labelling tools round outwards
SAME_SHAPE = 0.02  # between two ratios of width to height
KEPT_FILES = 4


class PairLabels(NamedTuple):
    mask: "MaskFile | ShapeMask | None"
    boxes: list[Box] | None


def _check_box(box: Box, size: tuple[int, int], place: str, image: str) -> None:
    left, top, right, bottom, _ = box
    if min(left, top) < -OVERHANG or right > size[0] + OVERHANG or bottom > size[1] + OVERHANG:
        raise R3NetError(f"{place}: the box reaches outside {image}; give its edges in that image's pixels")
    if max(right, bottom) <= 1 and min(right - left, bottom - top) < 1:
        raise R3NetError(f"{place}: the box is under a pixel wide; give its edges in pixels of {image}, not as shares")


class LabelReader:
    def __init__(self, dataset: Dataset, settings: DataSettings, folder: Path) -> None:
        self.dataset, self.settings, self.folder = dataset, settings, folder
        self.classes = parse_classes(settings.mask_classes)
        self.naming, self.survey = Naming(self.classes), MaskSurvey(by_value(self.classes))
        self.polygon_files: dict[str, PolygonFile] = {}
        self.used: dict[str, bool] = {}  # whether a vector file has marked some image
        self.notes: dict[str, str] = {}  # of a kind, the first
        self.yolo_names = cache(self._yolo_names)

    def _image(self, pair: Pair) -> str:
        return "{}, which is {} × {}".format(pair.after, *self.dataset.size(pair))

    def _yolo_names(self, parent: str) -> "YoloClasses":
        from r3net.tasks.ingest.labels.yolo import YoloClasses, read_names

        file = names_file(self.folder, parent)
        return read_names(self.folder / file) if file else YoloClasses({})

    def _scale(self, pair: Pair, sketch: "Sketch") -> tuple[float, float]:
        size, place = self.dataset.size(pair), sketch.shapes[0].place
        width, height = sketch.size or size
        if (width, height) != (1, 1) and not math.isclose(width / height, size[0] / size[1], rel_tol=SAME_SHAPE):
            drawn = f"it was drawn on a picture of {width:g} × {height:g}"
            if math.isclose(height / width, size[0] / size[1], rel_tol=SAME_SHAPE):
                raise R3NetError(
                    f"{place}: {drawn}, so the tool showed {self._image(pair)}, on its side; "
                    "save the image upright, with no EXIF orientation, and label that"
                )
            self.notes.setdefault(
                "stretched",
                f"{place}: {drawn}, and is stretched to fit {self._image(pair)}. "
                "If the tool padded or cropped the pictures, export them again without that.",
            )
        return size[0] / width, size[1] / height

    def _drawn(self, pair: Pair, sketch: "Sketch") -> PairLabels:
        import numpy as np
        import shapely

        from r3net.tasks.ingest.labels.shapes import ShapeMask

        if not sketch.shapes:
            return PairLabels(None, [])
        size, scale = self.dataset.size(pair), np.array(self._scale(pair, sketch))
        labels = [self.naming(shape.label, shape.place) for shape in sketch.shapes]
        areas = shapely.transform([shape.area for shape in sketch.shapes], scale.__mul__)
        boxes: dict[Box, None] = {}
        for shape, label in zip(sketch.shapes, labels, strict=True):
            edges = (np.reshape(shape.box or shape.area.bounds, (2, 2)) * scale).round(4)
            # Tools let a shape hang over the edge. One that lies mostly outside was drawn on another picture.
            inside = edges.clip(0, size)
            is_near = 4 * np.ptp(inside, axis=0).prod() >= np.ptp(edges, axis=0).prod() and bool(sketch.size)
            left, top, right, bottom = (inside if is_near else edges).ravel().tolist()
            _check_box((left, top, right, bottom, label), size, shape.place, self._image(pair))
            if label not in (NONE, IGNORE):
                boxes[left, top, right, bottom, label] = None
        has_pixels = not all(shape.is_box for shape in sketch.shapes) or IGNORE in labels
        return PairLabels(ShapeMask(areas, labels, sketch.shapes[0].place) if has_pixels else None, list(boxes))

    def _polygons(self, name: str, size: tuple[int, int], grid: "Raster | None") -> "ShapeMask":
        from r3net.tasks.ingest.labels.polygons import PolygonFile

        file = self.polygon_files.pop(name, None) or PolygonFile(
            self.folder / name, self.settings.class_field, self.naming
        )
        self.polygon_files = dict([*self.polygon_files.items(), (name, file)][-KEPT_FILES:])
        mask = file.mask(size, grid)
        self.used[name] = self.used.get(name, False) or file.is_used
        for warning in file.warnings:
            self.notes.setdefault(warning.replace(file.path.name, ""), warning)
        return mask

    def _file(self, pair: Pair, name: str, grid: "Raster | None", files: ExitStack) -> PairLabels:
        path, size = self.folder / name, self.dataset.size(pair)
        if not name.lower().endswith(DRAWN_ENDINGS):
            mask = files.enter_context(closing(MaskFile(path, size, grid, self.classes)))
            if len(fellows := fellow_masks(self.folder, name)) > 1:
                mask.join([self.folder / fellow for fellow in fellows])
            if mask.own_size != size:
                raise R3NetError(
                    "{} is {} × {}; make it the size of {}".format(name, *mask.own_size, self._image(pair))
                )
            if mask.has_zero_nodata:
                self.notes.setdefault(
                    "nodata",
                    f"{name} has the nodata value 0, which is taken for unchanged ground. "
                    'If it is unlabelled ground, name the values with --mask-classes, such as "1=none,2=change".',
                )
            return PairLabels(mask, None)
        if not path.is_file():
            raise R3NetError(f"{path}: no such file")
        if name.lower().endswith(".txt"):
            from r3net.tasks.ingest.labels.yolo import read_yolo

            return self._drawn(pair, read_yolo(path, self.yolo_names(posixpath.dirname(name))))
        is_unread_json = name.lower().endswith(".json") and name not in self.polygon_files
        if is_unread_json and isinstance(content := read_json(path), dict) and "type" not in content:
            from r3net.tasks.ingest.labels.labelme import read_labelme

            if "shapes" not in content:
                raise R3NetError(f"{path} is neither LabelMe's JSON nor GeoJSON; call a COCO file boxes.json")
            return self._drawn(pair, read_labelme(content, path))
        return PairLabels(self._polygons(name, size, grid), None)

    def _grid(self, pair: Pair, files: ExitStack) -> "Raster | None":
        if not driver_of(self.folder / pair.after):
            return None
        from r3net.io.rasters.raster import Raster

        raster = files.enter_context(closing(Raster(self.folder / pair.after)))
        return raster if raster.is_placed else None

    @contextmanager
    def opened(self, pair: Pair) -> Iterator[PairLabels]:
        """Where a pair has a mask and boxes, each is its own."""
        labels = PairLabels(None, pair.boxes)
        if pair.drawing:
            from r3net.tasks.ingest.labels.coco_shapes import coco_sketch

            labels = self._drawn(pair, coco_sketch(pair))
        with ExitStack() as files:
            if pair.mask:
                try:
                    mask, boxes = self._file(pair, pair.mask, self._grid(pair, files), files)
                except R3NetError as error:
                    raise R3NetError(f"{(pair.places or [pair.id])[0]}: {error}") from None
                labels = PairLabels(
                    mask or labels.mask, [*(labels.boxes or []), *boxes] if boxes is not None else labels.boxes
                )
            yield labels

    def faults(self, pair: Pair) -> Iterator[str]:
        """Also adds its mask to the survey."""
        try:
            with self.opened(pair) as labels:
                if isinstance(labels.mask, MaskFile):
                    self.survey.add(labels.mask.path, labels.mask.counts())
        except R3NetError as error:
            yield str(error)
        for box, place in zip([] if pair.drawing else pair.boxes or [], (pair.places or [""])[1:], strict=False):
            try:
                _check_box(box, self.dataset.size(pair), place, self._image(pair))
            except R3NetError as error:
                yield str(error)

    def misplaced(self, pairs: list[Pair]) -> list[str]:
        """Once all are read: the vector files that mark nothing. Part of an area may rightly have no change."""
        uses = Counter(pair.mask for pair in self.dataset.pairs)
        read = Counter(pair.mask for pair in pairs)
        return [
            f"{name}: none of its polygons lies on an image; check its coordinate system"
            for name, is_used in self.used.items()
            if not is_used and read[name] == uses[name]
        ]

    def warnings(self) -> list[str]:
        return [*self.survey.verdict(), *self.notes.values()]
