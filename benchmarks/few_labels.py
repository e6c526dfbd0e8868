"""Writes a copy of a custom dataset with fewer labelled pairs, and all of its test pairs."""

import argparse
import csv
import random
from pathlib import Path

from r3net.tasks.ingest.datasets import custom


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.few_labels", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("pairs", type=int, help="Training pairs, drawn at random. Validation gets a quarter as many.")
    parser.add_argument("--no-captions", action="store_true")
    arguments = parser.parse_args()
    every, folder = custom.read(arguments.data), arguments.data.absolute()
    random.Random(0).shuffle(every)
    counts = {"train": arguments.pairs, "val": -(-arguments.pairs // 4), "test": None}
    pairs = [pair for split, count in counts.items() for pair in [one for one in every if one.split == split][:count]]
    arguments.out.mkdir(parents=True)
    with (arguments.out / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.writer(file)
        table.writerow(["id", "split", "type", "group", "before", "after", "mask", "caption"])
        for pair in pairs:
            paths = [path and folder / path for path in (pair.before, pair.after, pair.mask)]
            captions = pair.captions if pair.captions and not arguments.no_captions else [""]
            table.writerows([pair.id, pair.split, pair.type, pair.group, *paths, caption] for caption in captions)
    if boxes := [(pair.id, *box) for pair in pairs for box in pair.boxes or []]:
        with (arguments.out / "boxes.csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", "left", "top", "right", "bottom", "label"), *boxes])


if __name__ == "__main__":
    main()
