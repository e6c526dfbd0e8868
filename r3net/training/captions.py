"""The caption network's batches and its loss."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from r3net.model.interface import CaptionModel, Encoded, ImagePairs, Targets
from r3net.model.settings import PAD
from r3net.runtime.prefetch import batched
from r3net.training.distributed import Replica
from r3net.training.feature_source import FeatureSource, look_batch
from r3net.training.objective import Loaded, Objective
from r3net.training.sampler import Batch, Sampler

PART = 256  # captions per backward pass; larger batches add up their gradients, so memory has a bound
WORD_STEP, PAIR_STEP, IMAGE_STEP = 4, 8, 16  # a replayed batch is padded to multiples of these, so few shapes occur


class MicroBatch(NamedTuple):
    """The pairs of one backward pass."""

    rows: list[int]  # as in `Batch`
    images: list[ImagePairs]
    targets: Targets


class CaptionObjective(Objective):
    network: CaptionModel

    def __init__(self, network: CaptionModel) -> None:
        super().__init__(network, network.loss_weights())

    def encode(self, part: MicroBatch) -> Encoded:
        return Encoded.join([self.network.encode_images(images) for images in part.images])

    def loss_terms(self, part: MicroBatch) -> dict[str, Tensor]:
        return self.network.loss_terms(self.encode(part), part.targets)


def _with_idle_pairs(batch: Batch, filler: Batch, count: int) -> Batch:
    """Adds copies of the filler's first pair, which have no share in the loss."""
    first = filler.part(slice(1))
    shares = {name: 0 * getattr(first.targets, name) for name in Targets._fields if name.endswith("_share")}
    columns = zip(batch.targets, first.targets._replace(**shares), strict=True)
    targets = Targets._make(
        None if own is None or row is None else torch.cat([own, *[row] * count]) for own, row in columns
    )
    return Batch(batch.images + first.images * count, batch.rows + first.rows * count, targets)


class CaptionBatches:
    def __init__(
        self, sampler: Sampler, source: FeatureSource, network: CaptionModel, replica: Replica, padded: bool = False
    ) -> None:
        self.sampler, self.source, self.replica, self.padded = sampler, source, replica, padded
        self.steps, self.part_size = network.shape.steps, max(1, PART // sampler.settings.captions_per_pair)
        self.pads_pairs, self.together = padded and bool(network.cell_width), self.part_size
        if network.cell_width:
            self.together = look_batch(network.shape.rows * network.shape.columns, network.cell_width, replica.device)

    def _part(self, batch: Batch) -> MicroBatch:
        if self.pads_pairs and (missing := -len(batch.images) % PAIR_STEP):
            batch = _with_idle_pairs(batch, batch, missing)
        tokens, lengths, *others = batch.targets
        if self.padded:
            steps = tokens.shape[2] - 1
            tokens, lengths = F.pad(tokens, (0, min(-steps % WORD_STEP, self.steps - steps)), value=PAD), None
        sent = (None if one is None else self.source.send(one) for one in others)
        targets = Targets._make([self.source.send(tokens), lengths, *sent])
        chunks = batched(batch.images, self.together)
        images = [self.source.load(chunk, IMAGE_STEP if self.padded else 1) for chunk in chunks]
        return MicroBatch(batch.rows, images, targets)

    def at(self, step: int) -> Loaded:
        """Loads this replica's share of the batch."""
        batch = self.sampler.at(step)
        mine = batch.part(self.replica.share(len(batch.images)))
        if not mine.images:  # it must still take part in the exchange of gradients
            mine = _with_idle_pairs(mine, batch, 2)  # a batch norm refuses a single row
        starts = range(0, len(mine.images), self.part_size)
        parts = [self._part(mine.part(slice(start, start + self.part_size))) for start in starts]
        return Loaded(len(batch.images), parts)

    def __call__(self, steps: range) -> Iterator[Loaded]:
        return self.source.ahead(self.at, steps, training=True)
