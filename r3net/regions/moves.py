"""Finds the things that moved, among those that are gone and those that appeared."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

ALIKE = 0.6  # the cosine of one thing's features in two places
SAME_COLOURS = 0.45  # the share of two things' pixels that goes by the same names
WITH_ONE_NAME = 0.7  # of the likeness that is otherwise needed
PERSON, SAME_PERSON = "person", 1.4  # any two people are much alike, so they must be more so


class Appearance(NamedTuple):
    """What a thing looks like, by which it is known again."""

    embedding: np.ndarray
    colours: np.ndarray  # the share of its pixels that goes by each colour's name
    is_distinct: bool  # whether it is large enough to be known without its name

    def shared_colours(self, other: "Appearance") -> float:
        return float(np.minimum(self.colours, other.colours).sum())

    def likeness(self, other: "Appearance") -> float:
        """The two are one thing from 1 up."""
        return min(float(self.embedding @ other.embedding) / ALIKE, self.shared_colours(other) / SAME_COLOURS)


class Candidate(NamedTuple):
    is_gone: bool
    label: str | None
    appearance: Appearance | None  # None for a thing that can't have moved


def find_moves(things: Sequence[Candidate]) -> Iterator[tuple[int, int]]:
    """Gives each moved thing's two places in `things`, the most alike first.

    Two that alone bear a name need be less alike than others.
    """
    counts, taken = Counter(thing.label for thing in things), set[int]()
    olds, news = (
        [(place, one.appearance) for place, one in enumerate(things) if one.appearance and one.is_gone == is_gone]
        for is_gone in (True, False)
    )
    couples = sorted(product(olds, news), key=lambda two: -two[0][1].embedding @ two[1][1].embedding)
    for (old, was), (new, now) in couples:
        label = things[old].label
        is_only = label and label == things[new].label and counts[label] == 2
        least = WITH_ONE_NAME if is_only else 1 if was.is_distinct and now.is_distinct else np.inf
        least = SAME_PERSON if PERSON in (label, things[new].label) else least
        if not {old, new} & taken and was.likeness(now) >= least:
            taken |= {old, new}
            yield old, new
