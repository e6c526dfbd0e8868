"""Finds the pair that a label is for, though a tool has moved or renamed its image."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from urllib.parse import unquote

from r3net.artifacts.pairs import Pair
from r3net.artifacts.saving import folded

SPLIT_NAMES = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}
SIDE_FOLDERS = (
    ("a", "b"),
    ("before", "after"),
    ("t1", "t2"),
    ("time1", "time2"),
    ("im1", "im2"),
    ("image1", "image2"),
    ("pre", "post"),
)
LABEL_FOLDERS = ("label", "labels", "mask", "masks", "gt", "out", "ground_truth", "annotations")
CVAT_SUBSET = re.compile("obj_.+_data", re.IGNORECASE)  # a folder of YOLO's text files
ROLES = {*LABEL_FOLDERS, *(after for _, after in SIDE_FOLDERS), "images", ".", ".."}
UPLOAD_PREFIX = re.compile("^[0-9a-f]{8}(?:-|__)")  # Label Studio puts one before the name of each image
ROBOFLOW_SUFFIX = re.compile(r"(?:_(?:jpe?g|png|bmp|tiff?|webp|heic|avif))*\.rf\.[0-9a-z]+$")
MASK_SUFFIX = re.compile("-(?:mask|label|gt)$")


def _loose(name: str) -> str:
    """Tools put a dash or an underscore for a space, a dot or a bracket."""
    return re.sub(r"[\W_]+", "-", name).strip("-")


def _without_roles(folder: str) -> str:
    """The same for train/B and train/label."""
    parts = (part for part in folder.split("/") if part and part not in ROLES and not CVAT_SUBSET.fullmatch(part))
    return "/".join(SPLIT_NAMES.get(part, part) for part in parts)


def is_from_roboflow(path: str) -> bool:
    return bool(ROBOFLOW_SUFFIX.search(folded(posixpath.splitext(path)[0])))


class PairFinder:
    def __init__(self, pairs: list[Pair]) -> None:
        self.index: dict[tuple[str, ...], list[Pair]] = defaultdict(list)
        for pair in pairs:
            folder, name = posixpath.split(path := folded(pair.after))
            stem = posixpath.splitext(name)[0]
            keys = [("path", path), ("beside", folder, stem), ("name", name), ("id", folded(pair.id))]
            for spelling in {stem, _loose(stem)}:
                keys += [("near", _without_roles(folder), spelling), ("stem", spelling)]
                keys.append(("in", posixpath.basename(folder), spelling))
            for key in keys:
                self.index[key].append(pair)

    @staticmethod
    def _keys(path: str) -> Iterator[tuple[str, ...]]:
        """The surest first."""
        parts = path.split("/")
        folder, stem = "/".join(parts[:-1]), posixpath.splitext(parts[-1])[0]
        yield from (("path", "/".join(parts[start:])) for start in range(max(1, len(parts) - 1)))
        yield "beside", folder, stem
        yield "near", _without_roles(folder), stem
        yield "in", posixpath.basename(folder), stem
        yield "name", parts[-1]
        original = ROBOFLOW_SUFFIX.sub("", stem)
        bare = UPLOAD_PREFIX.sub("", original)
        inner = posixpath.splitext(bare)[0]  # of photo.jpg.json
        for spelling in (original, bare, _loose(original), _loose(bare), MASK_SUFFIX.sub("", _loose(bare)), inner):
            yield "near", _without_roles(folder), spelling
            yield "in", posixpath.basename(folder), spelling
            yield "stem", spelling
        yield "id", stem

    def __call__(self, path: str) -> list[Pair]:
        """All that fit equally well."""
        paths = (posixpath.normpath(folded(text).replace("\\", "/")) for text in (path, unquote(path).split("?d=")[-1]))
        return next((self.index[key] for one in paths for key in self._keys(one) if key in self.index), [])
