"""The arithmetic behind intervals and rankings."""

import numpy as np

RESAMPLES = 2000


def bootstrap_interval(values: np.ndarray) -> list[float]:
    """The central 95% of the means of seeded resamples."""
    rng = np.random.default_rng(0)
    means = [values[rng.integers(len(values), size=len(values))].mean() for _ in range(RESAMPLES)]
    return [float(bound) for bound in np.percentile(means, [2.5, 97.5])]


def average_precision(scores: np.ndarray, truth: np.ndarray) -> float:
    """The mean, over the true cases, of the precision among all cases that score at least as high."""
    at_least = len(scores) - np.searchsorted(np.sort(scores), scores[truth])
    true_at_least = truth.sum() - np.searchsorted(np.sort(scores[truth]), scores[truth])
    return float((true_at_least / at_least).mean())
