"""Splits changed patches into the things that each image shows there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from r3net.predictors.general.colours import colour_shares
from r3net.predictors.general.frames import MEANING
from r3net.predictors.general.pair import FINE, AlignedPair, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.words import unit
from r3net.regions.moves import ALIKE, Appearance
from r3net.regions.region import Corners, Outline, Region, components, painted, window

LEAST_PART = 0.2  # of a patch; a smaller part is the rim of a larger one
LEAST_NAMED = 1.5 * FINE**2  # a smaller thing is a few pixels to SigLIP
MOST_PARTED = 4
MOST_COMPARED = 16  # things of each image; the others are only called gone or appeared


@dataclass(eq=False)
class Thing:
    pair: AlignedPair
    side: int  # 0 in the before image, and 1 in the after image
    mask: np.ndarray  # on the fine grid, over the after image
    score: float

    @cached_property
    def area(self) -> int:
        return int(self.mask.sum())

    @property
    def weight(self) -> float:
        return self.score * self.area

    @cached_property
    def box(self) -> Corners:
        left, top, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        return left, top, left + width, top + height

    def outline(self, side: int, size: tuple[int, int]) -> Outline:
        """Where its place is in either image, at that size."""
        moved = None if side else Outline.of(self.pair.in_before(self.mask) > 0.4)
        return (moved or Outline(self.box, self.mask[window(self.box)])).scaled(self.pair.fine[::-1], size)

    @cached_property
    def embedding(self) -> np.ndarray:
        weights = resize(self.mask, self.pair.grid) ** 2
        return unit(np.tensordot(weights, self.pair.patches[self.side, MEANING]))

    @cached_property
    def colours(self) -> np.ndarray:
        core = cv2.erode(self.mask.view(np.uint8), np.ones((3, 3)))
        inside = resize(core if core.sum() > self.area / 4 else self.mask, self.pair.shape)
        return colour_shares(self.pair.lit[self.side][inside >= inside.max() / 2][::3])

    @cached_property
    def appearance(self) -> Appearance:
        return Appearance(self.embedding, self.colours, self.area >= LEAST_NAMED / 2)

    def overlap(self, other: "Thing") -> float:
        """Gives the shared area, as a share of the smaller."""
        return int((self.mask & other.mask).sum()) / min(self.area, other.area)

    def is_near(self, other: "Thing", gap: int) -> bool:
        return bool((cv2.dilate(self.mask.view(np.uint8), np.ones((2 * gap + 1,) * 2)) & other.mask).any())


def _parts(pair: AlignedPair, odds: Odds, patch: np.ndarray, score: float) -> Iterator[Thing]:
    kept = []
    for side in (0, 1):
        numbers, boxes = components(patch & ((odds.things[side] > 0) | (odds.things[side] >= odds.things[1 - side])))
        areas = np.bincount(numbers.ravel(), minlength=len(boxes) + 1)[1:]
        large = np.flatnonzero(areas >= LEAST_PART * patch.sum())
        if not len(large) and odds.things[side][patch].mean() >= odds.things[1 - side][patch].mean():
            kept.append((side, patch))
        kept += [(side, numbers == number + 1) for number in large]
    # What is left over goes to the nearest part.
    away = np.array([cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, 3) for _, mask in kept])
    for (side, _), own in zip(kept, away, strict=True):
        yield Thing(pair, side, patch & (own == away.min(0)), score)


def _parted(thing: Thing, others: list[Thing]) -> list[Thing]:
    """Things that touch are one patch. The other image may show them apart, and so tell which part is which."""
    pair = thing.pair
    if len(others) < 2:
        return [thing]
    alike = np.array([resize(pair.patches[thing.side, MEANING] @ one.embedding, pair.fine) for one in others])
    nearest = alike.argmax(0)
    shares = np.bincount(nearest[thing.mask & (alike.max(0) > ALIKE)], minlength=len(others)) / thing.area
    first, second = np.argsort(-shares)[:2]
    if shares[second] < LEAST_PART / 2 or others[first].embedding @ others[second].embedding > ALIKE:
        return [thing]
    is_first = alike[first] >= alike[second]
    return [Thing(pair, thing.side, thing.mask & part, thing.score) for part in (is_first, ~is_first)]


def find_things(pair: AlignedPair, odds: Odds, regions: Sequence[Region], size: tuple[int, int]) -> list[list[Thing]]:
    """Gives the things of the before image, and those of the after image, each the weightiest first."""
    fine, things = (pair.fine[1], pair.fine[0]), list[Thing]()
    for region in regions:
        things += _parts(pair, odds, painted([region.at(region.outline.scaled(size, fine))], fine), region.score)
    things.sort(key=lambda thing: -thing.weight)
    sides = [[thing for thing in things if thing.side == side] for side in (0, 1)]
    return [
        [part for thing in own[:MOST_PARTED] for part in _parted(thing, others[:MOST_PARTED])] + own[MOST_PARTED:]
        for own, others in (sides, sides[::-1])
    ]
