"""CIDEr, by pycocoevalcap."""

import numpy as np
from pycocoevalcap.cider.cider import Cider


def cider_by_pair(captions: list[str], references: list[list[str]]) -> np.ndarray:
    """pycocoevalcap's CIDEr-D × 100, of normalised text. The corpus's score is the mean."""
    if not any(map(any, references)):  # it raises on references with no words at all
        return np.zeros(len(captions))
    return 100 * Cider().compute_score(dict(enumerate(references)), dict(enumerate([c] for c in captions)))[1]
