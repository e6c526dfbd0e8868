"""The dual change localizer (Eq. 9–11)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from model.dropout import Dropout
from model.settings import NORM_GROUPS, ModelSettings

# With the novelty prior, attention starts closed, and the prior opens it on a few cells.
PRIOR_BIAS, PRIOR_POOLING = -5.0, 0.25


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
        self.pooling = PRIOR_POOLING if settings.is_plus else 1.0
        if settings.is_plus:
            nn.init.constant_(self.out.bias, PRIOR_BIAS)

    def logits(self, hidden: Tensor) -> Tensor:
        """(pairs, cells, localizer width) → (pairs, cells)."""
        # Seen as a channels-last image, the tensor is normalised without a copy.
        normalised = self.norm(hidden.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.out(self.drop(normalised).relu()).squeeze(-1)

    def forward(self, before: Tensor, after: Tensor, difference: Tensor, prior: Tensor | float) -> Localized:
        # Eq. 9. The difference's half of `hidden` serves both images.
        image_weight, difference_weight = self.hidden.weight.chunk(2, dim=1)
        shared = F.linear(difference, difference_weight, self.hidden.bias)
        logits = torch.stack([self.logits(F.linear(x, image_weight) + shared) for x in (before, after)], 1)
        attention = (logits + prior).sigmoid()
        # Eq. 10
        a_before, a_after = (attention * self.pooling).split(1, dim=1)
        l_before, l_after = (a_before @ before).squeeze(1), (a_after @ after).squeeze(1)
        l_diff = self.drop(self.merge(torch.cat([l_after - l_before, l_before - l_after], -1)).relu())  # Eq. 11
        return Localized(torch.stack([l_before, l_diff, l_after], 1), attention)
