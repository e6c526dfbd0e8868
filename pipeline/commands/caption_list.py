"""`r3net caption --pairs`: one JSON line for each row, in order. A bad row costs only itself."""

import json
import os
import re
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pipeline.commands.caption import UNFAMILIAR, load_captioner, results, save, write_mask
from pipeline.tables import printable
from r3net.artifacts.errors import R3NetError, listing
from r3net.prefetch import batched, prefetched
from r3net.table import read_rows_or_errors

SIDES = ("before", "after")
BATCH, LONGEST_NAME = 8, 60

Row = dict[str, str]


def _file_names(rows: list[Row]) -> Iterator[str]:
    """From the id, else the after image. Each is safe, and differs from the others also where case does not count."""
    taken: Counter[str] = Counter()
    for row in rows:
        name = re.sub(r"[^\w.-]+", "_", row["id"] or Path(row["after"]).stem).lstrip(".-")[:LONGEST_NAME] or "pair"
        taken[name.casefold()] += 1
        yield f"{name}{f'+{taken[name.casefold()]}' * (taken[name.casefold()] > 1)}.png"


def _results(rows: list[Row], arguments: Namespace, inputs: set[Path]) -> Iterator[dict[str, Any]]:
    """For rows that each name another pair."""
    names = list(_file_names(rows))
    for folder in filter(None, (arguments.masks, arguments.figures)):
        if clash := next((name for name in names if (folder / name).resolve() in inputs), None):
            raise R3NetError(f"{folder / clash} is named in the list, and would be replaced. Choose another folder.")
    captioner = load_captioner(arguments)
    from r3net.predictor import Prepared  # with torch, after the quick checks

    def paths(row: Row) -> tuple[Path, Path]:
        return arguments.pairs.parent / row["before"], arguments.pairs.parent / row["after"]

    def prepare(row: Row) -> Any:
        try:
            return captioner.prepare(*paths(row))
        except R3NetError as error:
            return error

    hidden = sys.stdout.isatty() or None  # there, the lines themselves show the progress
    loaded = tqdm(prefetched(prepare, rows, BATCH, 1), "caption", len(rows), unit="pair", delay=2, disable=hidden)
    for batch in batched(zip(rows, names, loaded, strict=True), BATCH):
        small = captioner.caption_prepared([pair for *_, pair in batch if isinstance(pair, Prepared)])
        for row, name, pair in batch:
            try:  # a large scene's damage shows only once that part is read
                if isinstance(pair, R3NetError):
                    raise pair
                caption = next(small if isinstance(pair, Prepared) else captioner.caption_prepared([pair]))
            except R3NetError as error:
                yield {"error": str(error)}
                continue
            line = results(caption, arguments.json)
            if arguments.masks:
                save(partial(write_mask, caption=caption), arguments.masks / name)
                line["mask"] = str(arguments.masks / name)
            if arguments.figures:
                save(caption.figure(*paths(row), captioner.scenes.bands).save, arguments.figures / name)
                line["figure"] = str(arguments.figures / name)
            yield line


def caption_list(arguments: Namespace) -> None:
    file = arguments.pairs
    if not file.is_file():
        raise R3NetError(f"{file} is not a file. Check --pairs.")
    if arguments.masks and arguments.figures and arguments.masks.resolve() == arguments.figures.resolve():
        raise R3NetError("--masks and --figures would replace each other's files. Give each its own folder.")
    if not (rows := list(read_rows_or_errors(file, SIDES, SIDES, ("id",), unchecked=("mask",)))):
        raise R3NetError(f"{file} lists no pair. Add a row under its header.")
    sound = [row for _, row, fault in rows if not fault]
    uses = Counter((row["before"], row["after"]) for row in sound)
    firsts: dict[tuple[str, str], Row] = {}
    for row in sound:
        firsts.setdefault((row["before"], row["after"]), row)
    writes = arguments.masks or arguments.figures
    inputs = {
        Path(os.path.realpath(file.parent / row[name].replace("\0", "")))
        for row in sound
        if writes
        for name in (*SIDES, "mask")
        if row[name]
    }

    fresh, failures, unfamiliar = _results(list(firsts.values()), arguments, inputs), [], 0
    pending: dict[tuple[str, str], dict[str, Any]] = {}  # kept until the last row that names the pair
    for number, row, fault in rows:
        images = (row["before"], row["after"])
        if fault:
            found: dict[str, Any] = {"error": str(fault)}
        else:
            found = pending.pop(images) if images in pending else next(fresh)
            uses[images] -= 1
            if uses[images]:
                pending[images] = found
        if "error" in found:
            failures.append(printable(found["error"] if fault else f"line {number}: {found['error']}"))
        unfamiliar += bool(found.get("unfamiliar"))
        named = {name: row[name] for name in ("id", *SIDES) if row[name] or name != "id"}
        print(json.dumps(named | found, ensure_ascii=False), flush=True)
    if unfamiliar:
        print(f"WARNING: In {unfamiliar:,} of {len(rows):,} rows, the images are {UNFAMILIAR}", file=sys.stderr)
    if failures:
        raise R3NetError(f"{file}: {len(failures):,} of {len(rows):,} rows could not be read:{listing(failures, 20)}")
