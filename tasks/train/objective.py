"""What training minimises."""

from typing import NamedTuple

from torch import Tensor, nn

from model.loss import Targets, loss_terms
from model.network import Change, ImagePairs, R3Net
from tasks.shared.feature_source import DigestPair


class Part(NamedTuple):
    """The pairs of one backward pass."""

    digests: list[DigestPair]
    images: list[ImagePairs]
    targets: Targets


class Objective(nn.Module):
    """The network and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: R3Net) -> None:
        super().__init__()
        self.network = network

    def see(self, part: Part) -> Change:
        return Change.join([self.network(images) for images in part.images])

    def forward(self, part: Part) -> Tensor:
        return loss_terms(self.network.decode, self.see(part), part.targets)
