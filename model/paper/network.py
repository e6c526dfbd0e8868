"""R3Net and the variants of its ablation, put together."""

from torch import nn

from r3net.model.interface import Encoded, ImagePairs
from r3net.model.paper.captioning import LstmCaptionModel
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.encoder import Projection, RelationEmbedding
from r3net.model.paper.localizer import Localizer
from r3net.model.paper.reconstruction import Reconstruction
from r3net.model.paper.skeleton import SkeletonPredictor, mean_over_cells
from r3net.model.settings import DataShape, ModelSettings


class R3Net(LstmCaptionModel):
    """The whole model, `r3net_ssp`."""

    has_relation = has_reconstruction = has_skeleton = True

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        self.project = Projection(settings, shape)
        self.relation = RelationEmbedding(settings) if self.has_relation else nn.Identity()
        self.reconstruct = Reconstruction(settings) if self.has_reconstruction else None
        self.localize = Localizer(settings)
        self.skeleton = SkeletonPredictor(settings, shape) if self.has_skeleton else None
        self.decode = Decoder(settings, shape, self.has_skeleton)

    def encode_images(self, images: ImagePairs) -> Encoded:
        before, after = images.sides(self.relation(self.project(images.cells)))  # Eq. 1–3
        difference = self.reconstruct(before, after) if self.reconstruct else after - before  # Eq. 4–8
        views, attention = self.localize(before, after, difference)  # Eq. 9–11
        if not self.skeleton:
            return Encoded(views, attention=attention, extras=(views.new_zeros(len(views), 0),))
        logits, feature = self.skeleton(mean_over_cells(before, after, difference))  # Eq. 12–15
        return Encoded(views, attention=attention, skeleton=logits, extras=(feature,))


class WithoutSkeleton(R3Net):
    has_skeleton = False


class WithoutRelation(WithoutSkeleton):
    has_relation = False


class Baseline(WithoutRelation):
    has_reconstruction = False
