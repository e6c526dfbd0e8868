"""Finds a dataset's label files, where its list of pairs does not name them."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import Pair
from r3net.io.files.folders import ENDINGS
from r3net.tasks.ingest.labels.boxes import with_boxes
from r3net.tasks.ingest.labels.coco import with_coco
from r3net.tasks.ingest.labels.empty import in_doubt
from r3net.tasks.ingest.labels.names import CVAT_SUBSET, LABEL_FOLDERS, PairFinder, is_from_roboflow

VECTOR_ENDINGS = (".geojson", ".gpkg", ".shp", ".fgb")
DRAWN_ENDINGS = (".txt", ".json", *VECTOR_ENDINGS)
BOX_FILES = ("boxes.csv", "boxes.json")
AREA_FILES = tuple(stem + ending for stem in ("labels", "label") for ending in VECTOR_ENDINGS)
EXPORTED_COCO = (
    "annotations/instances_*.json",
    "instances_*.json",
    "_annotations.coco.json",
    "*/_annotations.coco.json",
)
YOLO_NAMES = ("classes.txt", "obj.names", "classes.names", "data.yaml", "data.yml", "dataset.yaml", "dataset.yml")
SHAPEFILE_PARTS = (".dbf", ".prj", ".shx", ".cpg")


def one_of(folder: Path, names: tuple[str, ...]) -> Path | None:
    files = sorted(path for path in folder.iterdir() if path.name.lower() in names)
    if len(files) > 1:
        raise R3NetError(f"{folder} has both {files[0].name} and {files[1].name}. Keep one.")
    return files[0] if files else None


def listed(folder: Path, within: str = "") -> list[os.DirEntry]:
    """Without hidden files, and what macOS adds to an archive."""
    entries = list(os.scandir(folder / within)) if (folder / within).is_dir() else []
    return sorted((one for one in entries if one.name[0] != "." and one.name != "__MACOSX"), key=lambda one: one.name)


def files_under(folder: Path, within: str, endings: tuple[str, ...], depth: int = 3) -> Iterator[str]:
    """Relative to `folder`."""
    for entry in listed(folder, within):
        path = posixpath.join(within, entry.name)
        if entry.is_dir():
            yield from files_under(folder, path, endings, depth - 1) if depth else []
        elif entry.name.lower().endswith(endings):
            yield path


def _upwards(path: str) -> Iterator[str]:
    """The folders above it, as far as the data folder."""
    while path not in ("", "/"):
        yield (path := posixpath.dirname(path))


def names_file(folder: Path, parent: str) -> str | None:
    """The nearest file of YOLO's class names, for the text files in `parent`."""
    for above in (parent, *_upwards(parent)):
        names = {entry.name.lower(): entry.name for entry in listed(folder, above)}
        if name := next((names[name] for name in YOLO_NAMES if name in names), None):
            return posixpath.join(above, name)
    return None


def fellow_masks(folder: Path, mask: str) -> list[str]:
    """As in MVTec LOCO, an image may have a folder of masks, ground_truth/KIND/IMAGE/, one for each defect."""
    *_, above, _, _, _ = ["", "", "", *mask.split("/")]
    return list(files_under(folder, posixpath.dirname(mask), ENDINGS, 0)) if above.lower() == "ground_truth" else []


def companions(folder: Path, labels: list[str]) -> list[str]:
    """The further files that those are read with."""
    parents = {posixpath.dirname(path) for path in labels if path.lower().endswith(".txt")}
    found = [names_file(folder, parent) for parent in parents]
    found += [fellow for path in labels for fellow in fellow_masks(folder, path)]
    for parent in {posixpath.dirname(path) for path in labels if path.lower().endswith(".shp")}:
        found += files_under(folder, parent, SHAPEFILE_PARTS, depth=0)
    return sorted(set(filter(None, found)))


def _label_folders(folder: Path, parents: set[str]) -> list[str]:
    """Beside a folder of after images or above it, or in a split's folder."""
    places = {above for parent in parents if not posixpath.isabs(parent) for above in _upwards(parent)} | {""}
    places |= {entry.name for entry in listed(folder) if entry.name.lower() in ("train", "val", "valid", "test")}
    inside = (place for place in sorted(places) if not place.startswith(".."))
    return [
        posixpath.join(place, entry.name)
        for place in inside
        for entry in listed(folder, place)
        if entry.name.lower() in LABEL_FOLDERS or CVAT_SUBSET.fullmatch(entry.name)
    ]


def _with_own_files(folder: Path, pairs: list[Pair]) -> list[Pair]:
    """A file for each image. Beside captions, only drawn labels in a folder of labels count."""
    parents, has_captions = {posixpath.dirname(pair.after) for pair in pairs}, any(pair.captions for pair in pairs)
    endings = DRAWN_ENDINGS if has_captions else (*DRAWN_ENDINGS, *ENDINGS)
    paths = [path for place in _label_folders(folder, parents) for path in files_under(folder, place, endings)]
    if not paths and not has_captions:
        paths = [path for parent in sorted(parents) for path in files_under(folder, parent, DRAWN_ENDINGS, depth=0)]
    find, images = PairFinder(pairs), {path for pair in pairs for path in (pair.before, pair.after)}
    own: dict[str, list[str]] = defaultdict(list)
    for path in (path for path in paths if path not in images and posixpath.basename(path).lower() not in YOLO_NAMES):
        if (fellows := fellow_masks(folder, path)) and path != fellows[0]:
            continue
        named = find(f"{posixpath.dirname(path)}.png") if fellows else find(path)
        fitting = [pair for pair in named if not pair.unchanged] or named  # good and bad may share names
        if len(fitting) > 1:
            raise R3NetError(
                f'{folder / path} could be the labels of "{fitting[0].id}" or of "{fitting[1].id}". '
                'Name each pair\'s file in a "mask" column of pairs.csv.'
            )
        for pair in fitting:
            own[pair.id].append(path)
    for first, second, *_ in (files for files in own.values() if len(files) > 1):
        cure = (
            "Export from Roboflow a version with no augmentation or tiling" if is_from_roboflow(first) else "Keep one"
        )
        raise R3NetError(f"{folder}: {first} and {second} are both labels of one image. {cure}.")
    if not own:
        return pairs
    is_yolo = all(files[0].lower().endswith(".txt") for files in own.values())

    def labelled(pair: Pair) -> Pair:
        if pair.id in own:
            pair = pair._replace(mask=(path := own[pair.id][0]), places=[f'the pair "{pair.id}"'])
            return in_doubt(pair) if CVAT_SUBSET.search(path) and not (folder / path).stat().st_size else pair
        if pair.unchanged:
            return pair._replace(boxes=[])
        if is_yolo and not pair.type:
            return pair._replace(boxes=[], note="have no text file of labels, which to YOLO means that nothing changed")
        return pair._replace(note="have no file of labels, so they are unlabelled")

    return list(map(labelled, pairs))


def _exported(folder: Path) -> list[Path]:
    """Under the names that CVAT and Roboflow give."""
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in EXPORTED_COCO)), [])


def with_labels(folder: Path, pairs: list[Pair]) -> list[Pair]:
    if file := one_of(folder, BOX_FILES):
        return with_boxes(file, pairs) if file.suffix.lower() == ".csv" else with_coco([file], folder, pairs)
    if any(pair.mask for pair in pairs):  # an unchanged pair's mask goes without saying
        return [pair._replace(boxes=[]) if pair.unchanged and not pair.mask else pair for pair in pairs]
    if file := one_of(folder, AREA_FILES):
        return [pair._replace(mask=file.name, places=[f'the pair "{pair.id}"']) for pair in pairs]
    labelled = _with_own_files(folder, pairs)
    if not any(pair.mask for pair in labelled):
        from_label_studio = None if any(pair.captions for pair in pairs) else one_of(folder, ("result.json",))
        if files := _exported(folder) or ([from_label_studio] if from_label_studio else []):
            return with_coco(files, folder, pairs)
    return labelled
