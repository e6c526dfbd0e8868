"""The general model's first sentence from a cold start, and how often its exports say what it says."""

import argparse
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import race, spread
from pipeline.commands.pair_lists import from_table
from r3net import Captioner

CAPTION = [sys.executable, "-P", "-c", "import sys; from pipeline.cli import main; sys.exit(main())", "caption"]


def time_starts(pair: list[Path], exports: list[Path], baseline: Path | None, rounds: int) -> None:
    run = partial(subprocess.run, check=True, capture_output=True)
    works = {"default": partial(run, [*CAPTION, *pair])}
    works |= {str(export): partial(run, [*CAPTION, *pair, "--model", export]) for export in exports}
    if baseline:
        works = {"baseline": partial(works["default"], env=os.environ | {"PYTHONPATH": str(baseline)})} | works
    times = 1 / np.array(race(*((1, work) for work in works.values()), rounds=rounds))
    for name, own in zip(works, times, strict=True):
        print(f"{name}: {spread(own, 2)} s, ratio {spread(own / times[0], 2)}", flush=True)


def compare_sentences(table: Path, exports: list[Path]) -> None:
    pairs = [(table.parent / row["before"], table.parent / row["after"]) for _, row, _ in from_table(table).rows]
    theirs = [said.text for said in Captioner.load(device="cpu").caption_pairs(pairs)]
    for export in exports:
        ours = [said.text for said in Captioner.load(export).caption_pairs(pairs)]
        print(f"{export}: the same sentence for {sum(map(str.__eq__, ours, theirs))} of {len(pairs)} pairs", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cold_start", description=__doc__)
    parser.add_argument("exports", type=Path, nargs="*", help="Folders from `r3net export`.")
    parser.add_argument("--pair", type=Path, nargs=2, help="Time the first sentence about these two images.")
    parser.add_argument("--baseline", type=Path, help="A clone of another release, to time beside this one.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--pairs", type=Path, help="Compare the sentences about the pairs in this table.")
    arguments = parser.parse_args()
    if arguments.pair:
        time_starts(arguments.pair, arguments.exports, arguments.baseline, arguments.rounds)
    if arguments.pairs:
        compare_sentences(arguments.pairs, arguments.exports)


if __name__ == "__main__":
    main()
