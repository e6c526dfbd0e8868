"""Pairs the two images' things: those that moved, and those that share a place."""

from itertools import product
from typing import NamedTuple

import numpy as np

from r3net.predictors.general.pair import FINE
from r3net.predictors.general.things import MOST_COMPARED, Thing
from r3net.regions.moves import ALIKE, SAME_COLOURS, Candidate, find_moves

IN_PLACE, STAYED = 0.35, 0.7  # overlaps: of a thing and what took its place, and of a thing that did not move


class Event(NamedTuple):
    old: Thing | None
    new: Thing | None
    is_move: bool = False

    @property
    def things(self) -> list[Thing]:
        return [thing for thing in self[:2] if isinstance(thing, Thing)]

    @property
    def is_lone(self) -> bool:
        return not (self.old and self.new)

    @property
    def mask(self) -> np.ndarray:
        return np.any([thing.mask for thing in self.things], 0)


def pair_up(olds: list[Thing], news: list[Thing], may_move: bool) -> list[Event]:
    """First the things that went elsewhere, since two may have swapped places. Then those that share a place."""
    events, free = [], {*olds, *news}
    couples = sorted(
        product(olds[:MOST_COMPARED], news[:MOST_COMPARED]), key=lambda two: -two[0].embedding @ two[1].embedding
    )
    for old, new in couples * may_move:
        was, now = old.appearance, new.appearance
        if {old, new} <= free and was.is_distinct and now.is_distinct and was.likeness(now) >= 1:
            events.append(Event(old, new, old.overlap(new) < STAYED))
            free -= {old, new}
    for old, new in couples:
        if {old, new} <= free and (old.overlap(new) >= IN_PLACE or is_recoloured(old, new)):
            events.append(Event(old, new))
            free -= {old, new}
    events += [Event(old, None) for old in olds if old in free] + [Event(None, new) for new in news if new in free]
    return sorted(events, key=lambda event: -sum(thing.weight for thing in event.things))


def with_moves(events: list[Event], labels: dict[Thing, str]) -> list[Event]:
    """Finds the moves that only the things' names show."""
    things = [(event, thing) for event in events for thing in event.things]
    candidates = [
        Candidate(not thing.side, labels.get(thing), thing.appearance if event.is_lone and labels.get(thing) else None)
        for event, thing in things
    ]
    for old, new in find_moves(candidates):
        first, second = (things[place][0] for place in sorted((old, new)))
        move = Event(things[old][1], things[new][1], True)
        events = [move if one is first else one for one in events if one is not second]
    return events


def is_recoloured(old: Thing, new: Thing) -> bool:
    is_alike = old.embedding @ new.embedding >= ALIKE
    return is_alike and old.appearance.shared_colours(new.appearance) < SAME_COLOURS and old.is_near(new, FINE)
