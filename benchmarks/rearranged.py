"""Writes a custom dataset anew, to test what a model carries over. The images stay where they are."""

import argparse
import csv
import shutil
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from r3net.io.pictures.masks import load_mask

Row = dict[str, str]


def swapped(row: Row) -> Row:
    return row | {"before": row["after"], "after": row["before"]}


def two_classes(rows: list[Row], out: Path) -> Iterator[Row]:
    """Class 1 as it is, and class 2 swapped. Training pairs take turns, and the others come both ways."""
    (out / "mask").mkdir()
    for number, row in enumerate({row["id"]: row for row in rows}.values()):
        for value in (1 + number % 2,) if row["split"] == "train" else (1, 2):
            name = f"{row['id']}_{value}"
            Image.fromarray(load_mask(row["mask"]) * np.uint8(value)).save(out / "mask" / f"{name}.png")
            yield (row if value == 1 else swapped(row)) | {
                "id": name,
                "mask": f"mask/{name}.png",
                "caption": "",
                "type": "",
            }


def held_out(rows: list[Row], series: tuple[str, ...]) -> Iterator[Row]:
    """The pairs whose ids start so become the test split. The former test pairs join validation."""
    for row in rows:
        yield row | {"split": "test" if row["id"].startswith(series) else row["split"].replace("test", "val")}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.rearranged", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    ways = parser.add_mutually_exclusive_group(required=True)
    ways.add_argument("--swapped", action="store_true", help="Swap the dates, and drop the captions.")
    ways.add_argument("--two-classes", action="store_true", help=two_classes.__doc__)
    ways.add_argument("--hold-out", nargs="+", metavar="START", help=held_out.__doc__)
    arguments = parser.parse_args()
    with (arguments.data / "pairs.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        row |= {
            name: str(arguments.data.absolute() / row[name]) for name in ("before", "after", "mask") if row.get(name)
        }
    arguments.out.mkdir(parents=True)
    if arguments.swapped:
        rows = list({row["id"]: swapped(row) | {"caption": ""} for row in rows}.values())
    else:
        rows = list(
            two_classes(rows, arguments.out) if arguments.two_classes else held_out(rows, tuple(arguments.hold_out))
        )
    with (arguments.out / "pairs.csv").open("w", newline="", encoding="utf-8") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    if (arguments.data / "boxes.csv").exists():
        shutil.copy(arguments.data / "boxes.csv", arguments.out)


if __name__ == "__main__":
    main()
