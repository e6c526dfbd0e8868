"""Runs a trained model over many pairs."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from r3net.artifacts.pairs import Dataset, Pair
from r3net.model.additions.region_shape import RegionShape
from r3net.model.decoding.state import DecoderState
from r3net.model.graphs import Step
from r3net.model.interface import CaptionModel, Encoded
from r3net.predictors.trained.canvas import on_canvas
from r3net.predictors.trained.observer import Observation, Observer
from r3net.regions.labels import load_pair, load_spectra
from r3net.runtime.prefetch import batched
from r3net.training.feature_source import WRITE_BATCH, DigestPair, FeatureSource, look_batch

REGION_BATCH = 8
USUAL_WIDTH = 128  # of an encoded cell, where the model does not say


def load_canvas(shape: RegionShape, dataset: Dataset, folder: Path, pair: Pair) -> np.ndarray:
    before, after = load_pair(dataset, folder, pair)
    return on_canvas(shape, before, after, load_spectra(folder, pair) if shape.band_lows else None)


def encodings(network: CaptionModel, source: FeatureSource, pairs: Sequence[DigestPair]) -> Iterator[Encoded]:
    """Encodes the pairs, and gives about `WRITE_BATCH` at a time."""
    size = look_batch(network.shape.rows * network.shape.columns, network.cell_width or USUAL_WIDTH, source.device)
    seen = map(network.encode_images, source.ahead(source.load, batched(pairs, size)))
    return map(Encoded.join, batched(seen, WRITE_BATCH // size))


def decoder_state(network: CaptionModel, encoded: Encoded) -> DecoderState:
    """The state stays on the network's device. Only the words' probabilities come to the host."""
    step = Step(network)

    def read(words: np.ndarray, *state: torch.Tensor) -> list[Any]:
        log_probs, beta, *changed = step(torch.as_tensor(words, device=encoded.memory.device), *state)
        return [log_probs.cpu().numpy(), beta.cpu().numpy(), *changed]

    return DecoderState(read, network.decoding_state(encoded))


def observations(
    observer: Observer, source: FeatureSource, dataset: Dataset, folder: Path, pairs: list[Pair]
) -> Iterator[Observation]:
    """Gives the observations of a dataset's pairs, in order. Only a region network needs the images in `folder`."""

    def load(batch: list[Pair]) -> tuple[torch.Tensor, np.ndarray, list[np.ndarray]]:
        cells, *sides = source.load(dataset.image_digests(batch))
        canvases = [load_canvas(observer.shape, dataset, folder, pair) for pair in batch if observer.shape]
        return cells.mT.unflatten(2, observer.grid), torch.stack(sides, 1).cpu().numpy(), canvases

    size, together = REGION_BATCH, REGION_BATCH
    if not observer.shape:
        size, together = look_batch(math.prod(observer.grid), USUAL_WIDTH, source.device), WRITE_BATCH
    seen = (observer(*loaded) for loaded in source.ahead(load, batched(pairs, size)))
    return map(Observation.join, batched(seen, together // size))
