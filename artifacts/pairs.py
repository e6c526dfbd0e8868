"""`pairs.json`: a dataset in the one form that every stage reads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from r3net.artifacts.digests import digest_value
from r3net.artifacts.files import read_versioned, write_json

FORMAT = 1
FILE = "pairs.json"
SPLITS = ("train", "val", "test")
UNCHANGED = "none"


class Pair(NamedTuple):
    id: str
    split: str
    before: str  # relative to the data folder
    after: str
    captions: list[str]
    type: str | None = None
    facts: dict[str, Any] | None = None  # what changed and where, if the dataset says

    @property
    def unchanged(self) -> bool:
        return self.type == UNCHANGED


@dataclass(frozen=True)
class Dataset:
    pairs: list[Pair]
    images: dict[str, str]  # path → digest of the file; for an evaluation, of the test pairs alone

    def split(self, name: str) -> list[Pair]:
        return [pair for pair in self.pairs if pair.split == name]

    def image_digests(self, pairs: list[Pair]) -> list[tuple[str, str]]:
        return [(self.images[pair.before], self.images[pair.after]) for pair in pairs]

    @cached_property
    def digests(self) -> dict[str, str]:
        """One digest for each part that some stage reads alone, such as "val captions"."""
        digests = {"paths": digest_value([(pair.before, pair.after) for pair in self.pairs])}
        for name in SPLITS:
            pairs = self.split(name)
            parts = {
                "ids": [pair.id for pair in pairs],
                "images": [(self.images.get(pair.before), self.images.get(pair.after)) for pair in pairs],
                "captions": [pair.captions for pair in pairs],
                "unchanged": [pair.unchanged for pair in pairs],
                "types": [(pair.type, pair.facts) for pair in pairs],
            }
            digests |= {f"{name} {part}": digest_value(value) for part, value in parts.items()}
        return digests


def write_pairs(folder: Path, dataset: Dataset) -> None:
    pairs = [pair._asdict() for pair in dataset.pairs]
    write_json(folder / FILE, {"format": FORMAT, "pairs": pairs, "images": dataset.images}, indent=None)


def read_pairs(folder: Path) -> Dataset:
    content = read_versioned(folder / FILE, FORMAT)
    return Dataset([Pair(**pair) for pair in content["pairs"]], content["images"])
