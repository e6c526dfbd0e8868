"""How sure a model may be: that something changed, and that it has seen such images."""

from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from r3net.model.interface import Change
from r3net.model.paper.decoder import Decoder
from r3net.model.settings import END, START

SUREST = 15.0  # logits
RANK, RIDGE = 512, 0.01  # the latter is added to the variance along each direction; a channel's is about 1
# The limit, from the validation pairs' distances. One odd scene among them must not make everything familiar.
QUANTILE, TIMES_QUANTILE, TIMES_MEDIAN = 0.95, 1.2, 2.2


def says_change(decoder: Decoder, change: Change, no_change: list[list[int]]) -> Tensor:
    """(pairs,): the log-odds that the decoder writes none of these captions."""
    log_probs = []
    for tokens in no_change:
        words = change.views.new_tensor([START, *tokens, END], dtype=torch.long)[:, None].expand(-1, len(change.views))
        packed = torch.nn.utils.rnn.PackedSequence(words[:-1].flatten(), torch.full((len(words) - 1,), words.shape[1]))
        predicted, _ = decoder(change.views, change.skeleton_feature, packed)
        log_probs.append(predicted.gather(1, words[1:].reshape(-1, 1)).view(len(words) - 1, -1).sum(0))
    return -torch.stack(log_probs).double().logsumexp(0).exp().logit(1e-9).clamp(-SUREST, SUREST).float()


@dataclass(frozen=True)
class Calibration:
    """Platt's scaling, of several kinds of evidence at once."""

    slopes: Tensor
    offset: Tensor

    def __call__(self, evidence: Tensor) -> Tensor:
        return (evidence @ self.slopes + self.offset).sigmoid()

    @classmethod
    def fit(cls, evidence: Tensor, changed: Tensor) -> "Calibration":
        deviation, mean = torch.std_mean(evidence.double(), 0)
        x = F.pad((evidence - mean) / (deviation + 1e-6), (0, 1), value=1)
        # Platt's targets, short of 0 and 1, keep a few well-parted pairs from giving certainty.
        positives, negatives = changed.sum(), (~changed).sum()
        wanted = torch.where(changed, (positives + 1) / (positives + 2), 1 / (negatives + 2)).double()
        # The kinds of evidence mostly agree, so a small set can't weigh them apart. They are pulled to a common slope.
        kinds = evidence.shape[1]
        penalty = F.pad(3 * (torch.eye(kinds) - 1 / kinds), (0, 1, 0, 1)).double() + 1e-3 * torch.eye(kinds + 1)
        weights = x.new_zeros(kinds + 1)
        for _ in range(30):  # Newton's method
            p = (x @ weights).sigmoid()
            weights -= torch.linalg.solve(x.T * (p * (1 - p)) @ x + penalty, x.T @ (p - wanted) + penalty @ weights)
        slopes = weights[:-1] / (deviation + 1e-6)
        return cls(slopes.float(), (weights[-1] - slopes @ mean).float())


@dataclass(frozen=True)
class Familiarity:
    """An image is unfamiliar if its mean features are far from the training images', by Mahalanobis's distance."""

    centre: Tensor
    deviation: Tensor
    directions: Tensor  # (channels, rank), along which the training images vary
    excused: Tensor  # (rank,): the share of a step along each that does not count
    limit: Tensor

    def distances(self, looks: Tensor) -> Tensor:
        x, directions = (looks - self.centre) / self.deviation, self.directions.float()
        return (x - (x @ directions * self.excused) @ directions.T).norm(dim=-1)

    def is_unfamiliar(self, looks: Tensor) -> Tensor:
        """(pairs, 2, channels) → (pairs,). One strange image is enough."""
        return (self.distances(looks) > self.limit).any(1)

    @classmethod
    def fit(cls, train: Tensor, val: Tensor) -> "Familiarity":
        """Both are (pairs, 2, channels)."""
        known = train.flatten(0, 1).unique(dim=0)
        deviation, centre = torch.std_mean(known, 0, correction=0)
        deviation = deviation + 0.1 * deviation.mean() + 1e-6
        _, lengths, directions = torch.linalg.svd((known - centre) / deviation, full_matrices=False)
        excused = 1 - (RIDGE / (lengths[:RANK] ** 2 / len(known) + RIDGE)).sqrt()
        draft = cls(centre, deviation, directions[:RANK].T.half(), excused, torch.zeros(()))
        worse = draft.distances(val).amax(1)
        limit = min(TIMES_QUANTILE * worse.quantile(QUANTILE), TIMES_MEDIAN * worse.median())
        # Validation images that repeat the training images must not make those strange.
        return replace(draft, limit=max(limit, TIMES_QUANTILE * draft.distances(known).max()) + 1e-3)
