"""Which of the backbone's channels differ where the images differ most, whatever the sign.

Red to blue and green to red then look alike, and unlike rubber to metal. So a few examples teach each kind of change.
"""

import torch
from torch import Tensor, nn

from r3net.model.additions.alignment import Warps
from r3net.model.dropout import Dropout
from r3net.model.settings import DataShape, ModelSettings

SHARPNESS = 8.0
PEAKS = 4  # of novelty: two distances in each image


class Contrast(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape.channels))
        self.register_buffer("deviation", torch.ones(shape.channels))
        self.out = nn.Linear(shape.channels + PEAKS, settings.width)
        self.drop = Dropout(settings.feature_dropout)

    @staticmethod
    def profile(before: Tensor, after: Tensor, warps: Warps, novelty: Tensor) -> Tensor:
        """(pairs, channels), with a mean of about 1."""
        same_cell = novelty[:, :1, :, 1]
        focus = (SHARPNESS * same_cell / (same_cell.amax(-1, keepdim=True) + 1e-6)).softmax(-1)
        sizes = (focus @ warps.before @ before - focus @ warps.after @ after).squeeze(1).abs()
        return sizes / (sizes.mean(1, keepdim=True) + 1e-3)

    def calibrate(self, profiles: Tensor) -> None:
        self.mean.copy_(profiles.mean(0))
        self.deviation.copy_(profiles.std(0, correction=0) + 0.1)

    def forward(self, profiles: Tensor, novelty: Tensor) -> Tensor:
        """What to add to l_diff."""
        peaks = novelty.amax(2).flatten(1) - 1
        return self.out(self.drop(torch.cat([(profiles - self.mean) / self.deviation, peaks], 1)))
