"""Reads COCO files, as CVAT, Label Studio and Roboflow export them."""

import cmath
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.annotations import expect, numbers
from r3net.tasks.ingest.labels.boxes import ListedBox, number_in, with_listed
from r3net.tasks.ingest.labels.empty import in_doubt
from r3net.tasks.ingest.labels.names import UPLOAD_PREFIX, PairFinder, is_from_roboflow

TWINS = 0.5  # the IoU of a box with the outline that it was made beside
Sizes = dict[str, tuple[float, float] | None]


def _run_lengths(rle: dict[str, Any], place: str) -> dict[str, Any]:
    """Checked here, since pycocotools trusts them with its memory."""
    from r3net.io.pictures.sources import MAX_PIXELS  # most plans do without Pillow

    height, width = map(int, numbers(rle.get("size"), f'{place}, "size"', 2))
    if isinstance(counts := rle.get("counts"), str):
        is_sound = bool(re.fullmatch("(?:[P-o]{0,6}[0-O])+", counts))
    else:
        counts = list(map(int, numbers(counts, f'{place}, "counts"')))
        is_sound = min(counts, default=-1) >= 0 and sum(counts) == height * width
    if not is_sound or min(height, width) < 1 or height * width > MAX_PIXELS:
        raise R3NetError(f'{place}: the runs in "counts" do not fit its "size". Export the file again.')
    return {"size": [height, width], "counts": counts}


def _outline(segmentation: Any, place: str) -> list[Any] | None:
    """Its parts: flat lists of corners, or run lengths."""
    if not segmentation:
        return None
    if isinstance(segmentation, dict):
        return [_run_lengths(segmentation, place)]
    rings = expect(segmentation, list, place)
    rings = [numbers(ring, place) for ring in (rings if isinstance(rings[0], list) else [rings])]
    if any(len(ring) % 2 for ring in rings):
        raise R3NetError(f"{place}: an outline has an x with no y. Mend it.")
    return [ring for ring in rings if len(ring) >= 6] or None


def _turned(left: float, top: float, width: float, height: float, degrees: float) -> list[float]:
    """CVAT gives a box as it was before it was turned, clockwise, about its centre."""
    centre, turn = complex(left + width / 2, top + height / 2), cmath.rect(1, math.radians(degrees))
    corners = (centre + complex(x * width, y * height) / 2 * turn for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1)))
    return [round(value, 6) for corner in corners for value in (corner.real, corner.imag)]


def _hull(rings: list[list[float]]) -> tuple[float, float, float, float]:
    xs, ys = ([value for ring in rings for value in ring[axis::2]] for axis in (0, 1))
    return min(xs), min(ys), max(xs), max(ys)


def _shape(annotation: dict[str, Any], place: str) -> tuple[tuple[float, float, float, float], list[Any] | None]:
    outline = _outline(annotation.get("segmentation"), f'{place}, "segmentation"')
    if not annotation.get("bbox") and outline and isinstance(outline[0], list):
        return _hull(outline), outline
    if len(values := expect(annotation.get("bbox"), list, f'{place}, "bbox"')) != 4:
        raise R3NetError(f'{place}: "bbox" should be left, top, width and height. Mend it.')
    left, top, width, height = (number_in(str(value), "bbox", place) for value in values)
    attributes = annotation.get("attributes")
    rotation = attributes.get("rotation") if isinstance(attributes, dict) else None
    if rotation and not outline and min(width, height) > 0:
        outline = [_turned(left, top, width, height, *numbers([rotation], f'{place}, "rotation"'))]
        return _hull(outline), outline
    return (left, top, left + width, top + height), outline


def _pairs_of(image: dict[str, Any], within: str, find: PairFinder, ids: dict[str, Pair]) -> list[Pair]:
    path, named = str(image.get("file_name") or ""), ids.get(str(image.get("id")))
    fitting = path and (find(posixpath.join(within, path)) if is_from_roboflow(path) else find(path)) or []
    return [named] if named and len(fitting) != 1 and (not path or named in fitting) else fitting


def _iou(one: Sequence[Any], other: Sequence[Any]) -> float:
    shared = math.prod(max(0, min(one[axis + 2], other[axis + 2]) - max(one[axis], other[axis])) for axis in (0, 1))
    return float(shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (one, other)) - shared or 1))


def _without_twins(listed: list[ListedBox]) -> list[ListedBox]:
    """Label Studio makes a box and an outline of each imported annotation, and exports both. The outline counts."""
    outlined = defaultdict(list)
    for one in (one for one in listed if one.outline):
        outlined[one.pair, one.box[4]].append(one)

    def is_twin(one: ListedBox) -> bool:
        others = outlined[one.pair, one.box[4]]
        twin = max(others, key=lambda other: _iou(one.box, other.box), default=None)
        if not twin or _iou(one.box, twin.box) < TWINS:
            return False
        others.remove(twin)
        return True

    return [one for one in listed if one.outline or not is_twin(one)]


def _lists_unopened(file: Path) -> bool:
    """Whether CVAT or Label Studio wrote it. They can list every image of a task, though nobody looked at it."""
    content = read_json(file)
    names = (posixpath.basename(str(image.get("file_name"))) for image in content["images"])
    is_cvat = any("occluded" in str(one.get("attributes")) for one in content["annotations"])
    is_named = file.name.lower() == "result.json" or "Label Studio" in str(content.get("info"))
    return is_cvat or is_named or any(map(UPLOAD_PREFIX.match, names))


def _read(file: Path, within: str, pairs: list[Pair], sizes: Sizes) -> Iterator[ListedBox]:
    """Adds the pairs that the file has seen to `sizes`."""
    content = expect(read_json(file), dict, str(file))
    images, categories, annotations = (
        [expect(item, dict, f'{file}, "{key}"') for item in expect(content.get(key, default), list, f'{file}, "{key}"')]
        for key, default in (("images", None), ("categories", []), ("annotations", None))
    )
    find, ids = PairFinder(pairs), {pair.id: pair for pair in pairs}
    used = {str(annotation.get("image_id")) for annotation in annotations}
    by_id = {str(image.get("id")): image for image in images}
    if len(by_id) < len(images):
        raise R3NetError(f'{file}: two of its "images" have one id, as when files are joined. Give each its own.')
    fitting = {key: _pairs_of(image, within, find, ids) for key, image in by_id.items()}
    for key in sorted(by_id, key=lambda key: key in used):  # where an image is listed twice, its labels' size counts
        image, path = by_id[key], str(by_id[key].get("file_name") or "")
        for pair in fitting[key] if len({pair.after for pair in fitting[key]}) == 1 else []:
            if pair.id in sizes and is_from_roboflow(path):
                raise R3NetError(
                    f"{file}: {path} is one of several copies of {pair.after}, and their labels may be flipped or "
                    "cropped. Export from Roboflow a version with no augmentation or tiling, of the after images alone."
                )
            sides = [image.get("width"), image.get("height")]
            width, height = numbers([side or 0 for side in sides], f'{file}, image {key}, "width" and "height"')
            sizes[pair.id] = (width, height) if min(width, height) > 0 else None
    labels = {str(category.get("id")): str(category.get("name") or "") for category in categories}
    for number, annotation in enumerate(annotations, 1):
        place, key = f"{file}, annotation {number}", str(annotation.get("image_id"))
        found = fitting.get(key, [ids[key]] if key in ids else [])
        if len(found) != 1:
            raise R3NetError(
                f'{place}: its image "{by_id.get(key, {}).get("file_name") or key}" is the after image of {len(found)} '
                "pairs. Give its path as the list of pairs does, or the pair's id as the image's."
            )
        if (category := str(annotation.get("category_id"))) not in labels and labels:
            raise R3NetError(f'{place}: no category has the id {category}. Add it to "categories".')
        sizes.setdefault(found[0].id, None)
        edges, outline = _shape(annotation, place)
        yield ListedBox(found[0].id, (*edges, labels.get(category)), place, outline)


def with_coco(files: list[Path], folder: Path, pairs: list[Pair]) -> list[Pair]:
    """A pair that no file lists is unlabelled: labelling tools leave out what was skipped."""
    sizes: Sizes = {}
    listed = [box for file in files for box in _read(file, file.parent.relative_to(folder).as_posix(), pairs, sizes)]
    note = f'are not among the "images" of {files[0].name}, so they are unlabelled'
    pairs = [
        pair if pair.has_regions else pair._replace(boxes=[]) if pair.unchanged else pair._replace(note=note)
        for pair in with_listed(pairs, _without_twins(listed), sizes)
    ]
    is_doubtful = any(map(_lists_unopened, files))
    return [in_doubt(pair) if is_doubtful and pair.boxes == [] else pair for pair in pairs]
