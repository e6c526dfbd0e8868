"""Captions any two images with a trained model."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from r3net.artifacts.bundle import Bundle, read_bundle, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.backbones.extractor import Extractor
from r3net.backbones.settings import FeatureSettings
from r3net.caption import Caption
from r3net.describe import describe
from r3net.devices import choose_device
from r3net.images import ImageSource
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.interface import ImagePairs
from r3net.model_folder import backbone_weights, blueprint_of, find_model
from r3net.networks import load_network
from r3net.prefetch import batched, prefetched
from r3net.runtime import Runtime

BATCH = 16


class Captioner:
    """Make one with `Captioner.load`. Bad input raises `R3NetError`."""

    def __init__(self, bundle: Bundle, weights: Path, device: torch.device, decoding: DecodeSettings) -> None:
        self._bundle, self._decoding = bundle, decoding
        features = restore(FeatureSettings, bundle.backbone)
        self._extract = Extractor(features, blueprint_of(bundle.backbone), weights, device)
        self.image_size = self._extract.backbone.pixels
        self._network = load_network(bundle, device)

    @classmethod
    def load(
        cls, model: str | Path, *, device: str = "auto", weights: str | Path | None = None, beam_size: int | None = None
    ) -> "Captioner":
        """`model` is a model folder or a Hugging Face repo id. The beam size is its run's, unless given."""
        folder = find_model(model)
        bundle = read_bundle(folder)
        try:
            decoding = restore(
                DecodeSettings, read_run_settings(folder) if beam_size is None else {"beam_size": beam_size}
            )
        except ValueError as error:
            raise R3NetError(f"{error}.") from None
        return cls(bundle, backbone_weights(folder, bundle, weights), choose_device(Runtime(device).device), decoding)

    def caption(self, before: ImageSource, after: ImageSource) -> Caption:
        """Each image is a path or a PIL image."""
        return next(self._caption_batch([self._pixels((before, after))]))

    def caption_pairs(self, pairs: Iterable[tuple[ImageSource, ImageSource]]) -> Iterator[Caption]:
        """One caption per pair, in order. Memory does not grow with their number."""
        for batch in batched(prefetched(self._pixels, pairs, ahead=BATCH, threads=1), BATCH):
            yield from self._caption_batch(batch)

    def shrink(self, image: ImageSource) -> Image.Image:
        return Image.fromarray(self._extract.pixels(image))

    def _pixels(self, pair: tuple[ImageSource, ImageSource]) -> list[np.ndarray]:
        return [self._extract.pixels(image) for image in pair]

    def _caption_batch(self, pairs: list[list[np.ndarray]]) -> Iterator[Caption]:
        with torch.inference_mode():
            images = batched((image for pair in pairs for image in pair), self._extract.batch)
            cells = torch.cat([self._extract(batch) for batch in images]).flatten(2).mT
            rows = torch.arange(len(cells), device=cells.device)
            change = self._network(ImagePairs(cells, rows[0::2], rows[1::2]))
            said = describe(self._network, self._bundle, change, self._decoding.beam_size)
        for text, probabilities, attention in zip(said.captions, said.skeleton.tolist(), said.attention, strict=True):
            skeleton = sorted(zip(said.skeleton_words, probabilities, strict=True), key=lambda word: -word[1])
            yield Caption(text, dict(skeleton), *attention)
