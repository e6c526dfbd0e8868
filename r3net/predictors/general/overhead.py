"""Land seen from above, in two seasons. Fields and trees never look the same twice, so pixels say little there.

Made-up scenes did not teach the scorer this. The weights here were chosen on validation pairs of aerial photographs.
"""

from collections.abc import Iterator
from functools import cached_property

import cv2
import numpy as np

from r3net.predictors.general.colours import colour_name, colour_shares
from r3net.predictors.general.frames import MEANING
from r3net.predictors.general.naming import SHARPNESS, SURE, Name, Namer, softmax
from r3net.predictors.general.pair import FINE, AlignedPair, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.surfaces import Surface, solid
from r3net.predictors.general.vocabulary import FROM_ABOVE, LAND_KINDS, land_vectors, view_vectors
from r3net.regions.change import Change

KINDS = list(LAND_KINDS)
THINGS = ("building", "road", "construction site", "solar panel", "boat", "airplane")
GROUNDS = ("forest", "open ground", "water", "mud", "burnt ground")  # which become one another
# Kinds that count together, whether they came or went, and their least net gain and area, as shares of the whole.
SPREADS = ((("water",), 1, 0.05, 0.02), (("water",), -1, 0.15, 0.15), (("mud", "burnt ground"), 1, 0.12, 0.12))
# What it counts, beside the features' distance, that a kind came or went. A season can fake some, and not others.
WEIGHTS = dict.fromkeys((*THINGS, *GROUNDS[2:]), 0.25) | {"building": 0.35, "forest": 0.15}
DRIFT_WEIGHT, LEAST_DISTANCE, WANTED_WEIGHT, LEAST_WANTED = 0.4, 0.6, 0.8, 0.95
STEEPNESS, AT_THRESHOLD = 15.0, -1.0  # from a margin to log-odds
LEAST_GAIN, SPREADING_GAIN = 0.45, 0.3  # of a kind's share in a place
LEAST_CLOUD = 0.02  # of the picture; less is a white roof


def is_from_above(pair: AlignedPair, namer: Namer) -> bool:
    whole = namer.encoders.meanings(np.array([frame.values.mean((0, 1)) for frame in pair.frames]))
    return bool((view_vectors() @ whole.sum(0)).argmax() < len(FROM_ABOVE))


def _kind_shares(vectors: np.ndarray) -> np.ndarray:
    starts = np.cumsum([0, *map(len, LAND_KINDS.values())])[:-1]
    return np.add.reduceat(softmax(SHARPNESS * vectors @ land_vectors().T), starts, -1)


class Land:
    def __init__(self, pair: AlignedPair, namer: Namer) -> None:
        self.pair, self.namer = pair, namer

    @cached_property
    def kinds(self) -> np.ndarray:
        """(2, rows, columns, kinds)"""
        return self.pair.cover(_kind_shares)

    @cached_property
    def gains(self) -> np.ndarray:
        """(rows, columns, kinds or names looked for): each one's share after, less its share before."""
        before, after = self.pair.cover(self.namer.landmark_shares) if self.namer.look_for else self.kinds
        return after - before

    @cached_property
    def cloud(self) -> np.ndarray:
        """Marks, on the fine grid: where either image is under cloud, or at its rim."""
        cloud, dark = (self.kinds[..., KINDS.index(kind)] for kind in ("cloud", "darkness"))
        shares = np.max([cv2.blur(one, (3, 3)) for one in cloud + dark * (cloud > 0.1)], 0)
        hidden = (shares > 0.5) & self.pair.telling
        hidden &= hidden.mean() >= LEAST_CLOUD
        return resize(cv2.dilate(hidden.view(np.uint8), np.ones((3, 3))), self.pair.fine) > 0.25

    def _built(self) -> float:
        """Gives the share of the picture that things have gained or lost."""
        things = self.gains if self.namer.look_for else self.gains[..., [KINDS.index(kind) for kind in THINGS]]
        return abs(float(things.sum(2).mean()))

    def odds(self) -> Odds:
        """The features' distance leads, and counts for more where the kind of land is another."""
        weights = [WANTED_WEIGHT] if self.namer.look_for else [WEIGHTS.get(kind, 0) for kind in KINDS]
        season = self.pair.drift * (1 - self._built() ** 2)  # where all is built over, the drift is no season's
        margin = self.pair.distances[MEANING] - DRIFT_WEIGHT * season + (np.abs(self.gains) * weights).max(2)
        margin = resize(margin - (LEAST_WANTED if self.namer.look_for else LEAST_DISTANCE), self.pair.fine)
        return Odds(STEEPNESS * cv2.blur(margin, (2 * FINE - 1,) * 2) + AT_THRESHOLD, np.zeros((2, *margin.shape)))

    def _mean_gains(self, mask: np.ndarray) -> dict[str, float]:
        weights = resize(mask, self.pair.grid) ** 2
        return dict(zip(self.namer.look_for or KINDS, np.tensordot(weights / weights.sum(), self.gains), strict=True))

    def claim(self, mask: np.ndarray) -> Change | None:
        """Says what came or went there, or which ground became which. `mask` is on the fine grid."""
        gains = self._mean_gains(mask)
        things = self.namer.look_for or THINGS
        came, went = max(things, key=gains.__getitem__), min(things, key=gains.__getitem__)
        # Built land is hard to tell apart, so one kind that passes for another is no change of either.
        if abs(net := float(sum(map(gains.__getitem__, things)))) >= LEAST_GAIN:
            name = Name(came, min(net, gains[came])) if net > 0 else Name(went, min(-net, -gains[went]))
            return Change("appeared" if net > 0 else "gone", name.label, label_score=name.score)
        if self.namer.look_for:
            return None
        came, went = max(GROUNDS, key=gains.__getitem__), min(GROUNDS, key=gains.__getitem__)
        name = Name(came, float(min(gains[came], -gains[went])))
        return Change("replaced", came, went, label_score=name.score) if name.share >= SURE else None

    def surfaces(self) -> Iterator[Surface]:
        """Finds a flood, a dried lake, a mud flow or a burn. A dark field may pass for any, so they must cover much."""
        clear = self.pair.telling & (resize(self.cloud, self.pair.grid) < 0.5)
        for kinds, sign, least_gain, least_area in SPREADS:
            gains = sign * self.gains[..., [KINDS.index(kind) for kind in kinds]].sum(2) * clear
            mask = solid(gains > SPREADING_GAIN)
            if gains.sum() >= least_gain * clear.sum() and mask.sum() >= least_area * clear.sum():
                # SigLIP confuses mud with ash, but ash has no hue.
                colour = colour_name(colour_shares(resize(self.pair.frames[1].pixels, self.pair.grid)[mask] / 255))
                kind, others = kinds[-(colour in ("grey", "black"))], self._mean_gains(mask)
                other = min(GROUNDS[:2], key=lambda ground: sign * others[ground])
                share = float(0.5 + gains[mask].mean() / 2)
                label, was = (kind, other)[::sign]
                yield Surface(Change("replaced", label, was, label_score=Name(kind, share).score), mask, share)
