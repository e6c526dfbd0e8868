"""The dual change localizer (Eq. 9–11)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from model.dropout import Dropout
from model.settings import NORM_GROUPS, ModelSettings


class Localized(NamedTuple):
    views: Tensor  # (pairs, 3, width): l_bef, l_diff, l_aft
    attention: Tensor  # (pairs, 2, cells): before, after


class Localizer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * settings.width, settings.localizer_width)
        self.norm = nn.GroupNorm(NORM_GROUPS, settings.localizer_width)
        self.out = nn.Linear(settings.localizer_width, 1)
        self.merge = nn.Linear(2 * settings.width, settings.width)
        self.drop = Dropout(settings.dropout)

    def logits(self, hidden: Tensor) -> Tensor:
        """(pairs, cells, localizer width) → (pairs, cells)."""
        # Seen as a channels-last image, the tensor is normalised without a copy.
        normalised = self.norm(hidden.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.out(self.drop(normalised).relu()).squeeze(-1)

    def forward(self, before: Tensor, after: Tensor, difference: Tensor) -> Localized:
        # Eq. 9. The difference's half of `hidden` serves both images.
        image_weight, difference_weight = self.hidden.weight.chunk(2, dim=1)
        shared = F.linear(difference, difference_weight, self.hidden.bias)
        a_before, a_after = (self.logits(F.linear(x, image_weight) + shared).sigmoid() for x in (before, after))
        # Eq. 10
        l_before, l_after = ((a.unsqueeze(1) @ x).squeeze(1) for a, x in ((a_before, before), (a_after, after)))
        l_diff = self.drop(self.merge(torch.cat([l_after - l_before, l_before - l_after], -1)).relu())  # Eq. 11
        return Localized(torch.stack([l_before, l_diff, l_after], 1), torch.stack([a_before, a_after], 1))
