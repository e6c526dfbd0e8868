"""The dual change localizer (Eq. 9–11)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.dropout import Dropout
from r3net.model.settings import NORM_GROUPS, ModelSettings


class Localizer(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.hidden = nn.Linear(2 * settings.width, settings.localizer_width)
        self.norm = nn.GroupNorm(NORM_GROUPS, settings.localizer_width)
        self.out = nn.Linear(settings.localizer_width, 1)
        self.merge = nn.Linear(2 * settings.width, settings.width)
        self.drop = Dropout(settings.dropout)

    def _logits(self, hidden: Tensor) -> Tensor:
        """(pairs, cells, localizer width) → (pairs, cells)."""
        # Seen as a channels-last image, the tensor is normalised without a copy.
        normalised = self.norm(hidden.unsqueeze(1).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).squeeze(1)
        return self.out(self.drop(normalised).relu()).squeeze(-1)

    def logits(self, before: Tensor, after: Tensor, difference: Tensor) -> Tensor:
        """Eq. 9, before its sigmoid. The difference's half of `hidden` serves both images."""
        image_weight, difference_weight = self.hidden.weight.chunk(2, dim=1)
        shared = F.linear(difference, difference_weight, self.hidden.bias)
        return torch.stack([self._logits(F.linear(x, image_weight) + shared) for x in (before, after)], 1)

    def views(self, before: Tensor, after: Tensor, attention: Tensor) -> Tensor:
        a_before, a_after = attention.split(1, dim=1)
        l_before, l_after = (a_before @ before).squeeze(1), (a_after @ after).squeeze(1)  # Eq. 10
        l_diff = self.drop(self.merge(torch.cat([l_after - l_before, l_before - l_after], -1)).relu())  # Eq. 11
        return torch.stack([l_before, l_diff, l_after], 1)

    def forward(self, before: Tensor, after: Tensor, difference: Tensor) -> tuple[Tensor, Tensor]:
        """The views (pairs, 3, width), and the attention (pairs, 2, cells)."""
        attention = self.logits(before, after, difference).sigmoid()
        return self.views(before, after, attention), attention
