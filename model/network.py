"""R3Net, the variants of its ablation, and our `r3net_plus`, put together."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from model.decoder import Decoder
from model.encoder import Projection, RelationEmbedding
from model.localizer import Localizer
from model.novelty import NoveltyPrior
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
        self.novelty = NoveltyPrior(shape) if settings.is_plus else None
        self.decode = Decoder(settings, shape)

    def calibrate(self, pairs: ImagePairs) -> None:
        """Before training from nothing, `r3net_plus` takes the features' statistics from some training pairs."""
        assert self.novelty
        self.project.calibrate(pairs.cells)
        self.novelty.calibrate(self.novelty.distances(*pairs))

    def forward(self, pairs: ImagePairs) -> Change:
        encoded = self.relation(self.project(pairs.cells))
        before, after = encoded.index_select(0, pairs.before), encoded.index_select(0, pairs.after)
        difference = self.reconstruct(before, after) if self.reconstruct else after - before
        views, attention = self.localize(before, after, difference, self.novelty(*pairs) if self.novelty else 0.0)
        if self.skeleton:
            # In r3net_plus the skeleton loss teaches the localized views their words, with no LSTM in between.
            summary = views.flatten(1) if self.settings.is_plus else mean_over_cells(before, after, difference)
            return Change(views, attention, *self.skeleton(summary))
        nothing = views.new_zeros(len(views), 0)
        return Change(views, attention, nothing, nothing)
