"""`r3net caption` for many pairs: one JSON line for each row, in order. A bad row costs only itself."""

import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipeline.commands.caption import UNFAMILIAR, load_captioner, results, save, write_mask
from pipeline.commands.draft import Draft, drafting
from pipeline.commands.pair_lists import SIDES, PairList, Row
from pipeline.tables import json_line
from r3net.artifacts.errors import R3NetError, listing

LONGEST_NAME = 60


def _file_names(rows: list[Row]) -> Iterator[str]:
    """From the id, else the after image. Each is safe, and differs from the others also where case does not count."""
    taken: Counter[str] = Counter()
    for row in rows:
        name = re.sub(r"[^\w.-]+", "_", row["id"] or Path(row["after"]).stem).lstrip(".-")[:LONGEST_NAME] or "pair"
        taken[name.casefold()] += 1
        yield f"{name}{f'+{taken[name.casefold()]}' * (taken[name.casefold()] > 1)}.png"


def _check_folders(pairs: PairList, names: list[str], arguments: Namespace) -> None:
    folders = [folder.resolve() for folder in (arguments.masks, arguments.figures) if folder]
    if len(set(folders)) < len(folders):
        raise R3NetError("--masks and --figures would replace each other's files. Give each its own folder.")
    if arguments.draft and any(folder.is_relative_to(arguments.draft.resolve()) for folder in folders):
        raise R3NetError("--draft needs a folder to itself. Put --masks and --figures elsewhere.")
    named = (row.get(name) for _, row, _ in pairs.rows if folders for name in (*SIDES, "mask"))
    inputs = {os.path.realpath(pairs.folder / path.replace("\0", "")) for path in named if path}
    for path in (folder / name for folder in folders for name in names if os.path.realpath(folder / name) in inputs):
        raise R3NetError(f"{path} is named in the list, and would be replaced. Choose another folder.")


def _results(pairs: PairList, rows: list[Row], arguments: Namespace, draft: Draft | None) -> Iterator[dict[str, Any]]:
    """For rows that each name another pair."""
    _check_folders(pairs, names := list(_file_names(rows)), arguments)
    paths = [(pairs.folder / row["before"], pairs.folder / row["after"]) for row in rows]
    captioner = load_captioner(arguments)
    hidden = sys.stdout.isatty() or None  # there, the lines themselves show the progress
    said = tqdm(captioner.attempt_pairs(paths), "caption", len(rows), unit="pair", delay=2, disable=hidden)
    for row, name, images, caption in zip(rows, names, paths, said, strict=True):
        if isinstance(caption, R3NetError):
            yield {"error": str(caption)}
            continue
        line = results(caption, arguments.json)
        if arguments.masks:
            save(partial(write_mask, caption=caption), arguments.masks / name)
            line["mask"] = str(arguments.masks / name)
        if arguments.figures:
            save(caption.figure(*images, captioner.scenes.bands).save, arguments.figures / name)
            line["figure"] = str(arguments.figures / name)
        if draft:
            draft.add(name.removesuffix(".png"), row, images, caption)
        yield line


def _print_lines(pairs: PairList, arguments: Namespace, draft: Draft | None) -> list[str]:
    """Gives the failures."""
    sound = [row for _, row, fault in pairs.rows if not fault]
    uses = Counter((row["before"], row["after"]) for row in sound)
    firsts: dict[tuple[str, str], Row] = {}
    for row in sound:
        firsts.setdefault((row["before"], row["after"]), row)
    fresh, failures, unfamiliar = _results(pairs, list(firsts.values()), arguments, draft), [], 0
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
        unfamiliar += bool(found.get("unfamiliar"))
        print(json_line({name: row[name] for name in ("id", *SIDES) if row[name] or name != "id"} | found), flush=True)
    if unfamiliar:
        print(f"WARNING: In {unfamiliar:,} of {len(pairs.rows):,} rows, the images are {UNFAMILIAR}", file=sys.stderr)
    return failures


def caption_list(pairs: PairList, arguments: Namespace) -> None:
    with drafting(arguments.draft) if arguments.draft else nullcontext() as draft:
        failures = _print_lines(pairs, arguments, draft)
    if failures:
        count = f"{len(failures):,} of {len(pairs.rows):,} rows"
        raise R3NetError(f"{pairs.name}: {count} could not be read:{listing(failures, 20)}")
