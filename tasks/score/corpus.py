"""Normalised captions and references, and the groups of them that are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from r3net.tasks.score.cider import cider_by_pair
from r3net.text.tokenizer import normalise

Item = tuple[str, tuple[str, ...]]  # a caption and its references
Value = TypeVar("Value")


@dataclass(frozen=True)
class Corpus:
    items: list[Item]
    groups: dict[str, list[int]]  # name → rows

    @classmethod
    def of(cls, captions: Sequence[str], references: Sequence[Sequence[str]], groups: dict[str, list[int]]) -> "Corpus":
        pairs = zip(captions, references, strict=True)
        return cls([(normalise(caption), tuple(map(normalise, group))) for caption, group in pairs], groups)

    def numbered(self) -> "Corpus":
        """Puts a number for each word, as LEVIR-CC's authors do. METEOR then finds no stems or synonyms."""
        numbers: dict[str, int] = {}

        def coded(text: str) -> str:
            return " ".join(str(numbers.setdefault(word, len(numbers) + 1)) for word in text.split())

        return Corpus([(coded(caption), tuple(map(coded, group))) for caption, group in self.items], self.groups)

    @cached_property
    def distinct(self) -> list[Item]:
        """What is computed pair by pair is computed once for all groups, and once for equal pairs."""
        return list(dict.fromkeys(self.items))

    def by_row(self, values: Sequence[Value]) -> list[Value]:
        """Gives one value per row, from one value per distinct item."""
        known = dict(zip(self.distinct, values, strict=True))
        return [known[item] for item in self.items]

    def group_means(self, values: Sequence[float]) -> dict[str, list[float]]:
        """× 100, from one value per distinct item."""
        by_row = self.by_row(values)
        return {name: [100 * sum(by_row[row] for row in rows) / len(rows)] for name, rows in self.groups.items()}

    @cached_property
    def pair_ciders(self) -> np.ndarray:
        """Each pair's CIDEr within the group "all"."""
        return cider_by_pair(*self.group("all"))

    def group(self, name: str) -> tuple[list[str], list[list[str]]]:
        items = [self.items[row] for row in self.groups[name]]
        return [caption for caption, _ in items], [list(references) for _, references in items]

    def is_weightless(self, name: str) -> bool:
        """Whether CIDEr gives no weight to any of the group's references, as with a single pair."""
        return len({frozenset(self.items[row][1]) for row in self.groups[name]}) == 1
