"""`transformer`: a decoder that attends to the cells of both images and to their difference.

Each cell is compared on its own, since a deep encoder learns a thousand pairs by heart. The memory has the marked
cells, and a few tokens of the whole pair: what changed, how much, and in which ninth of the image.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.additions.attention import DecoderLayer
from r3net.model.additions.layout import layout, peak_logit
from r3net.model.additions.scaling import take_statistics
from r3net.model.dropout import Dropout
from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Stepped, Targets, token_loss
from r3net.model.paper.loss import skeleton_loss
from r3net.model.settings import LAYOUT_SIZE, DataShape

FIRST_BIAS = -2.0  # most cells are unchanged
POOLED = 2  # cells a side become one token
SUMMARIES = 6  # tokens of the whole pair


class TransformerCaptioner(CaptionModel):
    @dataclass(frozen=True)
    class Settings:
        width: int = 128
        heads: int = 4
        depth: int = 2
        dropout: float = 0.2
        feature_dropout: float = 0.2
        skeleton_weight: float = 0.1
        attention_weight: float = 1.0
        mask_weight: float = 3.0

        def __post_init__(self) -> None:
            if min(self.width, self.heads, self.depth) < 1 or self.width % self.heads:
                raise ValueError("width, heads and depth must be 1 or more, and width a multiple of heads")
            if not (0 <= self.dropout < 1 and 0 <= self.feature_dropout < 1):
                raise ValueError("a dropout rate must be from 0 to below 1")

    reads_marks = True
    layers: Any  # of DecoderLayer
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: Settings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        self.cell_width = width = settings.width
        self.register_buffer("mean", torch.zeros(shape.channels))
        self.register_buffer("deviation", torch.ones(shape.channels))
        self.drop_channels, self.drop = Dropout(settings.feature_dropout), Dropout(settings.dropout)
        self.project = nn.Linear(shape.channels, width)
        self.compare = nn.Linear(3 * width, width)
        self.localize = nn.Linear(width, 1)
        nn.init.constant_(self.localize.bias, FIRST_BIAS)
        self.cell_token, self.layout_token = nn.Linear(3 * width + 1, width), nn.Linear(LAYOUT_SIZE, width)
        tokens = -(-shape.rows // POOLED) * -(-shape.columns // POOLED) + SUMMARIES
        self.token_places = nn.Parameter(0.3 * torch.randn(tokens, width))
        self.token_norm = nn.LayerNorm(width)
        self.skeleton = nn.Linear(SUMMARIES * width, shape.skeleton_words)

        self.first = nn.Linear(SUMMARIES * width, width)
        self.words, self.word_places = nn.Embedding(shape.words, width), nn.Embedding(shape.steps, width)
        self.layers = nn.ModuleList(
            DecoderLayer(width, settings.heads, settings.dropout) for _ in range(settings.depth)
        )
        self.out = nn.Sequential(nn.LayerNorm(width), self.drop, nn.Linear(width, shape.words))

    def fit_statistics(self, sample: Callable[[], ImagePairs]) -> None:
        take_statistics(sample().cells[:128], self.mean, self.deviation)

    def _pooled(self, cells: Tensor) -> Tensor:
        grid = cells.mT.unflatten(2, (self.shape.rows, self.shape.columns))
        return F.avg_pool2d(grid, POOLED, ceil_mode=True).flatten(2).mT

    def encode_images(self, images: ImagePairs) -> Encoded:
        # Scaling and dropping whole channels is cheaper on the weights than on the features.
        weight = self.project.weight * self.drop_channels(1 / self.deviation)
        projected = F.linear(images.cells.flatten(0, 1) - self.mean, weight, self.project.bias)
        before, after = images.sides(projected.unflatten(0, images.cells.shape[:2]))
        difference = self.compare(torch.cat([before, after, (before - after).abs()], -1)).relu()
        logits = self.localize(difference).float()  # (pairs, cells, 1)
        marks = logits.sigmoid()

        shares = marks.mT / (marks.sum(1, keepdim=True) + 1)
        summaries = [shares @ cells for cells in (before, after, difference)]
        summaries += [cells.mean(1, keepdim=True) for cells in (before, after)]
        summaries.append(self.layout_token(layout(marks[..., 0], self.shape.rows))[:, None])
        cells = self.cell_token(
            self._pooled(marks * torch.cat([before, after, difference, torch.ones_like(marks)], -1))
        )
        memory = self.drop(self.token_norm(torch.cat([*summaries, cells], 1) + self.token_places))
        skeleton = self.skeleton(memory[:, :SUMMARIES].flatten(1))
        return Encoded(memory, attention=marks[..., 0], skeleton=skeleton, extras=(logits[..., 0],))

    def _first(self, memory: Tensor) -> Tensor:
        """Gives the token (pairs, 1, width) that comes before the start token. With it, no cache is ever empty."""
        return self.first(memory[:, :SUMMARIES].flatten(1))[:, None]

    def logits(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        """`tokens` may have several captions for each pair, one after the other."""
        first = self._first(encoded.memory).repeat_interleave(len(tokens) // len(encoded.memory), 0)
        x = torch.cat([first, self.drop(self.words(tokens) + self.word_places.weight[: tokens.shape[1]])], 1)
        for layer in self.layers:
            x, _ = layer(x, layer.remember(encoded.memory))
        return self.out(x[:, 1:])

    def loss_terms(self, encoded: Encoded, targets: Targets) -> dict[str, Tensor]:
        """A changed pair has a few changed cells, and an unchanged one has none. Masks say which, if there are any."""
        assert encoded.attention is not None
        assert encoded.skeleton is not None
        peaks = peak_logit(encoded.attention)
        terms = {
            "caption": token_loss(self.logits(encoded, targets.tokens.flatten(0, 1)[:, :-1]), targets),
            "skeleton": skeleton_loss(encoded.skeleton, targets),
            "attention": F.binary_cross_entropy_with_logits(
                peaks, targets.changed, targets.changed_share, reduction="sum"
            ),
        }
        if (marked := targets.marked) is not None:
            by_cell = F.binary_cross_entropy_with_logits(encoded.extras[0], marked.clamp(min=0), reduction="none")
            terms["mask"] = ((by_cell * (marked >= 0)).mean(1) * targets.pair_share).sum()
        return terms

    def loss_weights(self) -> dict[str, float]:
        settings = self.settings
        return {
            "skeleton": settings.skeleton_weight,
            "attention": settings.attention_weight,
            "mask": settings.mask_weight,
        }

    def decoding_state(self, encoded: Encoded) -> tuple[Tensor, ...]:
        """Each layer's keys and values of the memory, each layer's of the words so far, and the next word's place."""
        x, memories, pasts = self._first(encoded.memory), [], []
        for layer in self.layers:
            memories.append(layer.remember(encoded.memory).contiguous())
            x, past = layer(x, memories[-1])
            pasts.append(past.contiguous())
        return *memories, *pasts, torch.zeros(len(x), dtype=torch.long, device=x.device)

    def decoding_step(self, words: Tensor, state: Sequence[Tensor]) -> Stepped:
        depth, place = len(self.layers), state[-1]
        x, pasts = (self.words(words) + self.word_places(place))[:, None], []
        for layer, memory, past in zip(self.layers, state[:depth], state[depth:-1], strict=True):
            x, past = layer(x, memory, past)
            pasts.append(past)
        return Stepped(self.out(x[:, 0]), (*pasts, place + 1))
