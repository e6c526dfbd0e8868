"""Says what a part of a picture shows, by SigLIP: as exactly as it is sure of, and if the other picture lacks it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.vocabulary import SYNONYMS, TEMPLATES, noun_vectors, nouns
from r3net.regions.moves import PERSON
from r3net.regions.region import Corners, window
from r3net.text.nouns import singular

SHARPNESS = 100.0  # about SigLIP's own
PRIORS = {"common": -0.7, "rare": -2.0}  # logits, by grade
THINGS, SURFACES = ("frequent", "common", "rare"), ("surface",)
MARGIN, CROP_CELLS = 0.15, 10  # around a box, as a share of its longer side
CONTRAST = 0.3  # of the other picture's vector, taken off so that the surroundings count for less
LANDMARKS = ("building", "car", "truck", "boat", "airplane", "person", "swimming pool", "solar panel", "tent", "bridge")
LIKELY, LIKELY_BROAD, SURE = 0.2, 0.5, 0.75  # shares: to give a name, a broad one, and of that name's a narrower one
LIKELY_UNDIVIDED = 0.4
SLOPE, BIAS = 0.45, 0.6  # Platt's scaling, from a share's log-odds to those that the claim is true
MOVERS, MOVER_ODDS = (PERSON, "vehicle"), 5.0
UNDIVIDED = (PERSON, "clutter", "lumber")  # their kinds only help to find them: no guess at age or sex


class Name(NamedTuple):
    label: str
    share: float

    @property
    def score(self) -> float:
        """How likely a claim with this name is true."""
        share = min(self.share, 0.99)
        return float(1 / (1 + np.exp(-SLOPE * np.log(share / (1 - share)) - BIAS)))


def softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits - logits.max(-1, keepdims=True))
    return weights / weights.sum(-1, keepdims=True)


def crop(pixels: np.ndarray, box: Corners) -> np.ndarray:
    """With a margin, and no more than half as long again as it is wide, so that squaring it distorts little."""
    middle, size = np.add(box[:2], box[2:]) / 2, np.subtract(box[2:], box[:2])
    reach = np.maximum(np.maximum(size, size.max() / 1.5) / 2 + MARGIN * size.max(), 6)
    return pixels[window([*(middle - reach), *(middle + reach)])]


class Namer:
    """With `look_for`, it gives those names alone. The usual ones vouch for them, or are their rivals."""

    def __init__(self, encoders: Encoders, look_for: Sequence[str] = ()) -> None:
        self.encoders, self.look_for = encoders, tuple(look_for)
        self.broader = {noun.name: noun.broader for noun in nouns()}
        self.grades = {noun.name: noun.grade for noun in nouns()}
        known = {*self.broader, *self.broader.values()}
        words = (word if word in known or word in SYNONYMS else singular(word) for word in map(str.lower, look_for))
        self.wanted = [SYNONYMS.get(word, word) for word in words]
        self.new = [word for word in dict.fromkeys(self.wanted) if word not in known]
        self.new_vectors = [encoders.words(self.new, TEMPLATES)] if self.new else []
        self.words = [*self.broader, *self.new]

    def lineage(self, name: str) -> list[str]:
        return [name, *self.lineage(self.broader.get(name, ""))] if name else []

    def family(self, name: str) -> str:
        """Gives the broadest plain name for it: "chair" for an armchair, and not "piece of furniture"."""
        return next((one for one in reversed(self.lineage(name)) if one in self.grades), name)

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """Gives, for each name, the words that are it or a kind of it."""
        members: dict[str, list[int]] = {}
        for place, word in enumerate(self.words):
            for name in self.lineage(word):
                members.setdefault(name, []).append(place)
        return members

    @cached_property
    def _families(self) -> np.ndarray:
        return np.unique(list(map(self.family, self.words)), return_inverse=True)[1]

    @cached_property
    def _scoring(self) -> tuple[np.ndarray, np.ndarray]:
        priors = np.array([PRIORS.get(self.grades.get(word, ""), 0) for word in self.words], np.float32)
        return SHARPNESS * np.concatenate([noun_vectors(), *self.new_vectors]).T, priors

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """SigLIP's unit vectors (…, channels) → (…, words)."""
        weights, priors = self._scoring
        return softmax(vectors @ weights + priors)

    def landmark_shares(self, vectors: np.ndarray) -> np.ndarray:
        """(…, names looked for). From above, a coarse cell can tell only a few large things from the ground."""
        known = {place for name in (*LANDMARKS, *self.wanted) for place in self.members[name]}
        known |= {place for place, noun in enumerate(nouns()) if noun.grade not in THINGS}
        shares = np.zeros((*vectors.shape[:-1], len(self.words)), np.float32)
        shares[..., sorted(known)] = softmax(vectors @ self._scoring[0][:, sorted(known)])
        return np.stack([shares[..., self.members[name]].sum(-1) for name in self.wanted], -1)

    def name(self, vector: np.ndarray, other: np.ndarray | None = None, grades: Sequence[str] = THINGS) -> Name | None:
        """`other` is of the same place in the other picture. What shows there too has not come or gone."""
        shares = self.probabilities(vector if other is None else vector - CONTRAST * other)
        if self.look_for:  # one more car among cars is still what the user asked for
            return self._wanted(shares)
        if other is not None:
            here, there = (np.bincount(self._families, self.probabilities(one)) for one in (vector, other))
            shares = shares * (1 - there / (here + 1e-12)).clip(0)[self._families]
        return self.choose(shares, grades)

    def mover(self, vector: np.ndarray, other: np.ndarray) -> Name | None:
        """Names a thing that was seen to move, which is most likely one that moves by itself."""
        shares = self.probabilities(vector - CONTRAST * other)
        shares[[place for name in MOVERS for place in self.members[name]]] *= MOVER_ODDS
        return self._wanted(shares / shares.sum()) if self.look_for else self.choose(shares / shares.sum())

    def _wanted(self, shares: np.ndarray) -> Name | None:
        wanted = [float(shares[self.members[word]].sum()) for word in self.wanted]
        return Name(self.look_for[np.argmax(wanted)], max(wanted)) if max(wanted) >= LIKELY else None

    def kept(self, before: np.ndarray, after: np.ndarray) -> Name | None:
        """Names what both vectors show."""
        old, new = self.probabilities(before), self.probabilities(after)
        here, there = (np.bincount(self._families, shares) for shares in (old, new))
        return self.choose(
            (old + new) * (np.minimum(here, there) / (here + there + 1e-12))[self._families], (*THINGS, *SURFACES)
        )

    def choose(self, shares: np.ndarray, grades: Sequence[str] = THINGS) -> Name | None:
        """Gives the name that the words' shares bear out."""
        likeliest = (self.words[place] for place in np.argsort(-shares)[:20])
        candidates = {name for word in likeliest if self.grades.get(word) in grades for name in self.lineage(word)}
        mass = {name: float(shares[self.members[name]].sum()) for name in sorted(candidates)}
        plain = [name for name in mass if name in self.grades]
        # Names such as "food" gather many small shares, so they are said only if no plain name is likely.
        for names, enough in ((plain, LIKELY), (mass, LIKELY_BROAD)):
            if names and mass[best := max(names, key=mass.__getitem__)] >= enough:
                if best not in UNDIVIDED:
                    return Name(self._narrowed(best, mass), mass[best])
                if mass[best] >= LIKELY_UNDIVIDED:  # its many descriptions gather small shares too
                    return Name(best, mass[best])
        return None

    def _narrowed(self, name: str, mass: dict[str, float]) -> str:
        kinds = [one for one in mass if self.broader.get(one) == name and mass[one] >= SURE * mass[name]]
        return self._narrowed(kinds[0], mass) if kinds else name

    def look(self, places: Sequence[tuple[np.ndarray, Corners]]) -> np.ndarray:
        """A vector for each box of a picture."""
        return self.encoders.crops([crop(pixels, box) for pixels, box in places], CROP_CELLS)
