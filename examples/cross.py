"""A transformer decoder that attends to the cells of a pair. Train it with --variant examples/cross.py:Cross."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from r3net.plugins import CaptionModel, DataShape, Encoded


class Cross(CaptionModel):
    @dataclass(frozen=True)
    class Settings:
        size: int = 64
        layers: int = 1
        dropout: float = 0.1

    def __init__(self, settings: Settings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        size = settings.size
        self.project = nn.Sequential(
            nn.LayerNorm(shape.channels, elementwise_affine=False), nn.Linear(shape.channels, size)
        )
        self.compare = nn.Sequential(nn.Linear(3 * size, size), nn.GELU(), nn.LayerNorm(size))
        self.cell_places = nn.Parameter(0.1 * torch.randn(shape.rows * shape.columns, size))
        self.words = nn.Embedding(shape.words, size)
        self.word_places = nn.Parameter(0.1 * torch.randn(shape.steps, size))
        layer = nn.TransformerDecoderLayer(size, 4, 4 * size, settings.dropout, batch_first=True, norm_first=True)
        self.decoder = nn.TransformerDecoder(layer, settings.layers, nn.LayerNorm(size))
        self.out = nn.Linear(size, shape.words)

    def encode(self, before: Tensor, after: Tensor) -> Encoded:
        """Each cell becomes one token, which holds both images and their difference."""
        before, after = self.project(before), self.project(after)  # (pairs, cells, size)
        return Encoded(self.compare(torch.cat([before, after, (after - before).abs()], -1)) + self.cell_places)

    def logits(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        steps = tokens.shape[1]
        words = self.words(tokens) + self.word_places[:steps]
        mask = nn.Transformer.generate_square_subsequent_mask(steps, tokens.device)
        return self.out(self.decoder(words, encoded.memory, tgt_mask=mask, tgt_is_causal=True))
