"""What `r3net_plus` reads off the frozen features before R3Net's own layers see them. None of it is in the paper."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from r3net.model.additions.alignment import Alignment, Warps
from r3net.model.additions.contrast import Contrast
from r3net.model.additions.novelty import NoveltyPrior
from r3net.model.additions.scaling import take_statistics
from r3net.model.additions.steady import SteadyFeatures
from r3net.model.settings import DataShape, ModelSettings


class Compared(NamedTuple):
    cells: Tensor  # standardised: raw ResNet features are all positive, which makes for a slow descent
    warps: Warps
    prior: Tensor  # (pairs, 2, cells), in the halfway view
    contrast: Tensor  # (pairs, width)


class Comparison(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(shape.channels))
        self.register_buffer("deviation", torch.ones(shape.channels))
        self.steady = SteadyFeatures(shape)
        self.align = Alignment(shape)
        self.novelty = NoveltyPrior(shape)
        self.contrast = Contrast(settings, shape)

    def _standardised(self, cells: Tensor) -> Tensor:
        return (cells.contiguous() - self.mean).div_(self.deviation)

    def _in_register(self, cells: Tensor, before: Tensor, after: Tensor) -> tuple[Warps, Tensor, Tensor]:
        steady = self.steady(cells)
        old, new = steady.index_select(0, before), steady.index_select(0, after)
        warps = self.align(old, new)
        return warps, warps.before @ old, warps.after @ new

    def calibrate(self, cells: Tensor, before: Tensor, after: Tensor) -> None:
        """Takes every statistic from these training pairs. It needs no captions."""
        take_statistics(cells, self.mean, self.deviation)
        cells = self._standardised(cells)
        self.steady.calibrate(cells, before, after)
        warps, old, new = self._in_register(cells, before, after)
        self.novelty.calibrate(old, new)
        novelty = self.novelty.relative(old, new)
        self.contrast.calibrate(Contrast.profile(cells[before], cells[after], warps, novelty))

    def forward(self, cells: Tensor, before: Tensor, after: Tensor) -> Compared:
        with torch.autocast(cells.device.type, enabled=False):  # small differences of large sums need float32
            cells = self._standardised(cells)
            warps, old, new = self._in_register(cells, before, after)
            novelty = self.novelty.relative(old, new)
            profiles = Contrast.profile(cells.index_select(0, before), cells.index_select(0, after), warps, novelty)
            return Compared(cells, warps, self.novelty(novelty), self.contrast(profiles, novelty))
