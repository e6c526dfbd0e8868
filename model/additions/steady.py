"""The directions in the backbone's features that change least between the two images of a pair.

Most of a pair's difference comes from the camera and the light. Measured against that, what is left is a real change.
"""

import torch
from torch import Tensor, nn

from r3net.model.settings import DataShape

DIRECTIONS = 32
LEAST_SHRINKAGE = 0.01


def _second_moment(cells: Tensor) -> Tensor:
    rows = cells.flatten(0, 1)
    return (rows.T @ rows / len(rows)).cpu().double()


class SteadyFeatures(nn.Module):
    directions: Tensor
    background: Tensor

    def __init__(self, shape: DataShape) -> None:
        super().__init__()
        self.register_buffer("directions", torch.eye(shape.channels)[:, :DIRECTIONS].clone())
        self.register_buffer("background", torch.zeros(shape.rows * shape.columns, self.directions.shape[1]))

    def calibrate(self, cells: Tensor, before: Tensor, after: Tensor) -> None:
        """Maximises the variance between all cells over that within pairs: a generalised eigenproblem."""
        background = cells.mean(0)  # padding marks each place in the grid, which would hold the alignment back
        signal, noise = _second_moment(cells - background), _second_moment(cells[before] - cells[after])
        identity = torch.eye(len(noise), dtype=noise.dtype)
        # From few cells, directions would be steady by chance, and every new pair would look changed.
        shrinkage = max(LEAST_SHRINKAGE, len(noise) / (len(before) * cells.shape[1]))
        noise += (shrinkage * noise.diagonal().mean() + 1e-6) * identity
        whiten = torch.linalg.solve_triangular(torch.linalg.cholesky(noise), identity, upper=False)
        ascending = torch.linalg.eigh(whiten @ signal @ whiten.T).eigenvectors
        self.directions.copy_(whiten.T @ ascending.flip(1)[:, :DIRECTIONS])
        self.background.copy_(background @ self.directions)

    def forward(self, cells: Tensor) -> Tensor:
        """(images, cells, channels) → (images, cells, directions), the steadiest first."""
        return cells @ self.directions - self.background
