"""`r3net_plus`: R3Net's parts, on aligned images, with a prior on where to look."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import nn

from r3net.model.additions.comparison import Comparison
from r3net.model.interface import Encoded, ImagePairs
from r3net.model.paper.captioning import LstmCaptionModel
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.encoder import Projection, RelationEmbedding
from r3net.model.paper.localizer import Localizer
from r3net.model.paper.reconstruction import Reconstruction
from r3net.model.paper.skeleton import SkeletonPredictor
from r3net.model.settings import DataShape, ModelSettings

# Attention starts closed, and the novelty prior opens it on a few cells.
FIRST_BIAS, POOLING = -5.0, 0.25


class R3NetPlus(LstmCaptionModel):
    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        self.project = Projection(settings, shape)
        self.relation = RelationEmbedding(settings)
        self.reconstruct = Reconstruction(settings)
        self.localize = Localizer(settings)
        nn.init.constant_(self.localize.out.bias, FIRST_BIAS)
        self.skeleton = SkeletonPredictor(settings, shape)
        self.compare = Comparison(settings, shape)
        self.decode = Decoder(settings, shape)

    def fit_statistics(self, sample: Callable[[], ImagePairs]) -> None:
        self.compare.calibrate(*sample())

    def encode_images(self, images: ImagePairs) -> Encoded:
        cells, warps, prior, contrast = self.compare(*images)
        before, after = (
            warp @ x for warp, x in zip(warps, images.sides(self.relation(self.project(cells))), strict=True)
        )
        halfway = (self.localize.logits(before, after, self.reconstruct(before, after)) + prior).sigmoid()
        views = self.localize.views(before, after, halfway * POOLING) + F.pad(contrast[:, None], (0, 0, 1, 1))
        attention = torch.cat([halfway[:, :1] @ warps.after.mT, halfway[:, 1:] @ warps.before.mT], 1)
        # The skeleton loss teaches the localized views their words, with no LSTM in between.
        logits, feature = self.skeleton(views.flatten(1))
        return Encoded(views, attention=attention, skeleton=logits, extras=(feature,))
