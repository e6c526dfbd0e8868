"""Standardises frozen features."""

import torch
from torch import Tensor

DEVIATION_FLOOR = 0.1  # of the channels' mean, so that one that hardly fires is not blown up


def take_statistics(cells: Tensor, mean: Tensor, deviation: Tensor) -> None:
    """Fills a network's two buffers from a sample (…, channels)."""
    spread, centre = torch.std_mean(cells.float(), dim=tuple(range(cells.ndim - 1)))
    mean.copy_(centre)
    deviation.copy_(spread + DEVIATION_FLOOR * spread.mean() + 1e-6)
