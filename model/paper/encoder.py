"""Encodes each image on its own: projection, then the relation embedding (Eq. 1–3)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.dropout import Dropout
from r3net.model.settings import DataShape, ModelSettings


def cell_coordinates(rows: int, columns: int) -> Tensor:
    """(cells, 2): 2j/W − 1, then 2i/H − 1, for the cell at row i and column j."""
    i, j = torch.meshgrid(torch.arange(rows), torch.arange(columns), indexing="ij")
    return torch.stack([2 * j / columns - 1, 2 * i / rows - 1], -1).flatten(0, 1)


class Projection(nn.Linear):
    """† X = ReLU(W [features; coordinates] + b)."""

    coordinates: Tensor

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__(shape.channels + 2, settings.width)
        self.register_buffer("coordinates", cell_coordinates(shape.rows, shape.columns), persistent=False)
        self.drop = Dropout(settings.feature_dropout)

    def forward(self, cells: Tensor) -> Tensor:
        """(images, cells, channels) → (images, cells, width). The coordinates' part is the same for every image."""
        position = F.linear(self.coordinates, self.weight[:, -2:], self.bias)
        projected = F.linear(self.drop(cells.flatten(0, 1).float()), self.weight[:, :-2])
        return (projected.unflatten(0, cells.shape[:2]) + position).relu_()


class RelationEmbedding(nn.Module):
    def __init__(self, settings: ModelSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query = nn.Linear(settings.width, settings.width)
        self.key = nn.Linear(settings.width, settings.width)
        self.value = nn.Linear(settings.width, settings.width)
        self.drop = Dropout(settings.attention_dropout)
        self.norm = nn.LayerNorm(settings.width, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        # Eq. 1 in one product, with Eq. 2's scale folded into the queries' weights
        scale = (x.shape[-1] // self.heads) ** -0.5
        weight = torch.cat([self.query.weight * scale, self.key.weight, self.value.weight])
        bias = torch.cat([self.query.bias * scale, self.key.bias, self.value.bias])
        projected = F.linear(x, weight, bias).unflatten(-1, (3 * self.heads, -1))
        # Eq. 2. The fused CPU kernel has no dropout. One head at a time stays in the cache, and needs no copy.
        if self.drop.active and x.device.type == "cpu":
            parts = projected.unbind(2)
            heads = (parts[head :: self.heads] for head in range(self.heads))
            attended = torch.cat([self.drop(q.bmm(k.mT).softmax(-1)).bmm(v) for q, k, v in heads], -1)
        else:
            query, key, value = projected.transpose(1, 2).chunk(3, 1)
            rate = self.drop.rate * self.training
            attended = F.scaled_dot_product_attention(query, key, value, dropout_p=rate, scale=1.0)
            attended = attended.transpose(1, 2).flatten(2)
        return self.norm(x + attended)  # Eq. 3, † with a residual and a norm
