"""The pairs that `r3net caption` goes through: a table's rows, two folders' files, or images to inspect."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from r3net.artifacts.errors import R3NetError, listing, tamed
from r3net.artifacts.saving import folded
from r3net.io.files.folders import images_in
from r3net.io.files.paths import with_home
from r3net.io.files.products import products_in
from r3net.io.files.tables import read_rows_or_errors

SIDES = ("before", "after")
Row = dict[str, str]


class PairList(NamedTuple):
    name: str  # for messages
    folder: Path  # to which its paths are relative
    rows: list[tuple[int | None, Row, R3NetError | None]]  # each with its line in a table, and its fault
    unpaired: Sequence[str] = ()  # the files of two folders that have no partner


def from_table(file: Path, has_before: bool = True) -> PairList:
    if not os.path.isfile(file):
        raise R3NetError(f"{file} is not a file. Check --pairs.")
    sides = SIDES if has_before else SIDES[1:]
    if not (rows := list(read_rows_or_errors(file, sides, sides, ("id",), unchecked=("mask", "group", "split")))):
        raise R3NetError(f"{file} lists no pair. Add a row under its header.")
    return PairList(str(file), file.parent, [(line, {"before": ""} | row, fault) for line, row, fault in rows])


def from_images(names: Sequence[str]) -> PairList:
    """Images to inspect, and folders of them. They have no before image."""
    rows = []
    for path in map(with_home, names):
        if not os.path.isdir(path):
            rows.append({"id": path.stem, "before": "", "after": str(path)})
        elif found := images_in(path):
            rows += [{"id": one.with_suffix("").as_posix(), "before": "", "after": str(path / one)} for one in found]
        else:
            raise R3NetError(f"{path} has no images. Check the path.")
    return PairList(names[0] + " and the rest" * (len(names) > 1), Path(), [(None, row, None) for row in rows])


def _partners(sides: list[list[Path]]) -> dict[Path, Path]:
    """After → before: by the whole name, else in any letter case, else with any ending, where only one file fits."""
    keys: list[Callable[[Path], str]] = [
        str,
        lambda path: folded(str(path)),
        lambda path: folded(str(path.with_suffix(""))),
    ]
    partners: dict[Path, Path] = {}
    for key in keys:
        alike: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
        for side, (paths, taken) in enumerate(zip(sides, (set(partners.values()), partners), strict=True)):
            for path in (path for path in paths if path not in taken):
                alike[key(path)][side].append(path)
        partners |= {new[0]: old[0] for old, new in alike.values() if len(old) == len(new) == 1}
    return partners


def from_folders(before: Path, after: Path) -> PairList:
    for folder in (folder for folder in (before, after) if not os.path.isdir(folder)):
        raise R3NetError(f"{folder} is not a folder, though the other is. Name two images, or two folders.")
    for folder in (folder for folder in (before, after) if products_in(folder)):
        from r3net.io.rasters.stack import stacks_in  # ordinary pictures do without GDAL

        if stacks_in(folder):
            raise R3NetError(f"{folder} holds satellite products. Name one at each date, or use the goal Predict.")
    sides = [
        [path for path in images_in(one) if not (inner and path.is_relative_to(inner))]
        for one, inner in ((before, _within(after, before)), (after, _within(before, after)))
    ]
    partners = _partners(sides)
    taken = set(partners.values()), partners
    lone = [
        str(one / path)
        for one, paths, used in zip((before, after), sides, taken, strict=True)
        for path in paths
        if path not in used
    ]
    if not partners:
        raise R3NetError(f"No image in {before} has a namesake in {after}. Rename them, or use --pairs.{listing(lone)}")
    if lone:
        print(tamed(f"WARNING: Left out, with no partner of the same name:{listing(lone, None)}"), file=sys.stderr)
    rows = [
        {"id": new.with_suffix("").as_posix(), "before": str(before / partners[new]), "after": str(after / new)}
        for new in sides[1]
        if new in partners
    ]
    return PairList(f"{before} and {after}", Path(), [(None, row, None) for row in rows], lone)


def _within(inner: Path, outer: Path) -> Path | None:
    return inner.resolve().relative_to(outer.resolve()) if outer.resolve() in inner.resolve().parents else None
