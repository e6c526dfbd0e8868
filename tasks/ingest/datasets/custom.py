"""A user's own pairs, in `pairs.csv`, `pairs.jsonl` or folders, with captions, masks, shapes or any mix."""

from pathlib import Path

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.io.files.tables import COLUMNS, read_rows
from r3net.tasks.ingest.annotations import checked_captions
from r3net.tasks.ingest.datasets.folders import GOOD, good_and_bad, side_by_side
from r3net.tasks.ingest.labels.classes import UNCHANGED_NAMES
from r3net.tasks.ingest.labels.empty import settled
from r3net.tasks.ingest.labels.files import one_of, with_labels
from r3net.tasks.ingest.labels.names import SPLIT_NAMES
from r3net.tasks.ingest.splits import with_all_splits, with_splits

LAYOUT = """pairs.csv or pairs.jsonl, with the columns before, after, and caption or mask, and the images that it names
or the folders A, B and label, which may lie in train, val and test
boxes.csv, boxes.json or labels.geojson, if there are boxes or polygons"""
FILES = ("pairs.csv", "pairs.jsonl")
SIDES = ("before", "after")
NO_LABELS = "has neither captions, masks nor boxes to learn from."


def _read_pairs(file: Path, needs_before: bool) -> list[tuple[int, Pair]]:
    """Each with its first line."""
    first_lines: dict[tuple[str, str], int] = {}
    details: dict[tuple[str, str], dict[str, str]] = {}
    captions: dict[tuple[str, str], list[str]] = {}
    required = SIDES if needs_before else SIDES[1:]
    for number, row in read_rows(file, required, required, COLUMNS[not needs_before :]):
        place, images = f"{file}, line {number}", (row[required[0]], row["after"])
        split, change = row["split"].lower(), row["type"].lower()
        split = SPLIT_NAMES.get(split, split)
        if split and split not in SPLITS:
            raise R3NetError(f'{place}: "{row["split"]}" is not a split. {suggestion(split, SPLITS)}')
        first_line, known = first_lines.setdefault(images, number), details.setdefault(images, {})
        values = {name: row[name] for name in ("id", "mask", "group")}
        is_unchanged = UNCHANGED_NAMES.fullmatch(change) or (change in GOOD and not needs_before)
        for name, value in (values | {"split": split, "type": UNCHANGED if is_unchanged else change}).items():
            if value and known.setdefault(name, value) != value:
                raise R3NetError(
                    f'{place}: the pair from line {first_line} has the {name} "{known[name]}" and here "{value}". '
                    f"Rows with the same two images are one pair, so give them one {name}."
                )
        if row["mask"]:
            known.setdefault("place", place)
        texts = [text for name, text in row.items() if name.startswith("caption") and text]
        captions.setdefault(images, []).extend(checked_captions(texts, place))

    def pair(images: tuple[str, str], known: dict[str, str]) -> Pair:
        named = (
            known.get("id", " > ".join(images[not needs_before :])),
            known.get("split", ""),
            *images,
            captions[images],
            known.get("type"),
        )
        places = [known["place"]] if "place" in known else None
        return Pair(*named, group=known.get("group"), mask=known.get("mask"), places=places)

    return [(first_lines[images], pair(images, known)) for images, known in details.items()]


def _from_table(file: Path, needs_before: bool) -> list[Pair]:
    if not (listed := _read_pairs(file, needs_before)):
        raise R3NetError(f"{file} lists no pair. Add rows under its header.")
    pairs = with_labels(file.parent, [pair for _, pair in listed])
    if not needs_before and any(pair.mask for pair in pairs):  # a good part has no mask
        pairs = [pair if pair.has_regions or pair.type else pair._replace(boxes=[], note=None) for pair in pairs]
    is_labelled = [pair.is_labelled or bool(pair.type and not needs_before) for pair in pairs]
    if not any(is_labelled) and not pairs[0].note:
        raise R3NetError(f"{file} {NO_LABELS} Add a caption or a mask column, or a boxes.csv beside it.")
    for (line, _), pair, has_labels in zip(listed, pairs, is_labelled, strict=True):
        if not has_labels and not pair.note:
            raise R3NetError(
                f'{file}, line {line}: "caption" is empty, and there is no mask. Give one, or remove the row.'
            )
    unsplit = [line for line, pair in listed if not pair.split]
    if 0 < len(unsplit) < len(pairs):
        raise R3NetError(f"{file}, line {unsplit[0]}: no split, though other pairs have one. Fill in all, or none.")
    return pairs


def _from_folders(folder: Path, needs_before: bool) -> list[Pair]:
    if not (pairs := side_by_side(folder) or ([] if needs_before else good_and_bad(folder))):
        raise FileNotFoundError(FILES[0])
    pairs = with_labels(folder, pairs if needs_before else [pair._replace(before=pair.after) for pair in pairs])
    if not any(pair.is_labelled or pair.type or pair.note for pair in pairs):
        raise R3NetError(f"{folder} {NO_LABELS} Add a folder named label, with a mask of each image's name.")
    return pairs


def read(
    folder: Path, needs_before: bool = True, is_for_training: bool = True, empty_images: str = "ask"
) -> list[Pair]:
    """Without `needs_before`, a pair's after image stands in for it, and a `type` is label enough.

    A pair that a labelling tool left out comes last, with a `note` and no split.
    """
    file = one_of(folder, FILES)
    pairs, unlabelled = [], []
    found = _from_table(file, needs_before) if file else _from_folders(folder, needs_before)
    for pair in settled(found, empty_images, folder):
        if pair.is_labelled or (pair.type and not needs_before):
            pairs.append(pair)
        else:
            unlabelled.append(pair._replace(split=""))
    if not pairs:
        raise R3NetError(f"{folder}: all its pairs {unlabelled[0].note}. Check that the labels name the after images.")
    if not any(pair.split for pair in pairs):
        pairs = with_splits(pairs) if needs_before else [pair._replace(split="test") for pair in pairs]
    elif not file and is_for_training:
        pairs = with_all_splits(pairs)
    # Boxes that are only there to judge a captioned split say nothing of the others.
    boxed = {pair.split for pair in pairs if pair.boxes or pair.mask or not pair.captions}
    return [pair if pair.split in boxed else pair._replace(boxes=None) for pair in pairs] + unlabelled
