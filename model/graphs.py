"""A trained model as a few functions from tensors to tensors. torch runs them, and `r3net export` writes each out."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.additions.layout import layout, peak_logit
from r3net.model.additions.region_net import Marks, RegionNet
from r3net.model.additions.region_shape import COARSE
from r3net.model.interface import CaptionModel, Encoded, ImagePairs

FLIPS = ((), (-1,), (-2,), (-1, -2))  # boxes and their labels gain from the mean over these; masks do not


def _pairs(features: Tensor, sides: Tensor) -> ImagePairs:
    """Features (images, channels, rows, columns), and the two images (pairs, 2) of each pair."""
    return ImagePairs(features.flatten(2).mT, sides[:, 0], sides[:, 1])


def attention_maps(encoded: Encoded, pairs: ImagePairs) -> Tensor:
    """(pairs, 2, cells). For a model that gives no attention, it is half the cosine distance of the frozen features."""
    attention = encoded.attention
    if attention is None:
        attention = (1 - F.cosine_similarity(*pairs.sides(pairs.cells), dim=-1)) / 2
    return attention.reshape(len(encoded.memory), -1, pairs.cells.shape[1]).clamp(0, 1).expand(-1, 2, -1)


class PairEncoder(nn.Module):
    """Each pair's mean features and, from a caption network, what `Observation` lists after them."""

    def __init__(self, network: CaptionModel | None) -> None:
        super().__init__()
        self.network = network

    def forward(self, features: Tensor, sides: Tensor) -> tuple[Tensor, ...]:
        pairs = _pairs(features.float(), sides)
        embeddings = pairs.cells.mean(1)[sides]
        if self.network is None:
            return (embeddings,)
        encoded = self.network.encode_images(pairs)
        attention = attention_maps(encoded, pairs)
        skeleton = embeddings[:, 0, :0] if encoded.skeleton is None else encoded.skeleton.sigmoid()
        return embeddings, attention, peak_logit(attention[:, 1]), skeleton, *self.network.decoding_state(encoded)


class Summarise(nn.Module):
    """Both images' features, over all cells and where the maps (kinds, pairs, cells) see change; and their layouts."""

    def forward(self, features: Tensor, sides: Tensor, maps: Tensor) -> tuple[Tensor]:
        pairs = _pairs(features.float(), sides)
        before, after = pairs.sides(pairs.cells)
        marks = maps.mean(0)[:, None]
        shares = marks / (marks.sum(-1, keepdim=True) + 1)
        pooled = [before.mean(1), after.mean(1), (before - after).abs_().mean(1)]
        pooled += [
            (shares @ x)[:, 0] + (1 - shares.sum(-1)) * mean for x, mean in zip((before, after), pooled, strict=False)
        ]
        return (torch.cat([*pooled, *(layout(one, features.shape[2]) for one in maps)], 1),)


class Step(nn.Module):
    """The last words and the decoding state → log-probabilities, β, and the part of the state that changes."""

    def __init__(self, network: CaptionModel) -> None:
        super().__init__()
        self.network, self.step = network, network.prepared_step()

    def forward(self, words: Tensor, *state: Tensor) -> tuple[Tensor, ...]:
        logits, changed, beta = self.step(words, state)
        log_probs = logits.float().log_softmax(-1)
        return log_probs, torch.zeros_like(log_probs[:, :3]) if beta is None else beta, *changed


class RegionHead(nn.Module):
    """One pair's bytes (2, height, width, depth) and features → the arguments of `region_maps`."""

    def __init__(self, network: RegionNet) -> None:
        super().__init__()
        self.network, self.shape, self.uses_features = network, network.shape, bool(network.feature_share)

    def _marks(self, pixels: Tensor, features: Tensor, axes: tuple[int, ...]) -> Marks:
        """Reads of the pair when it is flipped along these axes. Axis 0 swaps its images."""
        pixels, features = (x.flip(axes)[None] if axes else x[None] for x in (pixels, features))
        return self.network(pixels, features if self.uses_features else None)

    def _of_masks(self, pixels: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        marks = self._marks(pixels, features, ())
        labels = [marks.label[0].softmax(0)] if self.shape.labels else []
        if not self.shape.knows_direction:
            return marks.mask[0].sigmoid(), *labels
        back = self._marks(pixels, features, (0,))  # in which what went has come
        return (
            torch.maximum(marks.mask, back.mask)[0].sigmoid(),
            *labels,
            ((marks.appeared - back.appeared)[0, 0] / 2).sigmoid(),
        )

    def _of_boxes(self, pixels: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        views = []
        for axes in FLIPS:
            marks = self._marks(pixels, features, axes)
            if not axes:
                box = marks.box[0]
            label = marks.label[0].softmax(0) if self.shape.labels else marks.centre
            shown = [marks.mask[0].sigmoid(), marks.centre[0].sigmoid(), marks.present[0].sigmoid(), label]
            shown += [marks.appeared[0, 0].sigmoid()] if self.shape.knows_direction else []
            views.append([x.flip(axes) if axes else x for x in shown])
        mask, centre, present, label, *appeared = (torch.stack(kind).mean(0) for kind in zip(*views, strict=True))
        peaks = centre * (F.max_pool2d(centre[None, None], 3, 1, 1)[0, 0] == centre)
        return mask, peaks, present, box, F.avg_pool2d((label * centre)[None], 3, 1, 1)[0], *appeared

    def forward(self, canvas: Tensor, features: Tensor) -> tuple[Tensor, ...]:
        pixels = canvas.permute(0, 3, 1, 2).float()
        if self.uses_features:
            size = [length // COARSE for length in pixels.shape[2:]]
            features = F.interpolate(features.float(), size, mode="bilinear")
        return self._of_boxes(pixels, features) if self.shape.has_boxes else self._of_masks(pixels, features)
