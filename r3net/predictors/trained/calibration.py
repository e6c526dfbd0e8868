"""How sure a model may be: that something changed, and that it has seen such images."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit

from r3net.model.decoding.state import DecoderState
from r3net.model.settings import END, START

SUREST = 15.0  # logits
RANK, RIDGE = 512, 0.01  # the latter is added to the variance along each direction; a channel's is about 1
# The limit, from the validation pairs' distances. One odd scene among them must not make everything familiar.
QUANTILE, TIMES_QUANTILE, TIMES_MEDIAN = 0.95, 1.2, 2.2


def log_odds(probabilities: np.ndarray | float, margin: float = 1e-6) -> np.ndarray:
    return logit(np.clip(np.asarray(probabilities, float), margin, 1 - margin))


def says_change(state: DecoderState, no_change: list[list[int]]) -> np.ndarray:
    """(pairs,): the log-odds that the decoder writes none of these captions."""
    pairs, captions = len(state), sorted(no_change, key=len, reverse=True)
    state, totals = state[np.tile(np.arange(pairs), len(captions))], np.zeros((len(captions), pairs))
    for place in range(len(captions[0]) + 1):
        going = [[START, *caption, END][place : place + 2] for caption in captions if len(caption) >= place]
        words, following = np.repeat(np.transpose(going), pairs, 1)
        state, log_probs, _ = state[: len(words)].read(words)
        totals[: len(going)] += log_probs[np.arange(len(words)), following].reshape(-1, pairs)
    return -log_odds(np.exp(totals).sum(0), 1e-9).clip(-SUREST, SUREST)


@dataclass(frozen=True)
class Calibration:
    """Platt's scaling, of several kinds of evidence at once."""

    slopes: np.ndarray
    offset: np.ndarray

    def __call__(self, evidence: np.ndarray) -> np.ndarray:
        return expit(evidence @ self.slopes + self.offset)

    @classmethod
    def fit(cls, evidence: np.ndarray, changed: np.ndarray) -> "Calibration":
        deviation, mean = evidence.std(0, ddof=1) + 1e-6, evidence.mean(0)
        x = np.column_stack([(evidence - mean) / deviation, np.ones(len(evidence))])
        # Platt's targets, short of 0 and 1, keep a few well-parted pairs from giving certainty.
        positives, negatives = changed.sum(), (~changed).sum()
        wanted = np.where(changed, (positives + 1) / (positives + 2), 1 / (negatives + 2))
        # The kinds of evidence mostly agree, so a small set can't weigh them apart. They are pulled to a common slope.
        kinds = evidence.shape[1]
        penalty = np.pad(3 * (np.eye(kinds) - 1 / kinds), (0, 1)) + 1e-3 * np.eye(kinds + 1)
        weights = np.zeros(kinds + 1)
        for _ in range(30):  # Newton's method
            p = expit(x @ weights)
            weights -= np.linalg.solve(x.T * (p * (1 - p)) @ x + penalty, x.T @ (p - wanted) + penalty @ weights)
        slopes = weights[:-1] / deviation
        return cls(slopes.astype(np.float32), np.array(weights[-1] - slopes @ mean, np.float32))


@dataclass(frozen=True)
class OodDetector:
    """An image is unfamiliar if its mean features are far from the training images', by Mahalanobis's distance."""

    centre: np.ndarray
    deviation: np.ndarray
    directions: np.ndarray  # (channels, rank), along which the training images vary
    shrinkage: np.ndarray  # (rank,): the share of a step along each that does not count
    limit: np.ndarray

    def distances(self, embeddings: np.ndarray) -> np.ndarray:
        x, directions = (embeddings - self.centre) / self.deviation, self.directions.astype(np.float32)
        along = np.einsum("...c,cr->...r", x, directions) * self.shrinkage  # BLAS would leave its threads spinning
        return np.linalg.norm(x - np.einsum("...r,cr->...c", along, directions), axis=-1)

    def is_unfamiliar(self, embeddings: np.ndarray) -> np.ndarray:
        """(pairs, 2, channels) → (pairs,). One strange image is enough."""
        return np.asarray((self.distances(embeddings) > self.limit).any(1))

    @classmethod
    def fit(cls, train: np.ndarray, val: np.ndarray) -> "OodDetector":
        """Both are (pairs, 2, channels)."""
        known = np.unique(train.reshape(-1, train.shape[2]), axis=0)
        deviation, centre = known.std(0), known.mean(0)
        deviation = deviation + 0.1 * deviation.mean() + 1e-6
        _, lengths, directions = np.linalg.svd((known - centre) / deviation, full_matrices=False)
        shrinkage = 1 - np.sqrt(RIDGE / (lengths[:RANK] ** 2 / len(known) + RIDGE))
        draft = cls(centre, deviation, directions[:RANK].T.astype(np.float16), shrinkage, np.zeros(()))
        worse = draft.distances(val).max(1)
        limit = min(
            TIMES_QUANTILE * np.quantile(worse, QUANTILE), TIMES_MEDIAN * np.quantile(worse, 0.5, method="lower")
        )
        # Validation images that repeat the training images must not make those strange.
        return replace(
            draft, limit=np.array(max(limit, TIMES_QUANTILE * draft.distances(known).max()) + 1e-3, np.float32)
        )
