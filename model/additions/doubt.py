"""How sure a model may be: that something changed, and that it has seen such images."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from r3net.model.interface import Change
from r3net.model.paper.decoder import Decoder
from r3net.model.settings import END, START

SUREST = 15.0  # logits
KEPT_IMAGES, NEIGHBOURS = 1000, 3
QUANTILE, MARGIN = 0.95, 1.2  # the limit is this many times the distance that so many validation images stay within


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
    """An image is unfamiliar if its mean features are far from those of its nearest training images."""

    deviation: Tensor
    known: Tensor  # (images, channels)
    limit: Tensor

    def distances(self, looks: Tensor) -> Tensor:
        apart = torch.cdist(looks / self.deviation, self.known.float() / self.deviation)
        return apart.topk(min(NEIGHBOURS, len(self.known)), largest=False).values.mean(-1)

    def is_unfamiliar(self, looks: Tensor) -> Tensor:
        """(pairs, 2, channels) → (pairs,). One strange image is enough."""
        return (self.distances(looks.flatten(0, 1)).view(-1, 2) > self.limit).any(1)

    @classmethod
    def fit(cls, train: Tensor, val: Tensor) -> "Familiarity":
        """Both are (pairs, 2, channels)."""
        known = train.flatten(0, 1).unique(dim=0)
        known = known[torch.linspace(0, len(known) - 1, min(len(known), KEPT_IMAGES)).long()]
        deviation = known.std(0, correction=0)
        draft = cls(deviation + 0.1 * deviation.mean() + 1e-6, known.half(), torch.zeros(()))
        worse = draft.distances(val.flatten(0, 1)).view(-1, 2).amax(1)
        # Validation images that repeat the training images must not make every new one strange.
        usual = max(worse.quantile(QUANTILE), draft.distances(known).quantile(QUANTILE))
        return cls(draft.deviation, draft.known, MARGIN * usual + 1e-3)
