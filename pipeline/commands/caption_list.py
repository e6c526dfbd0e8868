"""`r3net caption` for many pairs: one JSON line for each row, in order. A bad row costs only itself."""

import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from pipeline.commands.models import load_captioner
from pipeline.commands.pair_lists import SIDES, PairList, Row
from pipeline.terminal.tables import json_line
from r3net.artifacts.errors import R3NetError, listing
from r3net.artifacts.saving import check_outputs, folded, save
from r3net.io.files.folders import images_in
from r3net.io.files.paths import Finder, with_home

if TYPE_CHECKING:
    from pipeline.commands.draft import CaptionDraft
    from r3net import Caption

LONGEST_NAME = 60
GEOTIFF = ".mask.tif"  # a plain .tif would often be the after image's own name


def _file_names(rows: list[Row]) -> Iterator[str]:
    """Names each file after its id, else its after image.

    Each is safe, and differs from the others in any letter case.
    """
    taken: Counter[str] = Counter()
    for row in rows:
        name = re.sub(r"[^\w.-]+", "_", row["id"] or Path(row["after"]).stem).lstrip(".-")[:LONGEST_NAME] or "pair"
        taken[key := folded(name)] += 1
        yield name + f"+{taken[key]}" * (taken[key] > 1)


def before_of(caption: "Caption") -> Path:
    """With normal images, the nearest one."""
    assert caption.origin
    assert caption.origin.images
    assert isinstance(before := caption.origin.images[0], Path)
    return before


def inputs_of(arguments: Namespace, images: Iterable[Path]) -> Iterator[Path]:
    """All that the command reads. An output of an earlier command may be among it."""
    yield from images
    yield from map(with_home, [*(arguments.ignore or ()), *(arguments.only or ())])
    if arguments.normal:
        yield from (with_home(arguments.normal) / path for path in images_in(with_home(arguments.normal)))


def _named_in(pairs: PairList) -> Iterator[Path]:
    find = Finder(pairs.folder)
    for name in (row.get(column) for _, row, _ in pairs.rows for column in (*SIDES, "mask")):
        with suppress(R3NetError, ValueError):  # the reader does not check the column `mask`
            yield from (pairs.folder / find(one) for one in {name, name.replace("\\", "/")}) if name else ()


def _check_folders(pairs: PairList, names: list[str], arguments: Namespace) -> None:
    folders = [folder.resolve() for folder in (arguments.masks, arguments.figures) if folder]
    if len(set(folders)) < len(folders):
        raise R3NetError("--masks and --figures would replace each other's files. Give each its own folder.")
    if arguments.draft and any(folder.is_relative_to(arguments.draft.resolve()) for folder in folders):
        raise R3NetError("--draft needs a folder to itself. Put --masks and --figures elsewhere.")
    places = [(arguments.masks, ".png"), (arguments.masks, GEOTIFF), (arguments.figures, ".png")]
    outputs = (folder / (name + ending) for folder, ending in places if folder for name in names)
    check_outputs(outputs, inputs_of(arguments, _named_in(pairs)))


def _saved(caption: "Caption", name: str, arguments: Namespace) -> dict[str, str]:
    paths = {}
    if arguments.masks:
        paths["mask"] = arguments.masks / f"{name}.png"
        if caption.origin and caption.origin.place:  # a PNG has no georeference
            paths["geotiff"] = arguments.masks / (name + GEOTIFF)
        for path in paths.values():
            caption.save_mask(path)
    if arguments.figures:
        paths["figure"] = arguments.figures / f"{name}.png"
        save(paths["figure"], caption.figure().save)
    return {key: str(path) for key, path in paths.items()}


def _results(
    pairs: PairList, rows: list[Row], arguments: Namespace, draft: "CaptionDraft | None"
) -> Iterator[dict[str, Any]]:
    """Gives the results for rows that each name another pair."""
    _check_folders(pairs, names := list(_file_names(rows)), arguments)
    paths = [(pairs.folder / row["before"] if row["before"] else None, pairs.folder / row["after"]) for row in rows]
    captioner = load_captioner(arguments)
    hidden = sys.stdout.isatty() or None  # there, the lines themselves show the progress
    said = tqdm(captioner.attempt_pairs(paths), "caption", len(rows), unit="pair", delay=2, disable=hidden)
    for row, name, (before, after), caption in zip(rows, names, paths, said, strict=True):
        if isinstance(caption, R3NetError):
            yield {"error": str(caption)}
            continue
        if draft:
            draft.add(name, row, (before or before_of(caption), after), caption)
        nearest = {} if before else {"before": str(before_of(caption))}
        yield nearest | caption.to_dict(arguments.json) | _saved(caption, name, arguments)


def _print_lines(pairs: PairList, arguments: Namespace, draft: "CaptionDraft | None") -> list[str]:
    """Gives the failures."""
    sound = [row for _, row, fault in pairs.rows if not fault]
    uses = Counter((row["before"], row["after"]) for row in sound)
    firsts: dict[tuple[str, str], Row] = {}
    for row in sound:
        firsts.setdefault((row["before"], row["after"]), row)
    fresh, failures, warned = _results(pairs, list(firsts.values()), arguments, draft), [], 0
    pending: dict[tuple[str, str], dict[str, Any]] = {}  # kept until the last row that names the pair
    for number, row, fault in pairs.rows:
        images = (row["before"], row["after"])
        if fault:
            found: dict[str, Any] = {"error": str(fault)}
        else:
            found = pending.pop(images) if images in pending else next(fresh)
            uses[images] -= 1
            if uses[images]:
                pending[images] = found
        if "error" in found:
            failures.append(found["error"] if fault or not number else f"line {number}: {found['error']}")
        warned += bool(found.get("warnings"))
        print(json_line({name: row[name] for name in ("id", *SIDES) if row[name] or name != "id"} | found), flush=True)
    if 0 < warned < len(pairs.rows):  # each warning was shown once, and does not name its pairs
        print(f"WARNING: In {warned:,} of {len(pairs.rows):,} rows, `warnings` has some of these.", file=sys.stderr)
    return failures


def caption_list(pairs: PairList, arguments: Namespace) -> None:
    with ExitStack() as stack:
        draft = None
        if arguments.draft:
            from pipeline.commands.draft import drafting

            draft = stack.enter_context(drafting(arguments.draft))
        failures = _print_lines(pairs, arguments, draft)
    if failures:
        count = f"{len(failures):,} of {len(pairs.rows):,} rows"
        raise R3NetError(f"{pairs.name}: {count} could not be read:{listing(failures, 20)}")
