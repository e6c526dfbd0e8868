"""Captions any two images with a trained model."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from r3net.artifacts.bundle import Bundle, read_bundle, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.backbones.extractor import Extractor
from r3net.backbones.settings import FeatureSettings
from r3net.caption import Caption
from r3net.describe import Describer
from r3net.devices import choose_device
from r3net.images import ImageSource, load_image
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.interface import ImagePairs
from r3net.model_folder import backbone_weights, blueprint_of, find_model
from r3net.observer import on_canvas
from r3net.prefetch import batched, prefetched
from r3net.runtime import Runtime

BATCH = 16


class Prepared(NamedTuple):
    """A pair, shrunk to what the networks need."""

    pixels: list[np.ndarray]
    canvas: np.ndarray | None
    size: tuple[int, int]  # of the after image


class Captioner:
    """Make one with `Captioner.load`. Bad input raises `R3NetError`."""

    def __init__(self, bundle: Bundle, weights: Path, device: torch.device, decoding: DecodeSettings) -> None:
        features = restore(FeatureSettings, bundle.backbone)
        self._extract = Extractor(features, blueprint_of(bundle.backbone), weights, device)
        self.image_size = self._extract.backbone.pixels
        self._describe = Describer(bundle, device, decoding)

    @classmethod
    def load(
        cls, model: str | Path, *, device: str = "auto", weights: str | Path | None = None, beam_size: int | None = None
    ) -> "Captioner":
        """`model` is a model folder or a Hugging Face repo id. The beam size is its run's, unless given."""
        folder = find_model(model)
        bundle = read_bundle(folder)
        try:
            decoding = restore(
                DecodeSettings, read_run_settings(folder) | ({} if beam_size is None else {"beam_size": beam_size})
            )
        except ValueError as error:
            raise R3NetError(f"{error}.") from None
        return cls(bundle, backbone_weights(folder, bundle, weights), choose_device(Runtime(device).device), decoding)

    def caption(self, before: ImageSource, after: ImageSource) -> Caption:
        """Each image is a path or a PIL image."""
        return next(self.caption_prepared([self.prepare(before, after)]))

    def caption_pairs(self, pairs: Iterable[tuple[ImageSource, ImageSource]]) -> Iterator[Caption]:
        """One caption per pair, in order. Memory does not grow with their number."""
        for batch in batched(prefetched(lambda pair: self.prepare(*pair), pairs, ahead=BATCH, threads=1), BATCH):
            yield from self.caption_prepared(batch)

    def prepare(self, before: ImageSource, after: ImageSource) -> Prepared:
        images, region_net = [load_image(before), load_image(after)], self._describe.observe.region_net
        canvas = on_canvas(region_net.shape, *images) if region_net else None
        return Prepared(list(map(self._extract.pixels, images)), canvas, images[1].size)

    @torch.inference_mode()
    def caption_prepared(self, pairs: list[Prepared]) -> Iterator[Caption]:
        images = batched((image for pair in pairs for image in pair.pixels), self._extract.batch)
        cells = torch.cat([self._extract(batch) for batch in images]).flatten(2).mT
        rows = torch.arange(len(cells), device=cells.device)
        canvases = [pair.canvas for pair in pairs if pair.canvas is not None]
        seen = self._describe.observe(ImagePairs(cells, rows[0::2], rows[1::2]), canvases)
        for described in self._describe(seen, [pair.size for pair in pairs]):
            yield described.caption
