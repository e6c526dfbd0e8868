"""Representation reconstruction, RRM (Eq. 4–8)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.dropout import Dropout
from r3net.model.settings import ModelSettings


class Reconstruction(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.source = nn.Linear(settings.width, settings.width, bias=False)
        self.other = nn.Linear(settings.width, settings.width)
        self.merge = nn.Linear(2 * settings.width, settings.width)
        self.drop = Dropout(settings.dropout)

    def forward(self, before: Tensor, after: Tensor) -> Tensor:
        """All are (pairs, cells, width)."""
        # Eq. 4 both ways. S b + O a and S a + O b are the sum and the difference of two products, where it has four.
        common = F.linear(before + after, (self.source.weight + self.other.weight) / 2, self.other.bias)
        apart = F.linear(before - after, (self.source.weight - self.other.weight) / 2)
        # Eq. 5–7: what is left of each image once it is rebuilt from the other
        rest_before = torch.addcmul(before, (common + apart).sigmoid_(), after, value=-1)
        rest_after = torch.addcmul(after, (common - apart).sigmoid_(), before, value=-1)
        # Eq. 8, without joining the two first
        from_before, from_after = self.merge.weight.chunk(2, dim=1)
        merged = F.linear(rest_before.flatten(0, 1), from_before, self.merge.bias)
        return self.drop(merged.addmm(rest_after.flatten(0, 1), from_after.T).relu_().view_as(before))
