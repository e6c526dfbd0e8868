"""Brings two images into register: an affine motion, fitted to their features by Lucas and Kanade's method."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.settings import DataShape

CHANNELS, ITERATIONS = 16, 3
OUTLIER = 3.0  # times the mean squared residual, at which a cell counts half: so the change itself hardly pulls
DAMPING = 0.02


class Warps(NamedTuple):
    """Each is (pairs, cells, cells), and resamples its image to a view halfway between the two.

    The two motions are opposite, so each also takes the halfway view to the other image.
    """

    before: Tensor
    after: Tensor


def _solve_3x3(matrix: Tensor, right: Tensor) -> Tensor:
    """Solves by cofactors, since torch's solvers make the host wait for a GPU."""
    cofactors = torch.linalg.cross(matrix.roll(-1, -2), matrix.roll(-2, -2))
    return (cofactors * right[..., None, :]).sum(-1) / (matrix * cofactors)[..., 0, :].sum(-1, keepdim=True)


class Alignment(nn.Module):
    places: Tensor  # (cells, 2): row and column
    last: Tensor  # the last row and column
    basis: Tensor  # (cells, 3): an affine motion is a mix of these

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.grid = (shape.rows, shape.columns)
        places, last = torch.cartesian_prod(*map(torch.arange, self.grid)).float(), torch.tensor(self.grid) - 1.0
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("last", last, persistent=False)
        self.register_buffer("basis", F.pad((2 * places - last) / (last + 1), (0, 1), value=1), persistent=False)

    def motion(self, before: Tensor, after: Tensor) -> Tensor:
        """(pairs, cells, 2), in cells: what lies at place − motion / 2 before lies at place + motion / 2 after."""
        grids = torch.cat([before[..., :CHANNELS], after[..., :CHANNELS]]).mT.unflatten(2, self.grid)
        grids = torch.cat([grids, *torch.gradient(grids, dim=(2, 3))], 1)
        motion = before.new_zeros(len(before), *self.places.shape)
        for _ in range(ITERATIONS):
            where = (2 * self.places + torch.cat([-motion, motion])) / self.last - 1
            sampled = F.grid_sample(grids, where.flip(-1)[:, None], padding_mode="border", align_corners=True)
            old, new = sampled[:, :, 0].unflatten(1, (3, -1)).chunk(2)  # (pairs, value and 2 slopes, channels, cells)
            residual, slopes = old[:, :1] - new[:, :1], (old[:, 1:] + new[:, 1:]) / 2
            misfit = residual.square().sum(2)
            trust = 1 / (1 + misfit / (OUTLIER * misfit.mean(2, keepdim=True) + 1e-9))
            # One Gauss-Newton step for each axis. Over many channels, the two axes' slopes hardly correlate.
            curvature = (self.basis.T * (slopes.square().sum(2) * trust)[:, :, None]) @ self.basis
            curvature = curvature + torch.eye(3, device=motion.device) * (DAMPING * curvature[..., 2:, 2:] + 1e-6)
            step = _solve_3x3(curvature, ((slopes * residual).sum(2) * trust) @ self.basis)
            motion = motion + self.basis @ step.mT
        return motion

    def _bilinear(self, places: Tensor) -> Tensor:
        places = places.clamp(min=0).minimum(self.last)
        down, across = (
            (1 - (places[..., axis, None] - torch.arange(size, device=places.device)).abs()).clamp(min=0)
            for axis, size in enumerate(self.grid)
        )
        return (down[..., None] * across[..., None, :]).flatten(2)

    def forward(self, before: Tensor, after: Tensor) -> Warps:
        half = self.motion(before, after) / 2
        return Warps(self._bilinear(self.places - half), self._bilinear(self.places + half))
