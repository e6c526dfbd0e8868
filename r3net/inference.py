"""Runs a trained model over many pairs."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch

from r3net.artifacts.pairs import Dataset, Pair
from r3net.feature_source import DigestPair, FeatureSource
from r3net.labels import load_pair
from r3net.model.interface import Change, ImagePairs, Network
from r3net.observer import Observation, Observer, on_canvas
from r3net.prefetch import batched

WRITE_BATCH = 256  # pairs that the decoder takes at once
REGION_BATCH = 8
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


def observations(
    observer: Observer, source: FeatureSource, dataset: Dataset, folder: Path, pairs: list[Pair]
) -> Iterator[Observation]:
    """Of a dataset's pairs, in order. Only a region network needs the images in `folder`."""

    def load(batch: list[Pair]) -> tuple[ImagePairs, list[np.ndarray]]:
        features = source.load(dataset.image_digests(batch))
        if not observer.region_net:
            return features, []
        return features, [on_canvas(observer.region_net.shape, *load_pair(dataset, folder, pair)) for pair in batch]

    size, together = REGION_BATCH, REGION_BATCH
    if observer.network and not observer.region_net:
        size, together = look_batch(observer.network, source.device), WRITE_BATCH
    seen = (observer(*loaded) for loaded in source.ahead(load, batched(pairs, size)))
    return map(Observation.join, batched(seen, together // size))
