"""Runs a trained model over many pairs."""

from collections.abc import Iterator, Sequence

import torch

from r3net.feature_source import DigestPair, FeatureSource
from r3net.model.interface import Change, Network
from r3net.prefetch import batched

WRITE_BATCH = 256  # pairs that the decoder takes at once
CPU_CACHE_VALUES = 420_000  # in one activation, so that the next few stay in a CPU's caches too


def look_batch(network: Network, device: torch.device) -> int:
    """How many pairs' images to take at once. It is even, so that a scene's two pairs share their before image."""
    if device.type != "cpu":
        return WRITE_BATCH
    fitting = CPU_CACHE_VALUES // (network.shape.rows * network.shape.columns * network.settings.width)
    return min(max(2, fitting - fitting % 2), WRITE_BATCH)


def changes(network: Network, source: FeatureSource, pairs: Sequence[DigestPair]) -> Iterator[Change]:
    """What the network sees, about `WRITE_BATCH` pairs at a time."""
    size = look_batch(network, source.device)
    seen = map(network, source.ahead(source.load, batched(pairs, size)))
    return map(Change.join, batched(seen, WRITE_BATCH // size))
