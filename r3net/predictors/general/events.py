"""Pairs the two images' things, and says what happened to each."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from r3net.predictors.general.colours import colour_name
from r3net.predictors.general.naming import Namer
from r3net.predictors.general.neighbours import neighbour, relation
from r3net.predictors.general.pair import FINE, AlignedPair, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.things import LEAST_NAMED, MOST_COMPARED, Thing, find_things
from r3net.predictors.general.words import unit
from r3net.regions.change import Change, Kind
from r3net.regions.detections import Detection, Detections
from r3net.regions.moves import ALIKE, SAME_COLOURS, Candidate, find_moves
from r3net.regions.region import Region

TWINS = 0.8  # the cosine of DINOv2's features of things with one name
IN_PLACE, STAYED = 0.35, 0.7  # overlaps: of a thing and what took its place, and of a thing that did not move
MOST_CROPS = 6
LEAST_WANTED = 0.3  # a probability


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
        if {old, new} <= free and (old.overlap(new) >= IN_PLACE or _is_recoloured(old, new)):
            events.append(Event(old, new))
            free -= {old, new}
    events += [Event(old, None) for old in olds if old in free] + [Event(None, new) for new in news if new in free]
    return sorted(events, key=lambda event: -sum(thing.weight for thing in event.things))


def _with_moves(events: list[Event], labels: dict[Thing, str | None]) -> list[Event]:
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


def _is_recoloured(old: Thing, new: Thing) -> bool:
    is_alike = old.embedding @ new.embedding >= ALIKE
    return is_alike and old.appearance.shared_colours(new.appearance) < SAME_COLOURS and old.is_near(new, FINE)


class Explainer:
    """Tells the changes for one pair.

    What SigLIP has seen is kept, since another sensitivity finds mostly the same things.
    """

    def __init__(self, pair: AlignedPair, odds: Odds, namer: Namer, size: tuple[int, int], is_land: bool) -> None:
        """On land, a house that is gone and one like it that is new are not one that moved."""
        self.pair, self.odds, self.namer, self.size, self.is_land = pair, odds, namer, size, is_land
        self.seen: dict[object, np.ndarray] = {}

    def _look(self, things: list[Thing]) -> dict[Thing, np.ndarray]:
        new = {(one.side, one.box): one for one in things if (one.side, one.box) not in self.seen}
        pictures = [self.pair.frames[one.side].pixels for one in new.values()]
        boxes = [one.outline(one.side, its.shape[1::-1]).box for one, its in zip(new.values(), pictures, strict=True)]
        self.seen |= zip(new, self.namer.look(list(zip(pictures, boxes, strict=True))) if new else (), strict=True)
        return {one: self.seen[one.side, one.box] for one in things}

    def _pooled(self, thing: Thing) -> np.ndarray:
        """Less exact than a crop, but any number of things cost one look at each image."""
        values = self.pair.values[thing.side]
        weights = resize(thing.mask, values.shape) ** 2
        return self.namer.encoders.meanings(np.tensordot(weights / weights.sum(), values))

    def _labels(self, events: list[Event]) -> dict[Thing, str | None]:
        things = [thing for event in events for thing in event.things]
        if self.is_land:  # a crop from above is a few blurred pixels, and needs its surroundings
            return {thing: self.namer.landmark(self._pooled(thing)) for thing in things}
        vectors = self._look([thing for thing in things if thing.area >= LEAST_NAMED][:MOST_CROPS])
        moves = [set(event.things) for event in events if event.is_move]

        def is_twin(one: Thing, other: Thing) -> bool:
            return {one, other} in moves or (one.side == other.side and one.embedding @ other.embedding >= TWINS)

        vectors = {one: unit(np.sum([vectors[it] for it in vectors if is_twin(one, it)], 0)) for one in vectors}
        if self.namer.look_for:
            names = {thing: self.namer.label(self._pooled(thing), LEAST_WANTED) for thing in things}
            return names | {one: name for one in vectors if (name := self.namer.label(vectors[one], LEAST_WANTED))}
        labels = {thing: self.namer.label(vector) for thing, vector in vectors.items()}
        for thing in (thing for thing in things if vectors and thing not in vectors):
            twin = max(vectors, key=lambda other: float(other.embedding @ thing.embedding))
            labels[thing] = labels[twin] if twin.embedding @ thing.embedding >= TWINS else None
        return labels

    def _in_front(self, event: Event, labels: dict[Thing, str | None]) -> Event:
        """A person who steps before a stove has not replaced it."""
        people = [thing for thing in event.things if self.namer.is_person(labels.get(thing))]
        if event.is_move or len(people) != 1:
            return event
        whole = Thing(self.pair, people[0].side, np.any([thing.mask for thing in event.things], 0), people[0].score)
        labels[whole] = labels[people[0]]
        return Event(None, whole) if whole.side else Event(whole, None)

    def _region(self, thing: Thing, label: str | None, change: str) -> Region:
        appearance = None if self.is_land or change == "changed" else thing.appearance
        before = thing.outline(0, self.size)
        region = Region(thing.box, label, thing.score, 0, change=change, before=before, appearance=appearance)
        return region.at(thing.outline(1, self.size))

    def _told(self, event: Event, labels: dict[Thing, str | None]) -> tuple[Change, list[Region]]:
        old, new, last = event.old, event.new, event.things[-1]
        name, colour = labels.get(last), colour_name(last.colours)
        change = Change("changed", name, None, colour, score=max(thing.score for thing in event.things))
        if not (old and new) or event.is_move:
            kind: Kind = "moved" if event.is_move else "gone" if old else "appeared"
            name = name or labels.get(event.things[0])
            regions = [self._region(thing, name, ("gone", "appeared")[thing.side]) for thing in event.things]
            boxes = old.outline(0, self.size).box if old else None, regions[-1].box if new else None
            return replace(change, kind=kind, label=name, before_box=boxes[0], after_box=boxes[1]), regions
        was, had = labels.get(old), colour_name(old.colours)
        is_same = _is_recoloured(old, new) or (name is not None and name == was)
        if is_same and had and colour and had != colour:
            change = replace(change, kind="recoloured", label=name or was, was=had)
        elif name != was and old.embedding @ new.embedding < TWINS:
            change = replace(change, kind="replaced", was=was)
        else:
            change = replace(change, label=name or was)
        region = self._region(Thing(self.pair, 1, old.mask | new.mask, change.score), change.label or was, "changed")
        return replace(change, before_box=old.outline(0, self.size).box, after_box=region.box), [region]

    def _places(self, events: list[Event], labels: dict[Thing, str | None]) -> Iterator[str | None]:
        """Where a thing went is clearest beside another. Only the first move may cost a look at one that stayed."""
        named = {event.new: labels[event.new] for event in events if event.new and labels.get(event.new)}
        for place, event in enumerate(events):
            if not (event.new and event.is_move):
                yield None
                continue
            others = {one: name for one, name in named.items() if name != labels.get(event.new)}
            if not (others or place or self.namer.look_for) and (found := neighbour(event.new, self.odds)):
                others = {found: self.namer.label(self._look([found])[found], 0.5)}
            near = (
                relation(event.new, one, name) for one, name in others.items() if name and name != labels.get(event.new)
            )
            yield next(filter(None, near), None)

    def __call__(self, regions: list[Region]) -> Detections:
        olds, news = find_things(self.pair, self.odds, regions, self.size)
        events = pair_up(olds, news, may_move=not self.is_land)
        labels = self._labels(events)
        events = [self._in_front(event, labels) for event in events]
        events = events if self.is_land else _with_moves(events, labels)
        others = [event for event in events if self.namer.look_for and not any(map(labels.get, event.things))]
        events = [event for event in events if event not in others]
        told = [self._told(event, labels) for event in events]
        items = [
            Detection(replace(change, place=place), tuple(regions))
            for (change, regions), place in zip(told, self._places(events, labels), strict=True)
        ]
        return Detections(items, has_things=True, hidden=[one.things[-1].outline(1, self.size).box for one in others])
