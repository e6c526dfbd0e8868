"""The threshold, from the good images alone: each is scored against the others, as a new one would be."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import stdtr, stdtrit

PEAK_CELLS = 8
# Squared distances between unit vectors. Frames that hardly differ must not make a flicker a change.
LEAST_TYPICAL, LONE_TYPICAL = 0.12, 0.4
EVENNESS = 0.5  # of a typical peak, added to each place's usual distance, so that no place gets too touchy
USUAL_SPREAD, USUAL_WEIGHT = 0.18, 20  # of good images' log scores, and for how many images that guess counts
LEAST_ABOVE = 3  # good images that outscore the threshold, for it to be read off their scores
WRONG_SPREADS, WRONG_RATIO, LEAST_TO_JUDGE = 3.0, 1.8, 4
MOST_NAMED = 10


def peak(values: np.ndarray) -> np.ndarray:
    """The mean of the highest few, along the last axis."""
    return np.sort(values)[..., -PEAK_CELLS:].mean(-1)


def some_of(names: Sequence[str]) -> str:
    return ", ".join(names[:MOST_NAMED]) + f" and {len(names) - MOST_NAMED:,} more" * (len(names) > MOST_NAMED)


def images_needed(false_alarms: float) -> int:
    """A new image outscores n others of its kind once in n + 1 times."""
    return max(2, math.ceil(1 / false_alarms - 1 - 1e-9))


class LogScores(NamedTuple):
    """Good images' log scores, by measures that no one image can move far."""

    middle: float
    spread: float
    images: int

    @classmethod
    def of(cls, scores: np.ndarray) -> "LogScores":
        logs = np.log(scores.clip(1e-3)) if len(scores) else np.zeros(1)
        own = (np.quantile(logs, 0.75) - np.median(logs)) / 0.6745  # the deviation of their upper half, were it normal
        spread = (len(scores) * own + USUAL_WEIGHT * USUAL_SPREAD) / (len(scores) + USUAL_WEIGHT)
        # A few images that are very alike were likely taken together, and the line will vary more.
        return cls(float(np.median(logs)), max(float(spread), USUAL_SPREAD), len(logs))

    def _scale(self) -> tuple[float, float]:
        """A new image's log score follows Student's t, with these degrees of freedom and this scale."""
        return (self.images + USUAL_WEIGHT) / 2, self.spread * math.sqrt(1 + 1.6 / self.images)

    def exceeded_by(self, share: float) -> float:
        freedom, scale = self._scale()
        return math.exp(self.middle - scale * stdtrit(freedom, share))

    def share_above(self, score: float) -> float:
        freedom, scale = self._scale()
        return float(stdtr(freedom, (self.middle - math.log(score)) / scale))


def _looks_wrong(scores: np.ndarray) -> np.ndarray:
    usual = LogScores.of(scores)
    limit = max(0, usual.middle) + max(WRONG_SPREADS * usual.spread, math.log(WRONG_RATIO))
    return (scores > math.exp(limit)) & (len(scores) >= LEAST_TO_JUDGE)


def _threshold(scores: np.ndarray, false_alarms: float) -> float:
    rank = math.ceil((len(scores) + 1) * (1 - false_alarms) - 1e-9)
    if len(scores) - rank >= LEAST_ABOVE:  # the conformal quantile, which assumes nothing of their shape
        return float(np.sort(scores)[max(1, rank) - 1])
    return LogScores.of(scores).exceeded_by(false_alarms)


def with_defects(threshold: float, good: np.ndarray, defects: np.ndarray) -> float:
    """Moves the threshold to where the shares of good parts rejected and of these defects passed have the least sum."""
    if defects.min() > threshold:
        return math.sqrt(threshold * defects.min())
    usual, tried = LogScores.of(good), [threshold, *(0.99 * defects[(defects > 0) & (defects <= threshold)]).tolist()]
    return min(tried, key=lambda one: usual.share_above(one) + float(np.mean(defects <= one)))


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
        scales = typical.clip(LEAST_TYPICAL)[:, None]
        scores = peak((held_out / scales).max(1))
        is_wrong = _looks_wrong(scores)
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
            said.append(
                f"Among the normal images, these look wrong: {some_of(wrong)}. "
                "The threshold leaves them out, but what they show passes as normal. Remove them if it should not."
            )
        return said
