"""Reads `boxes.csv`, and gives listed boxes to their pairs."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import Box, Drawing, Pair
from r3net.io.files.tables import read_rows
from r3net.tasks.ingest.labels.classes import Spellings

EDGES = ("left", "top", "right", "bottom")
LARGEST = 1e9


class ListedBox(NamedTuple):
    pair: str
    box: Box
    place: str
    outline: Any = None


def number_in(text: str, name: str, place: str) -> float:
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise R3NetError(
            f'{place}: "{name}" is {text}, which could be thousands or a fraction. Write it without a comma.'
        )
    try:
        number = float(text.replace(",", "."))
    except ValueError:
        number = math.nan
    if not abs(number) < LARGEST:
        raise R3NetError(f'{place}: "{name}" is "{text[:40]}", and should be a number of pixels. Mend the row.')
    return number


def with_listed(
    pairs: list[Pair], listed: Iterable[ListedBox], sizes: dict[str, tuple[float, float] | None] | None = None
) -> list[Pair]:
    """`sizes` has the pairs that a labelling tool saw, each with the size at which it did.

    A pair with no box has no change, unless it has a mask to say otherwise.
    """
    boxes: dict[str, dict[Box, ListedBox]] = defaultdict(dict)
    spelled = Spellings()
    for one in listed:
        left, top, right, bottom, text = one.box
        if right <= left or bottom <= top:
            raise R3NetError(
                f"{one.place}: the box is empty. Its right and bottom edges must lie past its left and top."
            )
        found, box = boxes[one.pair], (left, top, right, bottom, spelled(text, one.place))
        first = found.setdefault(box, one)
        if first is not one and one.outline and first.outline != one.outline:  # two halves of a square, say
            found[box] = first._replace(outline=[*(first.outline or []), *one.outline])

    def labelled(pair: Pair) -> Pair:
        found = boxes[pair.id]
        if (pair.mask and not found) or (sizes is not None and pair.id not in sizes):
            return pair
        drawing = Drawing(sizes[pair.id], [one.outline for one in found.values()]) if sizes and found else None
        places = [*(pair.places or [""]), *(one.place for one in found.values())]
        return pair._replace(boxes=list(found), places=places, drawing=drawing)

    return list(map(labelled, pairs))


def _rows(file: Path, ids: set[str]) -> Iterator[ListedBox]:
    for number, row in read_rows(file, ("id", *EDGES), ("id",), (*EDGES, "label")):
        place = f"{file}, line {number}"
        if row["id"] not in ids:
            hint = suggestion(row["id"], ids) if len(ids) < 10 else "Write it as the list of pairs does."
            raise R3NetError(f'{place}: no pair has the id "{row["id"][:80]}". {hint}')
        if any(row[name] for name in (*EDGES, "label")):  # an id alone says that the pair has no box
            left, top, right, bottom = (number_in(row[name], name, place) for name in EDGES)
            yield ListedBox(row["id"], (left, top, right, bottom, row["label"]), place)


def with_boxes(file: Path, pairs: list[Pair]) -> list[Pair]:
    return with_listed(pairs, _rows(file, {pair.id for pair in pairs}))
