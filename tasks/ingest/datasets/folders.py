"""A `custom` dataset with no list of pairs: `A/ B/ label/` folders, or for `--normal`, `good/` and `bad/`."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from r3net.artifacts.errors import R3NetError, listing
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.artifacts.saving import folded
from r3net.io.files.folders import ENDINGS
from r3net.tasks.ingest.annotations import read_text
from r3net.tasks.ingest.labels.files import files_under, listed
from r3net.tasks.ingest.labels.names import LABEL_FOLDERS, SIDE_FOLDERS, SPLIT_NAMES

GOOD = ("good", "ok", "normal", "pass")


def _subfolders(folder: Path, within: str) -> dict[str, str]:
    return {one.name.lower(): posixpath.join(within, one.name) for one in listed(folder, within) if one.is_dir()}


def _split_of(name: str) -> str:
    return split if (split := SPLIT_NAMES.get(name.lower(), name.lower())) in SPLITS else ""


def _side_folders(folder: Path, within: str = "", split: str = "", depth: int = 2) -> Iterator[tuple[str, str, str]]:
    """A split, and its before and after folders. An archive wraps them in a folder or two."""
    inner = _subfolders(folder, within)
    if sides := next((sides for sides in SIDE_FOLDERS if set(sides) <= inner.keys()), None):
        yield split, inner[sides[0]], inner[sides[1]]
    elif not split and any(map(_split_of, inner)):
        for name in filter(_split_of, inner):
            yield from _side_folders(folder, inner[name], _split_of(name), 0)
    elif depth and len(inner) == 1:
        yield from _side_folders(folder, next(iter(inner.values())), split, depth - 1)


def _by_stem(folder: Path, within: str) -> dict[str, str]:
    found: dict[str, list[str]] = defaultdict(list)
    for path in files_under(folder, within, ENDINGS):
        found[folded(posixpath.splitext(posixpath.relpath(path, within))[0])].append(path)
    for first, second, *_ in (paths for paths in found.values() if len(paths) > 1):
        raise R3NetError(f"{folder}: {first} and {second} have one name. Keep one, or list the pairs in pairs.csv.")
    return {stem: paths[0] for stem, paths in found.items()}


def _listed_splits(folder: Path, beside: str) -> dict[str, str]:
    """Reads the splits from list/train.txt and its like, with an image's name on each line."""
    splits: dict[str, str] = {}
    for path in files_under(folder, lists, (".txt",), 0) if (lists := _subfolders(folder, beside).get("list")) else []:
        for name in (
            map(str.strip, read_text(folder / path).splitlines()) if (split := _split_of(Path(path).stem)) else []
        ):
            stem = folded(posixpath.splitext(name)[0] if name.lower().endswith(ENDINGS) else name)
            if name and splits.setdefault(stem, split) != split:
                raise R3NetError(f"{folder / path}: {name} is listed for {splits[stem]} too. Keep it in one list.")
    return splits


def _with_ids(pairs: list[Pair]) -> list[Pair]:
    """An image's name, unless two splits have the same."""
    is_shared = max(Counter(pair.id for pair in pairs).values(), default=0) > 1
    return [pair._replace(id=f"{pair.split}/{pair.id}") for pair in pairs] if is_shared else pairs


def side_by_side(folder: Path) -> list[Pair]:
    pairs = []
    for split, *sides in _side_folders(folder):
        old, new = (_by_stem(folder, side) for side in sides)
        if lone := [(old | new)[stem] for stem in sorted(old.keys() ^ new.keys())]:
            raise R3NetError(
                f"{folder}: these have no image of the same name in the other of {sides[0]} and {sides[1]}. "
                f"Add or remove them, or list the pairs in pairs.csv:{listing(lone)}"
            )
        splits = _listed_splits(folder, posixpath.dirname(sides[0]))
        if splits and (unlisted := [new[stem] for stem in new if stem not in splits]) and not split:
            raise R3NetError(
                f"{folder}: these are in no file of list/. Add them to one, or remove them:{listing(unlisted)}"
            )
        for stem, after in new.items():
            name = posixpath.splitext(posixpath.relpath(after, sides[1]))[0]
            inner_split = _split_of(stem.partition("/")[0]) if "/" in stem else ""
            pairs.append(Pair(name, split or splits.get(stem, inner_split), old[stem], after, []))
    return _with_ids(pairs)


def good_and_bad(folder: Path) -> list[Pair]:
    """A folder of good parts, and one for each kind of defect.

    As in MVTec AD and LOCO, those may lie in test/. As in VisA, they may lie in Data/Images/, beside Data/Masks/.
    """
    top = _subfolders(folder, "")
    visa = _subfolders(folder, top["data"]).get("images") if "data" in top else None
    kinds = _subfolders(folder, top.get("test") or visa or "")
    return [
        Pair(f"{kind}/{posixpath.relpath(path, within)}", "test", path, path, [], UNCHANGED if kind in GOOD else kind)
        for kind, within in kinds.items()
        if kind not in LABEL_FOLDERS and not kinds.keys().isdisjoint(GOOD)
        for path in files_under(folder, within, ENDINGS)
    ]
