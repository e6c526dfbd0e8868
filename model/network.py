"""R3Net, the variants of its ablation, and our `r3net_plus`, put together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from model.comparison import Comparison
from model.decoder import Decoder
from model.encoder import Projection, RelationEmbedding
from model.localizer import Localizer
from model.reconstruction import Reconstruction
from model.settings import DataShape, ModelSettings
from model.skeleton import SkeletonPredictor, mean_over_cells


class ImagePairs(NamedTuple):
    """Backbone features of distinct images, and which two make each pair."""

    cells: Tensor  # (images, cells, channels)
    before: Tensor  # (pairs,)
    after: Tensor


class Change(NamedTuple):
    """All that the model sees in each pair. The skeleton's tensors have no columns in variants without it."""

    views: Tensor  # (pairs, 3, width): l_bef, l_diff, l_aft
    attention: Tensor  # (pairs, 2, cells)
    skeleton_logits: Tensor  # (pairs, skeleton words)
    skeleton_feature: Tensor  # (pairs, width)

    @staticmethod
    def join(parts: Sequence["Change"]) -> "Change":
        return Change(*(torch.cat(tensors) for tensors in zip(*parts, strict=True)))


class R3Net(nn.Module):
    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape
        self.project = Projection(settings, shape)
        self.relation = RelationEmbedding(settings) if settings.has_relation else nn.Identity()
        self.reconstruct = Reconstruction(settings) if settings.has_reconstruction else None
        self.localize = Localizer(settings)
        self.skeleton = SkeletonPredictor(settings, shape) if settings.has_skeleton else None
        self.compare = Comparison(settings, shape) if settings.is_plus else None
        self.decode = Decoder(settings, shape)

    def _encode(self, pairs: ImagePairs) -> tuple[Tensor, Tensor]:
        encoded = self.relation(self.project(pairs.cells))
        return encoded.index_select(0, pairs.before), encoded.index_select(0, pairs.after)

    def _paper(self, pairs: ImagePairs) -> Change:
        before, after = self._encode(pairs)
        difference = self.reconstruct(before, after) if self.reconstruct else after - before
        views, attention = self.localize(before, after, difference, 0.0)
        if self.skeleton:
            return Change(views, attention, *self.skeleton(mean_over_cells(before, after, difference)))
        nothing = views.new_zeros(len(views), 0)
        return Change(views, attention, nothing, nothing)

    def forward(self, pairs: ImagePairs) -> Change:
        if not (self.compare and self.reconstruct and self.skeleton):
            return self._paper(pairs)
        cells, warps, prior, contrast = self.compare(*pairs)
        before, after = (warp @ x for warp, x in zip(warps, self._encode(pairs._replace(cells=cells)), strict=True))
        views, halfway = self.localize(before, after, self.reconstruct(before, after), prior)
        views = views + F.pad(contrast[:, None], (0, 0, 1, 1))
        attention = torch.cat([halfway[:, :1] @ warps.after.mT, halfway[:, 1:] @ warps.before.mT], 1)
        # The skeleton loss teaches the localized views their words, with no LSTM in between.
        return Change(views, attention, *self.skeleton(views.flatten(1)))
