"""Runs a trained model over many pairs."""

from collections.abc import Iterator, Sequence

import torch
from safetensors.torch import load

from artifacts.bundle import Bundle
from artifacts.jobs import restore
from model.network import Change, R3Net
from model.settings import DataShape, ModelSettings
from tasks.shared.feature_source import DigestPair, FeatureSource
from tasks.shared.prefetch import batched

# Pairs at a time. Images are best taken few enough for a CPU's caches, and words many at once.
LOOK_BATCH = {"cpu": 16, "cuda": 256}
WRITE_BATCH = 256


def load_network(bundle: Bundle, device: torch.device) -> R3Net:
    network = R3Net(restore(ModelSettings, bundle.model), restore(DataShape, bundle.model))
    network.load_state_dict(load(bundle.weights))
    return network.to(device).eval()


def changes(network: R3Net, source: FeatureSource, pairs: Sequence[DigestPair]) -> Iterator[Change]:
    """What the network sees, `WRITE_BATCH` pairs at a time."""
    size = LOOK_BATCH[source.device.type]
    seen = map(network, source.ahead(source.load, batched(pairs, size)))
    return map(Change.join, batched(seen, WRITE_BATCH // size))
