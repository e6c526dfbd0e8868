"""Changes that cover much of a photograph, which the scorer takes for its usual noise: a floor, a wall, a heap.

Every cell of both images is named. The names' areas and colours are then compared, which needs no exact alignment.
"""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from r3net.predictors.general.colours import colour_name, colour_shares
from r3net.predictors.general.naming import SURFACES, THINGS, Name, Namer
from r3net.predictors.general.pair import AlignedPair, resize
from r3net.predictors.general.pixels import DARK
from r3net.predictors.general.scorer import Odds
from r3net.regions.change import Change

LEAST_AREA, MOST_THINGS = 0.04, 0.15  # of the picture
MOST_LEFT = 0.3  # of a thing's area, that the other image may still show
PRESENT = 0.4  # a name's share of a cell
STEADY = 0.15  # of the cells: those whose hue changed least show the light's
NEW_COLOUR = 14.0  # a distance in CIELAB, where lightness counts for less
LIGHTNESS = 0.5


class Surface(NamedTuple):
    change: Change
    mask: np.ndarray  # on the grid
    score: float  # how plainly the cells bear the name


def solid(mask: np.ndarray) -> np.ndarray:
    """Drops the specks, since a name bleeds into scattered cells."""
    return mask & (cv2.blur(mask.astype(np.float32), (3, 3)) > 0.5)


def recoloured(pair: AlignedPair) -> np.ndarray:
    """Marks the cells whose surface has another colour, once the light is evened out."""
    old, new = pair.aligned([frame.colours for frame in pair.frames])
    ratios = np.log((new + DARK) / (old + DARK))[pair.telling]
    hues = ratios - ratios.mean(1, keepdims=True)
    shifts = np.linalg.norm(hues, axis=1)
    gain = np.exp(np.median(ratios.mean(1)) + hues[shifts <= np.quantile(shifts, STEADY)].mean(0))
    was, now = (cv2.cvtColor(one.clip(0, 1), cv2.COLOR_RGB2Lab) for one in ((old + DARK) * gain - DARK, new))
    return pair.telling & (np.linalg.norm((now - was) * (LIGHTNESS, 1, 1), axis=2) > NEW_COLOUR)


def is_beyond(new_colour: np.ndarray, odds: Odds) -> bool:
    """Whether the new colours cover more than a few things would, or lie where the scorer found none."""
    found = cv2.dilate(resize(odds.changed > 0, new_colour.shape), np.ones((3, 3))) > 0
    return bool(new_colour.mean() >= MOST_THINGS or (new_colour & ~found).mean() >= LEAST_AREA)


class Surfaces:
    def __init__(self, pair: AlignedPair, namer: Namer) -> None:
        self.pair, self.namer = pair, namer
        whole = [frame.spread(namer.probabilities(frame.meanings)) for frame in pair.frames]
        self.areas = np.array([shares.mean((0, 1)) for shares in whole])  # (2, words), also of what left the view
        self.shares = pair.aligned(whole) * pair.telling[..., None]
        # A thing at the rim of the view may only have left it.
        self._inner = cv2.erode(pair.telling.view(np.uint8), np.ones((5, 5)), borderValue=0)

    @property
    def in_common(self) -> float:
        """The share of the two pictures that goes by the same names."""
        families = {self.namer.family(word) for word, grade in self.namer.grades.items() if grade != "nothing"}
        return sum(self.areas[:, self.namer.members[family]].sum(1).min() for family in families)

    def _name(self, side: int, mask: np.ndarray, family: str) -> str:
        shares, words = np.zeros(self.areas.shape[1]), self.namer.members[family]
        shares[words] = self.shares[side][mask][:, words].sum(0)
        name = self.namer.choose(shares / shares.sum(), (*THINGS, *SURFACES))
        return name.label if name else family

    def _colour(self, side: int, mask: np.ndarray) -> str | None:
        pixels = self.pair.aligned([resize(frame.pixels, frame.grid) / 255 for frame in self.pair.frames])
        return colour_name(colour_shares(pixels[side][mask]))

    def _came_or_went(self, family: str, present: np.ndarray) -> Iterator[Surface]:
        areas = self.areas[:, self.namer.members[family]].sum(1)
        side = int(areas.argmax())
        mask, left = solid(present[side] - present[1 - side] > PRESENT), areas[1 - side] / areas[side]
        if mask.mean() >= LEAST_AREA and left <= MOST_LEFT:
            name = Name(
                self._name(side, mask, family),
                float(present[side][mask].mean() * (1 - left) * self._inner[mask].mean() ** 0.5),
            )
            yield Surface(Change("appeared" if side else "gone", name.label, label_score=name.score), mask, name.share)

    def _new_state(self, family: str, present: np.ndarray, new_colour: np.ndarray) -> Iterator[Surface]:
        both = solid(present.min(0) > PRESENT)
        if both.mean() < LEAST_AREA:
            return
        was, now = (self._name(side, both, family) for side in (0, 1))
        score = Name(family, share := float(present.min(0)[both].mean())).score
        if family not in (was, now) and was != now and self.namer.grades[family] in SURFACES:
            yield Surface(Change("replaced", now, was, label_score=score), both, share)
        elif (mask := solid(both & new_colour)).mean() >= max(LEAST_AREA, PRESENT * both.mean()):
            had, colour = (self._colour(side, mask) for side in (0, 1))
            label = was if was == now else family
            if had and colour and had != colour:
                yield Surface(Change("recoloured", label, had, colour, label_score=score), mask, share)
            else:
                yield Surface(Change("changed", label, None, colour, label_score=score), mask, share)

    def find(self, new_colour: np.ndarray, with_things: bool) -> list[Surface]:
        """Gives the largest first. What a larger change covers or uncovers has not come or gone."""
        found: list[Surface] = []
        for family in sorted(
            {self.namer.family(self.namer.words[word]) for word in np.argsort(-self.areas.max(0))[:20]}
        ):
            present, grade = self.shares[..., self.namer.members[family]].sum(3), self.namer.grades.get(family)
            if grade in THINGS and with_things:
                found += self._came_or_went(family, present)
            if grade in (*THINGS, *SURFACES):
                found += self._new_state(family, present, new_colour)
        kept, taken = [], np.zeros(self.pair.grid, bool)
        for surface in sorted(found, key=lambda one: -one.mask.sum() * one.score):
            if taken[surface.mask].mean() < MOST_LEFT:
                kept.append(surface)
                taken |= surface.mask
        return kept
