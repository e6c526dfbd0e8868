"""Representation reconstruction, RRM (Eq. 4–8)."""

import torch
from torch import Tensor, nn

from model.dropout import Dropout
from model.settings import ModelSettings


class Reconstruction(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.source = nn.Linear(settings.width, settings.width, bias=False)
        self.other = nn.Linear(settings.width, settings.width)
        self.merge = nn.Linear(2 * settings.width, settings.width)
        self.drop = Dropout(settings.dropout)

    def unexplained(self, source: Tensor, other: Tensor) -> Tensor:
        """What is left of `source` once it is rebuilt from `other`."""
        alpha = self.source(source).add_(self.other(other)).sigmoid_()  # Eq. 4
        return torch.addcmul(source, alpha, other, value=-1)  # Eq. 5–7

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """All are (pairs, cells, width)."""
        both = torch.cat([self.unexplained(before, after), self.unexplained(after, before)], -1)
        return self.drop(self.merge(both).relu())  # Eq. 8
