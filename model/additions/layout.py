"""A few numbers that say how much a map marks, and where."""

import torch
from torch import Tensor

PEAK_SHARE = 1 / 32  # of the cells


def layout(marks: Tensor, rows: int) -> Tensor:
    """(pairs, cells) from 0 to 1 → each ninth's share of the marks, each ninth's amount, and the whole amount twice."""
    axes = (torch.linspace(-1, 1, size, device=marks.device) for size in (rows, marks.shape[1] // rows))
    centres = torch.cartesian_prod(*[torch.linspace(-0.8, 0.8, 3, device=marks.device)] * 2)
    ninths = (-4 * (torch.cartesian_prod(*axes)[:, None] - centres).square().sum(-1)).softmax(-1)
    amounts, whole = (marks @ ninths).float(), marks.sum(1, keepdim=True)
    return torch.cat([4 * amounts / (whole + 1), amounts.log1p() / 2, whole.log1p() / 2, 4 * whole / marks.shape[1]], 1)


def peak_logit(marks: Tensor) -> Tensor:
    """(pairs,): the mean logit of the strongest cells."""
    return marks.float().topk(max(1, round(PEAK_SHARE * marks.shape[1]))).values.logit(1e-6).mean(1)
