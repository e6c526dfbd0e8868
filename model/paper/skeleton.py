"""The syntactic skeleton predictor, SSP (Eq. 12–15)."""

import torch
from torch import Tensor, nn

from r3net.model.dropout import Dropout
from r3net.model.settings import DataShape, ModelSettings


def mean_over_cells(*grids: Tensor) -> Tensor:
    """Eq. 12. The gradient of a sum is a view, where that of a mean is a copy."""
    return torch.cat([grid.sum(1) for grid in grids], -1) / grids[0].shape[1]


class SkeletonPredictor(nn.Module):
    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__()
        self.hidden = nn.Linear(3 * settings.width, settings.width)
        self.out = nn.Linear(settings.width, shape.skeleton_words)
        self.embed = nn.Linear(shape.skeleton_words, settings.width)
        self.feature = nn.Linear(settings.width, settings.width)
        self.drop = Dropout(settings.dropout)

    def forward(self, summary: Tensor) -> tuple[Tensor, Tensor]:
        """(pairs, 3 × width) → the words' logits (pairs, skeleton words) and their feature E (pairs, width)."""
        logits = self.drop(self.out(self.drop(self.hidden(summary)).relu()))  # Eq. 13
        feature = self.drop(self.feature(self.drop(self.embed(logits.sigmoid())))).relu()  # Eq. 15
        return logits, feature
