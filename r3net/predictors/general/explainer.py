"""Says what happened to each thing. A name is given only once both images bear the claim out."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from r3net.predictors.general.colours import colour_name
from r3net.predictors.general.events import Event, is_recoloured, pair_up, with_moves
from r3net.predictors.general.naming import LIKELY, SURFACES, THINGS, Name, Namer
from r3net.predictors.general.neighbours import neighbour, relation
from r3net.predictors.general.overhead import Land
from r3net.predictors.general.pair import AlignedPair, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.surfaces import Surface
from r3net.predictors.general.things import LEAST_NAMED, Thing, find_things
from r3net.predictors.general.words import unit
from r3net.regions.change import Change, Kind
from r3net.regions.detections import Detection, Detections
from r3net.regions.moves import PERSON, SAME_PERSON
from r3net.regions.region import Region, painted

TWINS = 0.8  # the cosine of DINOv2's features of things with one name
MOST_CROPS = 4  # things, each seen in both images
MOSTLY = 0.5  # of an area


class Explainer:
    """Tells the changes for one pair.

    What SigLIP has seen is kept, since another sensitivity finds mostly the same things.
    """

    def __init__(
        self,
        pair: AlignedPair,
        odds: Odds,
        namer: Namer,
        size: tuple[int, int],
        land: Land | None,
        surfaces: Sequence[Surface],
    ) -> None:
        """On land, a house that is gone and one like it that is new are not one that moved."""
        self.pair, self.odds, self.namer, self.size, self.land = pair, odds, namer, size, land
        self.seen: dict[object, np.ndarray] = {}
        self.surfaces = [
            self._placed(change, resize(mask, pair.fine) >= 0.5, score) for change, mask, score in surfaces
        ]

    def _look(self, thing: Thing, side: int) -> np.ndarray:
        """Gives SigLIP's vector of the thing's place in that image."""
        if (side, thing.box) not in self.seen:
            pixels = self.pair.frames[side].pixels
            [self.seen[side, thing.box]] = self.namer.look([(pixels, thing.outline(side, pixels.shape[1::-1]).box)])
        return self.seen[side, thing.box]

    def _name(self, thing: Thing, grades: Sequence[str] = THINGS) -> Name | None:
        name = self.namer.name(self._look(thing, thing.side), self._look(thing, 1 - thing.side), grades)
        if name and self.pair.has_drifted and not self.namer.look_for:  # the two crops may show other places
            name = name._replace(share=name.share**2)
            return name if name.share >= LIKELY else None
        return name

    def _in_passing(self, thing: Thing) -> Name | None:
        """Less exact than a crop, but any number of things cost one look at each image."""
        values = self.pair.frames[thing.side].values
        weights = resize(thing.mask if thing.side else self.pair.in_before(thing.mask), values.shape) ** 2 + 1e-9
        return self.namer.name(self.namer.encoders.meanings(np.tensordot(weights / weights.sum(), values)))

    def _checked(self, event: Event, names: dict[Thing, Name]) -> Iterator[Event]:
        """Names its things. One that only shows what the other covered, or no longer covers, is dropped."""
        if event.is_move:
            assert event.old
            assert event.new
            name = self.namer.name(unit(self._look(event.old, 0) + self._look(event.new, 1)))
            names |= dict.fromkeys(event.things, name) if name else {}
            if name and name.label == PERSON and event.old.appearance.likeness(event.new.appearance) < SAME_PERSON:
                yield from (Event(event.old, None), Event(None, event.new))
            else:
                yield event
            return
        score = max(thing.score for thing in event.things)
        sides = [Thing(self.pair, side, event.mask, score) for side in (0, 1)]
        old, new = map(self._name, sides)
        side: int | None = None  # of the one thing, if there is only one
        if event.is_lone:  # the scorer may have taken the uncovered ground for the thing
            own, other = (new, old) if event.new else (old, new)
            is_other = other and not own and other.share >= MOSTLY
            side = 1 - event.things[0].side if is_other else event.things[0].side
        elif (old or new) and not is_recoloured(*event.things):
            people = [name is not None and name.label == PERSON for name in (old, new)]
            if sum(people) == 1:
                side = people.index(True)
            elif not (old and new) and self._name(sides[bool(old)], SURFACES):
                side = int(not old)
        names |= {thing: name for thing, name in zip(sides, (old, new), strict=True) if name}
        if side is None:
            names |= {thing: names[whole] for thing, whole in zip(event.things, sides, strict=True) if whole in names}
            yield event
        else:
            yield Event(None, sides[1]) if side else Event(sides[0], None)

    def _named(self, events: list[Event]) -> tuple[list[Event], dict[Thing, Name]]:
        names, checked, others = dict[Thing, Name](), list[Event](), list[Event]()
        for event in events:
            if len(checked) < MOST_CROPS and max(thing.area for thing in event.things) >= LEAST_NAMED:
                checked += self._checked(event, names)
            else:
                others.append(event)
        seen = [thing for event in checked for thing in event.things]
        for thing in [thing for event in [*checked, *others] for thing in event.things if thing not in names]:
            twin = max(
                (one for one in seen if one in names), key=lambda one: one.embedding @ thing.embedding, default=None
            )
            if twin and twin.embedding @ thing.embedding >= TWINS:
                names[thing] = names[twin]
            elif self.namer.look_for and (name := self._in_passing(thing)):
                names[thing] = name
        return [*checked, *others], names

    def _region(self, thing: Thing, label: str | None, change: str) -> Region:
        appearance = None if self.land or change == "changed" else thing.appearance
        before = thing.outline(0, self.size)
        region = Region(thing.box, label, thing.score, 0, change=change, before=before, appearance=appearance)
        return region.at(thing.outline(1, self.size))

    def _placed(self, change: Change, mask: np.ndarray, score: float) -> Detection:
        """Gives a change that has one place its boxes and its region."""
        thing = Thing(self.pair, int(change.kind != "gone"), mask, score)
        region = self._region(thing, change.label, change.kind if change.kind in ("appeared", "gone") else "changed")
        before = None if change.kind == "appeared" else thing.outline(0, self.size).box
        after = None if change.kind == "gone" else region.box
        return Detection(replace(change, before_box=before, after_box=after, score=score), (region,))

    def _in_place(self, old: Thing, new: Thing, names: dict[Thing, Name]) -> Change:
        """Tells two things that share a place: one in another state, or one that took the other's place."""
        had, colour, was, now = colour_name(old.colours), colour_name(new.colours), names.get(old), names.get(new)
        whole = Thing(self.pair, 1, old.mask | new.mask, 0)
        same = None
        if (0, whole.box) in self.seen and not self.namer.look_for:
            same = self.namer.kept(self._look(whole, 0), self._look(whole, 1))
            was, now = (name or self._name(replace(whole, side=side), SURFACES) for side, name in enumerate((was, now)))
        labels, named = (
            [name.label if name else None for name in (now, was)],
            [name.score for name in (now, was) if name],
        )
        if labels[0] != labels[1] and (all(labels) or not same) and not is_recoloured(old, new):
            return Change("replaced", labels[0], labels[1], colour, label_score=min(named))
        name = same or (now or was if self.namer.look_for or (was and now) else None)
        label, score = (name.label, name.score) if name else (None, None)
        if had and colour and had != colour and (name or is_recoloured(old, new)) and label != PERSON:
            return Change("recoloured", label, had, colour, label_score=score)
        return Change("changed", label, None, colour, label_score=score)

    def _told(self, event: Event, names: dict[Thing, Name]) -> Detection:
        old, new, last = event.old, event.new, event.things[-1]
        score, name = max(thing.score for thing in event.things), names.get(last) or names.get(event.things[0])
        if self.land and (claim := self.land.claim(event.mask)):
            return self._placed(claim, event.mask, score)
        if old and new and not event.is_move:
            return self._placed(self._in_place(old, new, names), event.mask, score)
        kind: Kind = "moved" if event.is_move else "gone" if old else "appeared"
        label, label_score = (name.label, name.score) if name else (None, None)
        change = Change(kind, label, None, colour_name(last.colours), score=score, label_score=label_score)
        if not (old and new):
            return self._placed(change, last.mask, score)
        regions = self._region(old, label, "gone"), self._region(new, label, "appeared")
        return Detection(replace(change, before_box=old.outline(0, self.size).box, after_box=regions[1].box), regions)

    def _places(self, events: list[Event], labels: dict[Thing, str]) -> Iterator[str | None]:
        """Where a thing went is clearest beside another. Only the first move may cost a look at one that stayed."""
        named = {event.new: labels[event.new] for event in events if event.new and event.new in labels}
        for place, event in enumerate(events):
            if not (event.new and event.is_move):
                yield None
                continue
            others = {one: name for one, name in named.items() if name != labels.get(event.new)}
            if not (others or place or self.namer.look_for) and (found := neighbour(event.new, self.odds)):
                name = self.namer.name(self._look(found, 1))
                others = {found: name.label} if name and name.share >= MOSTLY else {}
            near = (relation(event.new, one, name) for one, name in others.items() if name != labels.get(event.new))
            yield next(filter(None, near), None)

    def _things(self, regions: list[Region]) -> list[Detection]:
        if self.land and self.pair.has_drifted:  # seasons hide which image has the thing, unless it has a name
            masks = (
                painted([one.at(one.outline.scaled(self.size, self.pair.fine[::-1]))], self.pair.fine[::-1])
                for one in regions
            )
            return [
                self._placed(self.land.claim(mask) or Change("changed"), mask, region.score)
                for mask, region in zip(masks, regions, strict=True)
            ]
        olds, news = find_things(self.pair, self.odds, regions, self.size)
        events, names = pair_up(olds, news, may_move=not self.land), dict[Thing, Name]()
        if not self.land:
            events, names = self._named(events)
        labels = {thing: name.label for thing, name in names.items()}
        events = events if self.land else with_moves(events, labels)
        told = [self._told(event, names) for event in events]
        return [
            Detection(replace(change, place=place), regions)
            for (change, regions), place in zip(told, self._places(events, labels), strict=True)
        ]

    def _with_surface(self, things: list[Detection], surface: Detection) -> list[Detection]:
        """A thing of the same name has the better outline, and stays. Else the surface takes in the less sure."""
        own = painted(surface.regions, self.size)
        inside = [one for one in things if own[painted(one.regions, self.size)].mean() >= MOSTLY]
        surer = [one for one in inside if (one.change.label_score or 0) >= (surface.change.label_score or 0)]
        families = [self.namer.family(one.change.label or "") for one in (surface, *inside)]
        is_covered = sum(region.area for one in surer for region in one.regions) >= MOSTLY * own.sum()
        if is_covered or (families[0] in families[1:] and surface.change.kind in ("appeared", "gone")):
            return things
        return [surface, *(one for one in things if one not in inside or one in surer)]

    def __call__(self, regions: list[Region]) -> Detections:
        """`regions` are the scorer's, which have no label, and those of the surfaces that passed the threshold."""
        passed = {(region.label, region.score) for region in regions}
        things = self._things([region for region in regions if not region.label])
        for surface in (one for one in self.surfaces if (one.change.label, one.change.score) in passed):
            things = self._with_surface(things, surface)
        wanted = [one for one in things if one.change.label or not self.namer.look_for]
        hidden = [one.regions[-1].box for one in things if self.namer.look_for and not one.change.label]
        return Detections(wanted, has_things=True, hidden=hidden).by_importance()
