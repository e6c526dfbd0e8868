"""Dropout with cheap masks."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dropout(nn.Module):
    """torch's CPU dropout draws one number per value. This cuts each 64-bit draw into four."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    @property
    def active(self) -> bool:
        return self.training and self.rate > 0

    def forward(self, x: Tensor) -> Tensor:
        if not self.active:
            return x
        if x.device.type != "cpu":
            return F.dropout(x, self.rate)
        draws = torch.empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = draws.view(torch.int16)[: x.numel()].view(x.shape)
        keep = draws.ge_(min(round(self.rate * 2**16), 2**16 - 1) - 2**15).to(x.dtype)
        return x * keep.mul_(1 / (1 - self.rate))
