"""A user's own pairs, listed in `pairs.csv` or `pairs.jsonl`."""

import unicodedata
from pathlib import Path

from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.table import read_rows
from r3net.tasks.ingest.annotations import checked_captions

LAYOUT = "pairs.csv or pairs.jsonl, with the columns before, after and caption, and the images that it names"
FILES = ("pairs.csv", "pairs.jsonl")
SPLIT_NAMES = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}
UNCHANGED_NAMES = ("unchanged", "no change", "no_change", "distractor")


def hashed_split(before: str) -> str:
    """8:1:1 by the before image alone, so added rows move no pair and no scene is in two splits."""
    return (["train"] * 8 + ["val", "test"])[int(digest_value(unicodedata.normalize("NFC", before)), 16) % 10]


def read(folder: Path) -> list[Pair]:
    files = sorted(path for path in folder.iterdir() if path.name.lower() in FILES)
    if not files:
        raise FileNotFoundError(FILES[0])
    if len(files) > 1:
        raise R3NetError(f"{folder} has both {files[0].name} and {files[1].name}. Keep one.")

    first_lines: dict[tuple[str, str], int] = {}
    details: dict[tuple[str, str], dict[str, str]] = {}
    captions: dict[tuple[str, str], list[str]] = {}
    for number, row in read_rows(files[0], required=("before", "after", "caption")):
        place, images = f"{files[0]}, line {number}", (row["before"], row["after"])
        split, change = row["split"].lower(), row["type"].lower()
        split = SPLIT_NAMES.get(split, split)
        if split and split not in SPLITS:
            raise R3NetError(f'{place}: "{row["split"]}" is not a split. {suggestion(split, SPLITS)}')
        first_line, known = first_lines.setdefault(images, number), details.setdefault(images, {})
        for name, value in {
            "split": split,
            "id": row["id"],
            "type": UNCHANGED if change in UNCHANGED_NAMES else change,
        }.items():
            if value and known.setdefault(name, value) != value:
                raise R3NetError(
                    f'{place}: the pair from line {first_line} has the {name} "{known[name]}" and here "{value}". '
                    f"Rows with the same two images are one pair, so give them one {name}."
                )
        captions.setdefault(images, []).extend(checked_captions([row["caption"]], place))

    unsplit = [first_lines[images] for images, known in details.items() if "split" not in known]
    if 0 < len(unsplit) < len(details):
        raise R3NetError(f"{files[0]}, line {unsplit[0]}: no split, though other pairs have one. Fill in all, or none.")
    return [
        Pair(
            known.get("id", " > ".join(images)),
            known.get("split") or hashed_split(images[0]),
            *images,
            captions[images],
            known.get("type"),
        )
        for images, known in details.items()
    ]
