"""`r3net_photo`: for a few hundred aligned photographs, where a deep encoder would learn each one by heart.

Each cell is compared on its own. The decoder gets what changed, how much, and in which ninth of the image.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.additions.layout import layout, peak_logit
from r3net.model.additions.scaling import take_statistics
from r3net.model.dropout import Dropout
from r3net.model.interface import Encoded, ImagePairs, Targets
from r3net.model.paper.captioning import LstmCaptionModel
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.skeleton import SkeletonPredictor
from r3net.model.settings import LAYOUT_SIZE, DataShape, ModelSettings

FIRST_BIAS, CELL_DROPOUT = -2.0, 0.1


class R3NetPhoto(LstmCaptionModel):
    mean: Tensor
    deviation: Tensor

    def __init__(self, settings: ModelSettings, shape: DataShape) -> None:
        super().__init__(settings, shape)
        self.register_buffer("mean", torch.zeros(shape.channels))
        self.register_buffer("deviation", torch.ones(shape.channels))
        self.project = nn.Linear(shape.channels, settings.width)
        self.compare = nn.Linear(3 * settings.width, settings.width)
        self.localize = nn.Linear(settings.width, 1)
        nn.init.constant_(self.localize.bias, FIRST_BIAS)
        self.place = nn.Linear(LAYOUT_SIZE, settings.width)
        self.drop_channels, self.drop_cells = Dropout(settings.feature_dropout), Dropout(CELL_DROPOUT)
        self.drop = Dropout(settings.dropout)
        self.skeleton = SkeletonPredictor(settings, shape)
        self.decode = Decoder(settings, shape)

    def fit_statistics(self, sample: Callable[[], ImagePairs]) -> None:
        take_statistics(sample().cells[:128], self.mean, self.deviation)

    def encode_images(self, images: ImagePairs) -> Encoded:
        # Scaling and dropping whole channels is cheaper on the weights than on the features.
        weight = self.project.weight * self.drop_channels(1 / self.deviation)
        projected = F.linear(images.cells.flatten(0, 1) - self.mean, weight, self.project.bias)
        before, after = images.sides(projected.unflatten(0, images.cells.shape[:2]))
        compared = self.drop_cells(self.compare(torch.cat([before, after, (before - after).abs()], -1)).relu())
        attention = self.localize(compared).float().sigmoid().mT  # (pairs, 1, cells)
        shares = attention / (attention.sum(-1, keepdim=True) + 1)
        where = self.place(layout(attention[:, 0], self.shape.rows))
        l_before, l_after = ((shares + 1 / x.shape[1]) @ x for x in (before, after))
        views = self.drop(torch.cat([l_before, shares @ compared + where[:, None], l_after], 1))
        logits, feature = self.skeleton(views.flatten(1))
        return Encoded(views, attention=attention.expand(-1, 2, -1), skeleton=logits, extras=(feature,))

    def attention_loss(self, attention: Tensor, targets: Targets) -> Tensor:
        """A changed pair has a few changed cells, and an unchanged pair has none. That alone teaches where to look."""
        peaks = peak_logit(attention[:, 1])
        return F.binary_cross_entropy_with_logits(peaks, targets.changed, targets.changed_share, reduction="sum")
