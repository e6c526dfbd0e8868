"""The novelty prior of `r3net_plus`, which is not in the paper.

The frozen features already tell where an image has something that the other lacks. Told so, the
localizer need not find the changed object by trial, which takes R3Net most of its training.
"""

import torch
from torch import Tensor, nn

from model.settings import DataShape

REACH = 2.5  # cells within which a match excuses a difference, as after a small camera movement
FIRST_GAIN = 4.0
QUANTILE = 0.95


class NoveltyPrior(nn.Module):
    too_far: Tensor
    typical: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        places = torch.cartesian_prod(torch.arange(shape.rows), torch.arange(shape.columns))
        too_far = (places[:, None] - places).square().sum(-1) > REACH**2
        self.register_buffer("too_far", torch.where(too_far, torch.inf, 0.0), persistent=False)
        self.register_buffer("typical", torch.ones(()))
        self.gain = nn.Parameter(torch.tensor(FIRST_GAIN))

    def distances(self, cells: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """(pairs, 2, cells): from each cell's features to the nearest ones of the other image, within `REACH`."""
        with torch.autocast(cells.device.type, enabled=False):  # small differences of large sums need float32
            features = cells.mT.float().contiguous()
            lengths = features.square().sum(1)
            known = self.too_far + lengths[before, :, None] + lengths[after, None, :]
            squared = known.baddbmm_(features.index_select(0, before).mT, features.index_select(0, after), alpha=-2)
            return torch.stack([squared.amin(2), squared.amin(1)], 1).clamp_(min=0).sqrt_()

    def calibrate(self, distances: Tensor) -> None:
        """From the `distances` of some training pairs. The floor serves pairs that are mostly identical."""
        self.typical.copy_(distances.quantile(QUANTILE, dim=-1).mean().clamp(min=float(distances.max()) / 10 + 1e-6))

    def forward(self, cells: Tensor, before: Tensor, after: Tensor) -> Tensor:
        """What to add to the localizer's logits."""
        return self.gain * (self.distances(cells, before, after) / self.typical - 1)
