"""The threshold, from the good images alone: each is scored against the others, as a new one would be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

PEAK_CELLS = 8
# Squared distances between unit vectors. Frames that hardly differ must not make a flicker a change.
LEAST_TYPICAL, LONE_TYPICAL = 0.12, 0.4
EVENNESS = 0.5  # of a typical peak, added to each place's usual distance, so that no place gets too touchy
PLACE_MARGIN = 1.2  # a known look in a wrong place counts for less than an unknown look
USUAL_SPREAD, USUAL_WEIGHT = 0.2, 3  # of good images' log scores, and for how many images that guess counts
WRONG_SPREADS, WRONG_RATIO, LEAST_TO_JUDGE = 3.0, 1.8, 4
MOST_NAMED = 10


def peak(values: np.ndarray) -> np.ndarray:
    """The mean of the highest few, along the last axis."""
    return np.partition(values, -PEAK_CELLS)[..., -PEAK_CELLS:].mean(-1)


def images_needed(false_alarms: float) -> int:
    """A new image outscores n others of its kind once in n + 1 times."""
    return max(2, math.ceil(1 / false_alarms - 1 - 1e-9))


def _looks_wrong(scores: np.ndarray) -> np.ndarray:
    if len(scores) < LEAST_TO_JUDGE:
        return np.zeros(len(scores), bool)
    gaps = np.log(scores.clip(1e-3))
    spread = 1.4826 * np.median(np.abs(gaps - np.median(gaps)))
    return gaps - max(0, np.median(gaps)) > max(WRONG_SPREADS * spread, math.log(WRONG_RATIO))


def _threshold(scores: np.ndarray, false_alarms: float) -> float:
    if len(scores) >= images_needed(false_alarms):  # the conformal quantile
        rank = math.ceil((len(scores) + 1) * (1 - false_alarms) - 1e-9)
        return float(np.sort(scores)[max(1, rank) - 1])
    # Too few. The log scores' tail is taken to be exponential, and followed on from the highest.
    logs = np.log(scores.clip(0.5)) if len(scores) else np.zeros(1)
    spread = math.sqrt((len(logs) * logs.var() + USUAL_WEIGHT * USUAL_SPREAD**2) / (len(logs) - 1 + USUAL_WEIGHT))
    return math.exp(logs.max() - spread / 2 * math.log((len(logs) + 1) * false_alarms))


def _tolerances(held_out: np.ndarray, grid: tuple[int, int], evenness: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """More where the good images vary, as at a print or a glint. Gives it from all of them, and from all but each."""
    usual = ndimage.gaussian_filter(held_out.reshape(-1, 2, *grid), 1.0, axes=(2, 3)).reshape(held_out.shape)
    total = usual.sum(0)
    return 1 + total / max(1, len(usual)) / evenness, 1 + (total - usual) / max(1, len(usual) - 1) / evenness


class NormalThresholds(NamedTuple):
    """Scores are in units of a typical good image's."""

    units: np.ndarray  # (2, cells): what each of a match's two distances is multiplied by
    scores: np.ndarray  # of the good images
    is_wrong: np.ndarray
    threshold: float
    false_alarms: float

    @classmethod
    def of(cls, held_out: np.ndarray, weights: np.ndarray, false_alarms: float) -> "NormalThresholds":
        """`held_out` is (images, 2, cells), empty for one good image. `weights` is (rows, columns), 0 to ignore."""
        grid, weights = (weights.shape[0], weights.shape[1]), weights.ravel()
        held_out = held_out * weights
        typical = np.median(peak(held_out), 0) if len(held_out) else np.full(2, LONE_TYPICAL, np.float32)
        tolerance, of_others = _tolerances(held_out, grid, EVENNESS * typical.clip(LEAST_TYPICAL)[:, None])
        if len(held_out):
            typical = np.median(peak(held_out := held_out / of_others), 0)
        scales = (typical.clip(LEAST_TYPICAL) * np.array([1, PLACE_MARGIN], np.float32))[:, None]
        scores = peak((held_out / scales).max(1))
        is_wrong = _looks_wrong(scores)  # the threshold rests on the highest scores, so one stray would set it alone
        threshold = _threshold(scores[~is_wrong], false_alarms)
        threshold = max(threshold, 1.0 if typical[0] < LEAST_TYPICAL else 1e-3)
        return cls(weights / tolerance / scales, scores, is_wrong, threshold, false_alarms)

    def strength(self, distances: np.ndarray) -> np.ndarray:
        return (distances * self.units).max(0)

    def warnings(self, names: Sequence[str], is_pinned: bool) -> list[str]:
        said, needed = [], images_needed(self.false_alarms)
        if len(names) < needed and not is_pinned:
            count = f"{len(names):,} different normal images are" if names[1:] else "One normal image is"
            said.append(
                f"{count} too few to promise --false-alarms {self.false_alarms:g}, which takes {needed:,}. "
                "The threshold is an estimate. Add more."
            )
        if wrong := [names[image] for image in np.argsort(-self.scores) if self.is_wrong[image]]:
            rest = f" and {len(wrong) - MOST_NAMED:,} more" * (len(wrong) > MOST_NAMED)
            said.append(
                f"Among the normal images, these look wrong: {', '.join(wrong[:MOST_NAMED])}{rest}. "
                "The threshold leaves them out, but what they show passes as normal. Remove them if it should not."
            )
        return said
