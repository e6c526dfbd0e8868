"""Follows blobs from frame to frame, as they meet, part and hide.

Trackers for detected boxes expect one box for each thing. Here two things that touch are one blob.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment

from r3net.io.frames.stills import Moment
from r3net.regions.region import Outline, union
from r3net.timeline.thing import NEVER, TrackedThing, area, colours_of, gap, shared

ESTABLISHED_SECONDS = 0.9  # seen apart for less, a blob that joins another was a piece of it
HIDDEN_SECONDS = 5.0  # in a blob too small to hold it as well


class Tracker:
    def __init__(self) -> None:
        self.things: list[TrackedThing] = []

    def _matches(
        self, blobs: list[Outline], colours: list[np.ndarray], seconds: float
    ) -> dict[int, list[TrackedThing]]:
        """Each blob's things: its best match first, then those that have no blob of their own and ran into it."""
        costs = np.array(
            [[one.cost(*pair, seconds) for pair in zip(blobs, colours, strict=True)] for one in self.things]
        )
        pairs = zip(*linear_sum_assignment(np.minimum(costs, 10)), strict=True) if costs.size else []
        owners = {int(column): [self.things[row]] for row, column in pairs if costs[row, column] < NEVER}
        matched = {things[0] for things in owners.values()}
        for thing in (thing for thing in self.things if thing not in matched and thing.blob and owners):
            box = thing.predicted(seconds)
            blob = blobs[best := max(owners, key=lambda place: shared(box, blobs[place].box))]
            if shared(box, blob.box) > 0.3 * area(box) and blob.pixels.sum() > 0.6 * thing.pixels:
                owners[best].append(thing)
        return owners

    def _source(self, blob: Outline) -> TrackedThing | None:
        """The thing whose last blob held most of this one."""
        near = [
            thing for thing in self.things if thing.blob and shared(thing.blob.box, blob.box) > 0.5 * area(blob.box)
        ]
        return max(near, key=lambda thing: thing.pixels, default=None)

    def update(self, blobs: list[Outline], pixels: np.ndarray, moment: Moment, step: float) -> list[TrackedThing]:
        """`step` is the time since the last frame. Gives the things that are new."""
        blobs, seconds, born = list(blobs), moment.seconds, list[TrackedThing]()
        colours = [colours_of(blob, pixels) for blob in blobs]
        owners = self._matches(blobs, colours, seconds)
        homes = {thing: place for place, things in owners.items() for thing in things}
        for place, blob in ((place, blob) for place, blob in enumerate(blobs) if place not in owners):
            source = self._source(blob)
            if source in homes and gap(blob.box, blobs[home := homes[source]].box) < 0.1 * source.size:
                blobs[home] = union([blobs[home], blob])  # a head or a leg
            else:
                since = source.born if source else seconds
                born.append(
                    TrackedThing(blob, colours[place], moment, since, seconds, is_split=bool(source), blob=blob)
                )
                born[-1].apart = step
                if source and source.start and source.start.seconds >= since and blob.pixels.sum() > source.pixels / 4:
                    born[-1].start, born[-1].before = source.start, source.before  # they came together
        for thing in (thing for thing in self.things if thing not in homes):
            thing.blob, thing.end = None, thing.end or moment
        for place, things in owners.items():
            first, *rest = sorted(things, key=lambda thing: (thing.apart < ESTABLISHED_SECONDS, -thing.pixels))
            for piece in [thing for thing in rest if thing.apart < ESTABLISHED_SECONDS]:
                first.take_in(piece)
                rest.remove(piece)
                self.things.remove(piece)
            spare = blobs[place].pixels.sum() - first.pixels
            for thing in list(rest):
                if thing.has_travelled and thing.end and seconds - thing.end.seconds > HIDDEN_SECONDS:
                    thing.blob = None
                    rest.remove(thing)
                else:
                    thing.share(blobs[place], moment, thing.has_travelled and spare > 0.3 * thing.pixels)
            if any(thing.pixels > first.pixels / 4 and not thing.end for thing in rest):
                first.share(blobs[place], moment, True)
            else:
                first.follow(blobs[place], colours[place], seconds, step)
        self.things += born
        return born
