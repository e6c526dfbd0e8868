"""The novelty prior: where one image has something that the other lacks.

Told so, the localizer need not find the changed object by trial, which takes R3Net most of its training.
"""

import torch
from torch import Tensor, nn

from r3net.model.settings import DataShape

FIRST_GAIN = 2.0
QUANTILE = 0.95
FAR = 1e12  # not infinity: ONNX takes a diagonal by multiplying the rest with 0


class NoveltyPrior(nn.Module):
    too_far: Tensor
    typical: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        places = torch.cartesian_prod(torch.arange(shape.rows), torch.arange(shape.columns))
        too_far = (places[:, None] - places).abs().sum(-1) > 1
        self.register_buffer("too_far", too_far * FAR, persistent=False)
        self.register_buffer("typical", torch.ones(2))
        self.gains = nn.Parameter(torch.full((2,), FIRST_GAIN))

    def distances(self, before: Tensor, after: Tensor) -> Tensor:
        """(pairs, 2 images, cells, 2): to the other image's nearest features within one cell, and to the same cell's.

        The first excuses parallax, and tells which image has the new thing. The second sees a small move.
        """
        known = self.too_far + before.square().sum(-1)[:, :, None] + after.square().sum(-1)[:, None]
        squared = known.baddbmm_(before, after.mT, alpha=-2)
        nearest = torch.stack([squared.amin(2), squared.amin(1)], 1)
        same = squared.diagonal(dim1=1, dim2=2)[:, None].expand_as(nearest)
        return torch.stack([nearest, same], -1).clamp_(min=0).sqrt_()

    def calibrate(self, before: Tensor, after: Tensor) -> None:
        """The floor serves pairs that are mostly identical."""
        distances = self.distances(before, after)
        self.typical.copy_(distances.quantile(QUANTILE, dim=2).mean((0, 1)).maximum(distances.max() / 10 + 1e-2))

    def relative(self, before: Tensor, after: Tensor) -> Tensor:
        return self.distances(before, after) / self.typical

    def forward(self, relative: Tensor) -> Tensor:
        """What to add to the localizer's logits."""
        return ((relative - 1) * self.gains).sum(-1)
