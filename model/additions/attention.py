"""A transformer decoder's layer. The memory's keys and values are made once for all of a pair's captions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.dropout import Dropout


class DecoderLayer(nn.Module):
    """Self-attention, cross-attention and a perceptron, each after its own norm.

    Keys and values travel together, as (rows, 2, heads, tokens, head width).
    """

    def __init__(self, size: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.drop = heads, Dropout(dropout)
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.own, self.own_out = nn.Linear(size, 3 * size), nn.Linear(size, size)
        self.query, self.memory, self.cross_out = (
            nn.Linear(size, size),
            nn.Linear(size, 2 * size),
            nn.Linear(size, size),
        )
        self.perceptron = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def _by_head(self, x: Tensor, parts: int) -> Tensor:
        """(rows, tokens, parts × size) → (rows, parts, heads, tokens, head width)."""
        return x.unflatten(2, (parts, self.heads, -1)).permute(0, 2, 3, 1, 4)

    def remember(self, memory: Tensor) -> Tensor:
        return self._by_head(self.memory(memory), 2)

    def forward(self, x: Tensor, memory: Tensor, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """`x` is (rows, steps, size), or with `past` each row's one next step. `memory` is from `remember`, and each of
        its rows serves equally many of x's. Also gives the keys and values of all steps so far.
        """
        own = self._by_head(self.own(self.norms[0](x)), 3)
        seen = own[:, 1:] if past is None else torch.cat([past, own[:, 1:]], 3)
        attended = F.scaled_dot_product_attention(own[:, 0], seen[:, 0], seen[:, 1], is_causal=past is None)
        x = x + self.drop(self.own_out(attended.transpose(1, 2).flatten(2)))

        queries = self.query(self.norms[1](x))
        if past is None:  # a pair's captions become one row
            queries = queries.reshape(memory.shape[0], -1, x.shape[2])
        attended = F.scaled_dot_product_attention(self._by_head(queries, 1)[:, 0], memory[:, 0], memory[:, 1])
        x = x + self.drop(self.cross_out(attended.transpose(1, 2).reshape(x.shape)))
        return x + self.drop(self.perceptron(self.norms[2](x))), seen
