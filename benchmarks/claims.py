"""Judges what the general model says against a list of the true changes, each a kind and the names that will do."""

import csv
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from r3net import Caption, Change

WORDS, MOST_CLAIMS = 25, 3
VERBS = {"appeared": "appeared", "gone": "gone", "moved": "moved", "replaced": "replaced", "recoloured": "turned"}
ALSO_FITS = {
    "surface": ("recoloured", "replaced", "changed"),
    "recoloured": ("changed",),
    "replaced": ("appeared", "gone", "changed"),
}


class Truth(NamedTuple):
    kind: str
    names: re.Pattern[str]


def rows_of(file: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(file.read_text("utf-8-sig").splitlines())) if file.exists() else []


def truths(folder: Path) -> dict[str, list[Truth]]:
    """Reads the columns `id`, `kind` and `names`, parted by |, from changes.csv or else from pairs.csv."""
    found = defaultdict(list)
    for row in rows_of(folder / "changes.csv") or rows_of(folder / "pairs.csv"):
        if row.get("names"):
            names = "|".join(map(re.escape, row["names"].split("|")))
            found[row["id"]].append(Truth(row["kind"], re.compile(rf"\b({names})(s|es)?\b")))
    return found


def claims(said: Caption) -> list[Change]:
    return [change for change in said.changes[:MOST_CLAIMS] if change.label]


def is_true(claim: Change, true: list[Truth]) -> bool:
    fitting = (one for one in true if claim.kind in (one.kind, *ALSO_FITS.get(one.kind, ())))
    return any(one.names.search(f"{claim.label}, {claim.was or ''}") for one in fitting)


def is_told(caption: str, true: Truth) -> bool:
    """Whether one clause of the first words has both a name and the right verb. After "moved" stands a neighbour."""
    clauses = " ".join(caption.split()[:WORDS]).split(",")
    verb = VERBS.get(true.kind, "changed")
    return any(verb in clause and true.names.search(clause.partition(" moved")[0]) for clause in clauses)


def measures(cases: list[tuple[Caption, list[Truth]]]) -> dict[str, float]:
    """The first is the one that counts: a false claim costs half of what a pair that is told earns."""
    verdicts = [[is_true(claim, true) for claim in claims(said)] for said, true in cases]
    told, right, made = sum(map(any, verdicts)), sum(map(sum, verdicts)), sum(map(len, verdicts))
    found = {
        "told, less half the false claims": 100 * (told - (made - right) / 2) / len(cases),
        "% of pairs with a true claim": 100 * told / len(cases),
        "% of claims true": 100 * right / max(1, made),
        "claims": made,
    }
    if all(len(true) == 1 for _, true in cases):
        found["% told rightly in the sentence"] = (
            100 * sum(is_told(said.text, *true) for said, true in cases) / len(cases)
        )
    return found
