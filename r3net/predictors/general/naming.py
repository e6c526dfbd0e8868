"""Says what a part of a picture shows, by SigLIP: as exactly as it is sure of."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.vocabulary import SYNONYMS, TEMPLATES, noun_vectors, nouns
from r3net.regions.region import Corners, window
from r3net.text.nouns import singular

SHARPNESS = 100.0  # about SigLIP's own
PRIORS = {"frequent": 0.0, "common": -0.7, "rare": -2.0, "ground": 0.0}  # logits
MARGIN, CROP_CELLS = 0.15, 14  # around a box, as a share of its longer side
LANDMARKS = ("building", "car", "truck", "boat", "airplane", "person", "swimming pool", "solar panel", "tent", "bridge")
LIKELY_LANDMARK = LIKELY_BROAD = 0.5
LIKELY, SURE = 0.2, 0.75  # probabilities: to give a name, and of that name's to give a narrower one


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
        known = {*self.broader, *self.broader.values()}
        words = (word if word in known or word in SYNONYMS else singular(word) for word in map(str.lower, look_for))
        self.wanted = [SYNONYMS.get(word, word) for word in words]
        self.new = [word for word in dict.fromkeys(self.wanted) if word not in known]
        self.new_vectors = [encoders.words(self.new, TEMPLATES)] if self.new else []

    def _lineage(self, name: str) -> list[str]:
        return [name, *self._lineage(self.broader.get(name, ""))] if name else []

    def is_person(self, name: str | None) -> bool:
        return "person" in self._lineage(name or "")

    @cached_property
    def _members(self) -> dict[str, list[int]]:
        """Gives, for each name, the words that are it or a kind of it."""
        members: dict[str, list[int]] = {}
        for place, word in enumerate([*self.broader, *self.new]):
            for name in self._lineage(word):
                members.setdefault(name, []).append(place)
        return members

    @cached_property
    def _scoring(self) -> tuple[np.ndarray, np.ndarray]:
        priors = np.array([*(PRIORS[noun.grade] for noun in nouns()), *[0] * len(self.new)], np.float32)
        return SHARPNESS * np.concatenate([noun_vectors(), *self.new_vectors]).T, priors

    def probabilities(self, vectors: np.ndarray) -> np.ndarray:
        """SigLIP's unit vectors (…, channels) → (…, words)."""
        weights, priors = self._scoring
        return softmax(vectors @ weights + priors)

    def wanted_shares(self, vectors: np.ndarray) -> np.ndarray:
        """(…, names looked for)"""
        shares = self.probabilities(vectors)
        return np.stack([shares[..., self._members[word]].sum(-1) for word in self.wanted], -1)

    def landmark_shares(self, vectors: np.ndarray) -> np.ndarray:
        """(…, keypoints or names looked for). A coarse cell can tell only a few large things from the ground."""
        words = [self._members[name] for name in self.wanted or LANDMARKS]
        known = {place for name in (*LANDMARKS, *self.wanted) for place in self._members[name]}
        known |= {place for place, noun in enumerate(nouns()) if noun.grade == "ground"}
        shares = np.zeros((*vectors.shape[:-1], len(self._scoring[1])), np.float32)
        shares[..., sorted(known)] = softmax(vectors @ self._scoring[0][:, sorted(known)])
        return np.stack([shares[..., places].sum(-1) for places in words], -1)

    def landmark(self, vector: np.ndarray) -> str | None:
        shares = self.landmark_shares(vector)
        return (self.look_for or LANDMARKS)[shares.argmax()] if shares.max() >= LIKELY_LANDMARK else None

    def label(self, vector: np.ndarray, least: float = LIKELY) -> str | None:
        if self.look_for:
            shares = self.wanted_shares(vector)
            return self.look_for[shares.argmax()] if shares.max() >= least else None
        shares = self.probabilities(vector)
        said = {noun.name for noun in nouns() if noun.grade != "ground"}
        likeliest = (nouns()[place].name for place in np.argsort(-shares)[:20])
        candidates = {name for word in likeliest if word in said for name in self._lineage(word)}
        mass = {name: float(shares[self._members[name]].sum()) for name in sorted(candidates)}
        # Names such as "food" gather many small shares, so they are said only if no plain name is likely.
        for names, enough in ((candidates & said, least), (candidates - said, LIKELY_BROAD)):
            if names and mass[best := max(sorted(names), key=mass.__getitem__)] >= enough:
                return "person" if self.is_person(best) else self._narrowed(best, mass)  # no guess at age or sex
        return None

    def _narrowed(self, name: str, mass: dict[str, float]) -> str:
        kinds = [one for one in mass if self.broader.get(one) == name and mass[one] >= SURE * mass[name]]
        return self._narrowed(kinds[0], mass) if kinds else name

    def look(self, places: Sequence[tuple[np.ndarray, Corners]]) -> np.ndarray:
        """A vector for each box of a picture."""
        return self.encoders.crops([crop(pixels, box) for pixels, box in places], CROP_CELLS)

    def name(self, places: Sequence[tuple[np.ndarray, Corners]]) -> list[str | None]:
        return list(map(self.label, self.look(places)))
