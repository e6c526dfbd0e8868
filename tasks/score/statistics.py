"""The arithmetic behind intervals and rankings."""

from typing import Any, NamedTuple

import numpy as np

RESAMPLES, BINS = 2000, 10


def bootstrap_interval(values: np.ndarray) -> list[float]:
    """The central 95% of the means of seeded resamples."""
    rng = np.random.default_rng(0)
    means = [values[rng.integers(len(values), size=len(values))].mean() for _ in range(RESAMPLES)]
    return [float(bound) for bound in np.percentile(means, [2.5, 97.5])]


class Significance(NamedTuple):
    mean: float
    margin: float  # half of its 95% interval
    p: float  # two-sided


def difference(ours: np.ndarray, theirs: np.ndarray) -> Significance | None:
    """Tests two models' scores (seeds, pairs) on the same pairs. None if neither has a second seed.

    Seeds and pairs are crossed random effects. The variance of the difference is that between seeds, as in Student's
    t-test, plus that between pairs. Both hold the noise of one seed on one pair, so that is taken from the second.
    The degrees of freedom are Satterthwaite's.
    """
    from scipy.special import stdtr, stdtrit

    pairs, freedom = ours.shape[1], len(ours) + len(theirs) - 2
    if not freedom or pairs < 2:
        return None
    deviations = np.concatenate([ours - ours.mean(0), theirs - theirs.mean(0)])
    by_seed, factor = deviations.mean(1, keepdims=True), 1 / len(ours) + 1 / len(theirs)
    of_seeds = factor * np.square(by_seed).sum() / freedom
    of_noise = factor * np.square(deviations - by_seed).sum() / (freedom * (pairs - 1)) / pairs
    by_pair = ours.mean(0) - theirs.mean(0)
    of_pairs = max(0.0, by_pair.var(ddof=1) / pairs - of_noise)
    mean, variance = float(by_pair.mean()), of_seeds + of_pairs
    if variance < 1e-20:
        return Significance(mean, 0.0, float(abs(mean) < 1e-9))
    freedom = variance**2 / (of_seeds**2 / freedom + of_pairs**2 / (pairs - 1))
    error = np.sqrt(variance)
    return Significance(mean, float(stdtrit(freedom, 0.975) * error), float(2 * stdtr(freedom, -abs(mean) / error)))


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """The mean, over the true cases, of the precision among all cases that score at least as high."""
    at_least = len(scores) - np.searchsorted(np.sort(scores), scores[truth])
    true_at_least = truth.sum() - np.searchsorted(np.sort(scores[truth]), scores[truth])
    return float((true_at_least / at_least).mean())


def reliability(probabilities: np.ndarray, outcomes: np.ndarray) -> dict[str, Any]:
    """The expected calibration error, over bins of equal width, and those of the bins that have pairs."""
    places = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    bins = [
        {"pairs": int(rows.sum()), "said": float(probabilities[rows].mean()), "changed": float(outcomes[rows].mean())}
        for rows in (places == place for place in np.unique(places))
    ]
    return {"error": sum(one["pairs"] * abs(one["said"] - one["changed"]) for one in bins) / len(places), "bins": bins}


def auroc(scores: np.ndarray, truth: np.ndarray) -> float:
    """The chance that a true case scores above a false one. A tie counts half."""
    false = np.sort(scores[~truth])
    below = np.searchsorted(false, scores[truth], "left") + np.searchsorted(false, scores[truth], "right")
    return float(below.mean() / 2 / len(false))
