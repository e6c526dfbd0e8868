"""Something that is being followed, and the geometry of its boxes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import gaussian_filter

from r3net.io.frames.stills import UNTIMED_SECONDS, Frame, Moment
from r3net.regions.region import Corners, Outline, window
from r3net.timeline.background import Plate, Underlay
from r3net.timeline.track import Track

SPEED = 4.0  # the most that a thing moves in a second, in its own sizes
ALIKE = 0.5  # the Bhattacharyya distance between the colours of two views of one thing
SPARSE_SECONDS = 2.5  # between frames; the light may then change in any way, so the model finds the things
LEARNING = 0.06  # the least weight of a frame in a thing's colours
NEVER = 1e6

Box = Sequence[float] | np.ndarray


def area(box: Box) -> float:
    return float(max(0, box[2] - box[0]) * max(0, box[3] - box[1]))


def shared(one: Box, other: Box) -> float:
    return area([*map(max, one[:2], other[:2]), *map(min, one[2:], other[2:])])


def iou(one: Box, other: Box) -> float:
    return (both := shared(one, other)) / (area(one) + area(other) - both)


def centre(box: Box) -> np.ndarray:
    return np.add(box[:2], box[2:]) / 2


def gap(one: Box, other: Box) -> float:
    return float(max(0, *(max(one[axis] - other[axis + 2], other[axis] - one[axis + 2]) for axis in (0, 1))))


def colours_of(outline: Outline, pixels: np.ndarray) -> np.ndarray:
    """The square root of a blurred histogram, so that a dot product compares two."""
    part, mask = np.ascontiguousarray(pixels[window(outline.box)]), outline.pixels.astype(np.uint8)
    counts = cv2.calcHist([part.clip(0, 255)], [0, 1, 2], mask, [8] * 3, [0, 256] * 3).reshape(8, 8, 8)
    counts = gaussian_filter(counts, 0.6)
    return np.sqrt(counts.ravel() / counts.sum())


def unlikeness(one: np.ndarray, other: np.ndarray) -> float:
    return float(np.sqrt(max(0, 1 - one @ other)))


class Sighting(NamedTuple):
    """A view of a thing, kept to show to the model."""

    frame: Frame
    plate: Plate
    outline: Outline
    presence: float  # see `Difference.presence`
    quality: float


class Shot(NamedTuple):
    """A real frame, as a small JPEG file."""

    moment: Moment
    jpeg: bytes


class Portrait(NamedTuple):
    box: Corners  # in the frame's own pixels
    place: Corners  # in the small frame's
    pictures: list[bytes]  # JPEG files: from before and after it came or went, and the thing from close by
    shown: tuple[Moment | None, Moment]  # the first two's frames
    score: float


@dataclass(eq=False)
class TrackedThing:
    """All places are in the small frame's pixels."""

    outline: Outline  # when it was last seen apart from the others
    colours: np.ndarray
    start: Moment | None  # None if it was there from the first frame
    born: float  # when its blob, or the one that it split from, began to move
    seen: float
    parent: "TrackedThing | None" = None  # the resting thing on which it appeared
    is_split: bool = False
    end: Moment | None = None  # the first frame in which it has been missed
    blob: Outline | None = None  # in this frame; it may hold others too
    is_alone: bool = True
    apart: float = 0.0  # seconds
    has_travelled: bool = False
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    labels: Counter[str | None] = field(default_factory=Counter)  # the model's, each time that it confirmed
    denials: int = 0
    looks: list[Sighting] = field(default_factory=list)
    portrait: Portrait | None = None
    anchor: tuple[float, Outline, np.ndarray] | None = None  # since when it has not moved, and how it looked then
    under: Underlay | None = None  # set once it has rested
    rested: Moment | None = None  # when it last came to rest
    stand_in: Track | None = None  # tells that its first place is empty, unless it gets a track of its own
    before: Shot | None = None  # the frame before it came or went
    vectors: list[np.ndarray] = field(
        default_factory=list
    )  # SigLIP's, of its best frames: each (own and plate, channels)
    path: dict[float, Corners] = field(default_factory=dict)  # in the sampled frames, by seconds

    def __post_init__(self) -> None:
        self.origin: Corners = self.outline.box
        self.box = np.array(self.origin, float)  # where it is believed to be
        self.largest = self.pixels

    @property
    def pixels(self) -> int:
        return int(self.outline.pixels.sum())

    @property
    def is_judged(self) -> bool:
        """Whether the model has said the same of it twice, or has been asked three times."""
        return max(self.labels.values(), default=0) > 1 or self.labels.total() + self.denials > 2 - (not self.labels)

    @property
    def label(self) -> str | None:
        return next((label for label, _ in self.labels.most_common() if label), None)

    @property
    def size(self) -> float:
        return float(np.sqrt(area(self.box)))

    def predicted(self, seconds: float) -> np.ndarray:
        return self.box + np.tile(self.velocity, 2) * min(seconds - self.seen, 1.0)

    def cost(self, blob: Outline, colours: np.ndarray, seconds: float) -> float:
        expected, elapsed = self.predicted(seconds), seconds - self.seen
        size, unlike = max(self.size, np.sqrt(area(blob.box))), unlikeness(self.colours, colours)
        distance = np.linalg.norm(centre(expected) - centre(blob.box)) / size
        touches = shared(expected, blob.box) > 0 or (not self.end and shared((self.blob or self).box, blob.box) > 0)
        growth = abs(np.log(blob.pixels.sum() / self.pixels))
        may_jump = elapsed <= UNTIMED_SECONDS and distance < 0.5 + SPEED * min(elapsed, 0.25 if self.end else 3)
        may_stay = touches and (unlike < 0.8 or (elapsed <= SPARSE_SECONDS and not self.end))
        if not (may_stay or (may_jump and unlike < ALIKE and growth < 1.5)):
            return NEVER
        return float(min(distance, 3) + 1 - iou(expected, blob.box) + 3 * unlike + 0.5 * growth + bool(self.end))

    def follow(self, blob: Outline, colours: np.ndarray, seconds: float, step: float) -> None:
        # Of two opposite edges the slower counts: a blob that grows or breaks has not moved.
        moves = (np.array(blob.box) - self.box).reshape(2, 2)
        moves = np.where(moves[0] * moves[1] > 0, np.sign(moves[0]) * np.abs(moves).min(0), 0)
        self.velocity = (self.velocity + moves / max(seconds - self.seen, 1e-3)) / 2
        self.outline, self.box = blob, np.array(blob.box, float)
        # A long mean, so that a moment in another's company does not make it look like them.
        self.colours = self.colours + max(LEARNING, step / (self.apart + step + 1e-9)) * (colours - self.colours)
        self.colours /= np.linalg.norm(self.colours)
        self.largest, self.apart = max(self.largest, self.pixels), self.apart + step
        self.has_travelled |= shared(self.origin, blob.box) < 0.2 * min(area(self.origin), area(blob.box))
        self.blob, self.is_alone, self.seen, self.end = blob, True, seconds, None

    def share(self, blob: Outline, moment: Moment, is_evident: bool) -> None:
        if self.has_travelled:
            box, low, high = self.predicted(moment.seconds), np.array(blob.box[:2]), np.array(blob.box[2:])
            self.box = box + np.tile((np.maximum(low - box[:2], 0) + np.minimum(high - box[2:], 0)), 2)
        self.velocity *= 0.9 if is_evident else 0
        self.blob, self.is_alone = blob, False
        self.seen, self.end = moment.seconds, None if is_evident else self.end or moment

    def take_in(self, piece: "TrackedThing") -> None:
        if self.start and (piece.start is None or piece.start.seconds < self.start.seconds):
            self.start, self.before = piece.start, piece.before
        self.path, self.vectors = piece.path | self.path, self.vectors + piece.vectors
        self.labels, self.portrait = self.labels + piece.labels, self.portrait or piece.portrait
