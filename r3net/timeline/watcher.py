"""Turns frames into tracks. The pixels say when and where; the model says whether it is a thing, and what.

A thing that comes to rest is laid into the background, with a note of what it hides. It then costs nothing, and
others can pass in front of it. It is taken out again when it stirs.
"""

from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from PIL import Image

from r3net.io.frames.stills import Frame, Moment
from r3net.regions.region import Outline, Region, filled, scaled, window
from r3net.timeline.background import Background, Plate, without_passers
from r3net.timeline.difference import Tolerance, grown, largest, padded, plainly_same
from r3net.timeline.thing import (
    ALIKE,
    SPARSE_SECONDS,
    Sighting,
    TrackedThing,
    area,
    colours_of,
    gap,
    iou,
    shared,
    unlikeness,
)
from r3net.timeline.track import Track
from r3net.timeline.tracker import ESTABLISHED_SECONDS, Tracker
from r3net.timeline.verifier import CLEAR, TrackVerifier, shot_of

IDLE_SECONDS = 2.0  # between close looks at a scene in which nothing happens
RESTING_SECONDS, LOST_SECONDS, FLICKER_SECONDS = 2.0, 2.0, 10.0
MOST_LOOKS, MOST_MOVING, MOST_RESTING, HISTORY = 3, 40, 500, 120


def _direction(region: Region, presence: float) -> str:
    """The outline's evidence overrules the model only if it is strong, or if the model tells no direction."""
    if abs(presence) > CLEAR * (1 + (region.change in ("appeared", "gone"))) or region.change is None:
        return "appeared" if presence > -CLEAR else "gone"
    return region.change


class Watcher:
    def __init__(
        self,
        first: Frame,
        pixels: np.ndarray,
        verifier: TrackVerifier,
        tolerance: Tolerance,
        keep: Callable[[bytes], str],
        opening: Sequence[Frame] = (),
    ) -> None:
        """`pixels` are the small frame's bytes. `keep` stores a thumbnail, and gives its name.

        `opening` has a video's first few sampled frames.
        """
        self.verifier, self.keep, self.frame, self.step, self.size = verifier, keep, first, 0.0, verifier.size
        self.background, self.tracker = Background(Plate(first), pixels.astype(np.float32), tolerance), Tracker()
        self.resting: list[TrackedThing] = []
        self.tracks: list[Track] = []
        self.recent: deque[tuple[TrackedThing, Track]] = deque(maxlen=MOST_MOVING)  # those that ended last
        self.history: deque[tuple[Moment, np.ndarray]] = deque(maxlen=HISTORY)
        self.learned, self.last_seen = first.moment.seconds, pixels  # of the last frame that was looked at closely
        self.others: list[tuple[Moment, Region]] = []  # changes of things that neither came nor went
        self.earlier = first  # the frame before this one
        self.is_following = True  # whether pixels told the things in this frame, and not the model
        self.crowded = 0  # frames with more blobs than are followed
        if verifier.has_normal:
            empty: Image.Image | None = verifier.ask(Plate(first), first).said.pictures()[0]
        else:
            empty = without_passers(opening, self.size, tolerance.floor) if opening else None
        if empty:
            small = np.asarray(empty.resize(self.size, Image.Resampling.BOX), np.float32)
            self.background = Background(Plate(empty), small, tolerance)
        self.difference = self.background.compare(pixels.astype(np.float32), self._held())
        if empty:
            self._ask_model(is_upset=True) if verifier.has_normal else self._find_in_pixels()
            for thing in self.tracker.things:
                thing.start, thing.path = None, {0.0: scaled(thing.outline.box, self.size, first.size)}
            self._learn(np.inf if verifier.has_normal else 0)

    def see(self, frame: Frame, pixels: np.ndarray) -> None:
        is_due = frame.moment.seconds - self.learned >= IDLE_SECONDS or not frame.is_plain
        if not (is_due or self.tracker.things) and plainly_same(pixels, self.last_seen, self.background.tolerance):
            self.frame = frame
            return
        difference, last = self.background.compare(pixels.astype(np.float32), self._held()), self.frame
        is_upset = difference.is_upset or frame.size != last.size or not (frame.is_plain and last.is_plain)
        if is_upset and not frame.is_sampled:
            return
        self.frame, self.difference, self.step = frame, difference, frame.moment.seconds - last.moment.seconds
        self.last_seen, self.earlier = pixels, last
        if stirred := [thing for thing in self.resting if not is_upset and self._stirs(thing)]:
            for thing in reversed(stirred):
                self._wake(thing, last.moment.seconds)
            self.difference = self.background.compare(difference.pixels, self._held())
        is_sparse = self.step > SPARSE_SECONDS or not frame.is_plain
        self.is_following = not (is_sparse or is_upset)
        if is_sparse:
            self._find_in_still(is_upset)
        elif is_upset:
            self._ask_model(is_upset)
        else:
            self._find_in_pixels()
        for thing in list(self.tracker.things):
            if thing.blob and frame.is_sampled:
                thing.path[frame.moment.seconds] = scaled(thing.box.tolist(), self.size, frame.size)
            if not thing.blob and (is_sparse or frame.moment.seconds - thing.seen > LOST_SECONDS):
                self._close(thing)
        self._learn(
            np.inf if is_upset or is_sparse else frame.moment.seconds - self.learned, is_upset and not is_sparse
        )

    def finish(self) -> list[Track]:
        now = self.frame.moment.seconds
        for thing in [thing for thing in self.tracker.things if thing.blob and thing.is_alone and not thing.parent]:
            if thing.anchor and now - thing.anchor[0] >= min(1.0, thing.apart - self.step - 1e-3):
                self._settle(thing)
        for thing in [*self.tracker.things, *self.resting]:
            self._close(thing)
        return self.tracks

    def _held(self, with_missed: bool = False) -> np.ndarray:
        things = [thing for thing in self.tracker.things if thing.blob or with_missed]
        return filled((padded((thing.blob or thing.outline).box) for thing in things), self.size)

    def _learn(self, seconds: float, with_missed: bool = False) -> None:
        held, moment = self._held(with_missed), self.frame.moment
        self.background.learn(self.difference, held, seconds)
        if not held.any() or seconds == np.inf or int(moment.seconds) != int(self.learned):
            self.background.photograph(self.frame, held)
        self.learned = moment.seconds
        if seconds == np.inf:
            self.history.clear()
        if not self.history or moment.seconds - self.history[-1][0].seconds > 0.35:
            self.history.append((moment, self.difference.pixels.astype(np.uint8)))

    def _follow(self, blobs: list[Outline]) -> list[TrackedThing]:
        self.crowded += len(blobs) > MOST_MOVING
        born = self.tracker.update(blobs[:MOST_MOVING], self.difference.pixels, self.frame.moment, self.step)
        before = shot_of(self.earlier) if born else None
        for thing in born:
            thing.before = thing.before or before
        return born

    def _find_in_pixels(self) -> None:
        now = self.frame.moment.seconds
        for thing in self._follow(self.difference.blobs):
            thing.parent = next((one for one in reversed(self.resting) if self._is_on(thing, one)), None)
        for thing in [thing for thing in self.tracker.things if thing.blob and thing.is_alone]:
            if thing.parent and not self._is_on(thing, thing.parent):
                thing.parent = None
            if (still := self._still_for(thing)) >= RESTING_SECONDS and not thing.parent:
                if thing.labels or still > FLICKER_SECONDS or not self._has_company(thing):
                    self._settle(thing)
            elif not thing.is_judged:
                self._note_look(thing)
                is_flicker = not (thing.has_travelled or thing.is_split) and now - thing.born > FLICKER_SECONDS
                if is_flicker and not self._judge(thing):
                    self.background.excuse(thing.outline, self.difference)
                    self._absorb(thing)

    def _has_company(self, thing: TrackedThing) -> bool:
        """The model would take a bag at someone's feet for a part of them."""
        others = (one for one in self.tracker.things if one.blob and one.pixels > thing.pixels)
        return any(gap(one.box, thing.box) < one.size for one in others)

    def _find_in_still(self, is_upset: bool) -> None:
        for thing in [thing for thing in self.tracker.things if thing.blob and thing.labels]:
            if not is_upset and self._still_for(thing) > 0:
                self._lay(thing)
        difference = self.difference = self.background.compare(self.difference.pixels, self._held())
        if is_upset or difference.faint.any():
            self._ask_model(is_upset)
        else:
            self._follow([])
        for thing in [thing for thing in self.tracker.things if thing.blob]:
            if is_upset:  # the next still is best compared with this one as it is
                self._lay(thing)
            else:
                thing.anchor = self.frame.moment.seconds, thing.outline, difference.pixels

    def _ask_model(self, is_upset: bool) -> None:
        """The model's regions serve as the blobs."""
        frame, plate, difference = self.frame, self.background.plate, self.difference
        before, found = frame.moment.seconds - self.step, list[tuple[Sighting, Region]]()
        for region in self.verifier.ask(plate, frame).said.regions[: MOST_MOVING + 1]:
            outline = region.outline.scaled(frame.size, self.size)
            if not is_upset and difference.faint[window(outline.box)][outline.pixels].mean() < 0.05:
                continue
            look = Sighting(frame, plate, outline, difference.presence(outline), 0)
            there = next((one for one in reversed(self.resting) if iou(one.outline.box, outline.box) > 0.3), None)
            told = region.change in ("appeared", "gone")
            if (region.change if told else _direction(region, look.presence)) != "gone":
                found += [(look, region)] * (not there)
            elif there:
                self._wake(there, before)
            elif not (self.verifier.has_normal and self._has_just_gone(outline)):
                gone = TrackedThing(
                    outline, colours_of(outline, difference.expected), None, before, before, apart=np.inf
                )
                gone.before = shot_of(self.earlier)
                self._confirm(gone, look, region, is_gone=True)
                self.tracker.things.append(gone)  # one of the others may be it, in a new place
        self.crowded += len(self.verifier.ask(plate, frame).said.regions) > MOST_MOVING >= len(found)
        self._follow([look.outline for look, _ in found])
        for look, region in found:
            for thing in self.tracker.things:
                if thing.blob and thing.is_alone and shared(thing.blob.box, look.outline.box) == area(look.outline.box):
                    self._confirm(thing, look, region)

    def _has_just_gone(self, outline: Outline) -> bool:
        """Against normal images, a missing thing is missing in every frame."""
        there = [thing for thing, _ in self.recent if iou(thing.outline.box, outline.box) > 0.3]
        return bool(there) and there[-1].start is None

    def _is_on(self, thing: TrackedThing, resting: TrackedThing) -> bool:
        return shared(thing.box, padded(resting.outline.box, round(resting.size / 4))) > 0.7 * area(thing.box)

    def _stirs(self, thing: TrackedThing) -> bool:
        assert thing.under
        differs, bare = self.background.uncovered(thing.outline, thing.under, self.difference)
        ages = [one.apart for one in self.tracker.things if one.parent is thing and one.blob]
        return bare > 0.25 or (bool(ages) and (differs > 0.6 or max(ages) > 1.5))

    def _wake(self, thing: TrackedThing, seconds: float) -> None:
        assert thing.under
        self.background.restore(thing.outline, thing.under)
        self.resting.remove(thing)
        thing.born = thing.seen = seconds
        thing.origin, thing.anchor, thing.apart, thing.velocity = thing.outline.box, None, np.inf, np.zeros(2)
        self.tracker.things = [thing, *(one for one in self.tracker.things if one.parent is not thing)]

    def _still_for(self, thing: TrackedThing) -> float:
        now, pixels = self.frame.moment.seconds, self.difference.pixels
        if thing.anchor and iou(thing.anchor[1].box, thing.outline.box) > 0.7:
            place, inside = window(thing.outline.box), thing.outline.pixels
            moved = largest(np.abs(pixels[place] - thing.anchor[2][place])) > 1.5 * self.difference.limit[place]
            if moved[inside].mean() < 0.1:
                return now - thing.anchor[0] + 1e-3
        thing.anchor = now, thing.outline, pixels
        return 0.0

    def _look(self, thing: TrackedThing) -> Sighting:
        left, top, right, bottom = thing.outline.box
        is_whole = min(left, top, self.size[0] - right, self.size[1] - bottom) > 1
        quality = thing.pixels * (1 if is_whole else 0.3)
        return Sighting(
            self.frame, self.background.plate, thing.outline, self.difference.presence(thing.outline), quality
        )

    def _note_look(self, thing: TrackedThing) -> None:
        """Keeps the best few, none within a second of a better one."""
        kept: list[Sighting] = []
        for look in sorted([*thing.looks, self._look(thing)], key=lambda look: -look.quality):
            if all(abs(look.frame.moment.seconds - one.frame.moment.seconds) > 0.9 for one in kept):
                kept.append(look)
        thing.looks = kept[:MOST_LOOKS]

    def _confirm(self, thing: TrackedThing, look: Sighting, region: Region, is_gone: bool = False) -> None:
        is_named_now = region.label and not thing.label
        thing.labels[region.label] += 1
        thing.vectors += self.verifier.glance(look, is_gone) if len(thing.vectors) < MOST_LOOKS else []
        if is_named_now or not thing.portrait:
            thing.portrait = self.verifier.portrait(look, thing.before, region, is_gone)

    def _judge(self, thing: TrackedThing) -> bool:
        """Whether the model takes it for a thing that came."""
        if thing.has_travelled and thing.looks and not thing.is_judged:  # its motion shows it, if it also has a name
            thing.vectors += [vectors for look in thing.looks for vectors in self.verifier.glance(look)]
            if name := self.verifier.name(thing):
                thing.labels[name.label] += 2
                thing.portrait = self.verifier.portrait(thing.looks[0], thing.before)._replace(score=name.score)
        while thing.looks and not thing.is_judged:
            region = self.verifier.verify(look := thing.looks.pop(0))
            if region and (thing.has_travelled or _direction(region, look.presence) == "appeared"):
                self._confirm(thing, look, region)
            else:
                thing.denials += 1
        thing.looks = []
        return thing.labels.total() > (0 if thing.has_travelled or thing.under else thing.denials)

    def _since(self, outline: Outline) -> Moment:
        """When this place first looked as it does now. It may have been hidden for a while since."""
        place, difference, first = window(outline.box), self.difference, self.frame.moment
        for moment, pixels in reversed(self.history):
            as_now, as_usual = (
                (largest(np.abs(pixels[place] - one[place])) < 1.5 * difference.limit[place])[outline.pixels]
                for one in (difference.pixels, difference.expected)
            )
            if (as_usual & ~as_now).mean() > 0.4:
                break
            first = moment if as_now.mean() > 0.6 else first
        return first

    def _settle(self, thing: TrackedThing) -> None:
        """It has stopped. It is a thing, or the bare ground where one was, or only light."""
        look, is_known = self._look(thing), bool(thing.under or thing.labels)
        if look.presence > 0 and (is_known or (thing.has_travelled and self._judge(thing))):
            self._lay(thing)
            return
        region = self.verifier.verify(look)
        direction = region and _direction(region, look.presence)
        if region and direction == "gone" and not is_known:
            self._depart(thing, look, region)
        elif (
            region
            and direction != "gone"
            and (direction == "appeared" or is_known or thing.has_travelled or thing.is_split)
        ):
            if thing.is_split and not (is_known or thing.has_travelled):
                thing.start = self._since(thing.outline)
            self._confirm(thing, look, region)
            self._lay(thing)
        else:
            thing.end = self._since(thing.outline)
            self._absorb(thing)
            if is_known or thing.has_travelled:
                self._close(thing)
            elif region:
                self.others.append((thing.start or thing.end, region))

    def _depart(self, ghost: TrackedThing, look: Sighting, region: Region) -> None:
        """Something that was there from the first frame has gone: by itself, or in someone's hands."""
        was = colours_of(ghost.outline, self.difference.expected)
        self._absorb(ghost)
        heirs = [
            (thing, track)
            for thing, track in [*self.recent, *((thing, None) for thing in [*self.tracker.things, *self.resting])]
            if (thing.has_travelled or thing.is_split)
            and abs(thing.born - ghost.born) < RESTING_SECONDS
            and gap(thing.origin, ghost.outline.box) < ghost.size / 2
            and unlikeness(thing.colours, was) < ALIKE
        ]
        heir, track = max(heirs, key=lambda pair: pair[0].largest, default=(None, None))
        if heir:
            heir.start = None
        if track:
            track.start = None
            return
        ghost.start, ghost.end, ghost.looks, ghost.apart = None, self._since(ghost.outline), [], np.inf
        ghost.path, ghost.vectors, ghost.has_travelled = {}, [], False
        self._confirm(ghost, look, region, is_gone=True)
        if (own := self._close(ghost)) and heir:
            heir.stand_in = own

    def _absorb(self, thing: TrackedThing) -> None:
        self.tracker.things.remove(thing)
        others = np.zeros(self.size[::-1], bool)
        for blob in filter(None, (one.blob for one in self.tracker.things)):
            others[window(blob.box)] |= blob.pixels
        thing.under = self.background.absorb(thing.outline, self.frame, self.difference, grown(others, 2))

    def _lay(self, thing: TrackedThing) -> None:
        if self.frame.is_plain and not (thing.portrait and iou(thing.portrait.place, thing.outline.box) > 0.5):
            score = thing.portrait.score if thing.portrait else 0.0
            thing.portrait = self.verifier.portrait(self._look(thing), thing.before)._replace(score=score)
        thing.rested = self._since(thing.outline) if self.history else thing.start
        thing.looks, thing.anchor = [], None
        self._absorb(thing)
        self.resting.append(thing)
        if len(self.resting) > MOST_RESTING:
            self._close(self.resting[0])

    def _close(self, thing: TrackedThing) -> Track | None:
        is_resting, track = thing in self.resting, None
        for group in (group for group in (self.resting, self.tracker.things) if thing in group):
            group.remove(thing)
        least = 0.5 if thing.has_travelled and not thing.is_split else ESTABLISHED_SECONDS
        if thing.apart < least and not thing.labels and (thing.end or thing.is_split):
            if not thing.has_travelled:
                self.background.excuse(thing.outline, self.difference)
        elif not thing.parent and self._judge(thing) and thing.portrait:
            label, is_wanted, is_person = self.verifier.labels(thing)
            box, _, pictures, shown, score = thing.portrait
            names = list(map(self.keep, pictures))
            track = Track(label, thing.start, thing.end, box, names, shown, thing.path, score, is_person, is_wanted)
            if is_resting and not is_person and (thing.start or thing.has_travelled):
                track.left_at = max(filter(None, (thing.start, thing.rested)), key=lambda moment: moment.seconds)
            if thing.stand_in:
                thing.stand_in.is_wanted = False
            self.tracks.append(track)
            self.recent.append((thing, track))
        thing.looks, thing.vectors = [], []  # `recent` keeps the thing, but not its pictures
        thing.portrait = thing.under = thing.anchor = thing.blob = thing.parent = thing.before = None
        return track
