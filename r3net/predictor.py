"""Runs a whole model, from pixels to `Caption`, on pairs of the scale that it learned at."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.recipe import restore
from r3net.backbones.extractor import Extractor
from r3net.backbones.settings import FeatureSettings
from r3net.caption import Caption
from r3net.describe import Describer
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.interface import ImagePairs
from r3net.model_folder import blueprint_of
from r3net.observer import on_canvas
from r3net.prefetch import batched
from r3net.scenes.scene import View


class Prepared(NamedTuple):
    """A pair or a tile, shrunk to what the networks need."""

    pixels: list[np.ndarray]
    canvas: np.ndarray | None
    size: tuple[int, int]  # of the after image
    valid: np.ndarray | None


class Predictor:
    def __init__(self, bundle: Bundle, weights: Path, device: torch.device, decoding: DecodeSettings) -> None:
        self.extract = Extractor(
            restore(FeatureSettings, bundle.backbone), blueprint_of(bundle.backbone), weights, device
        )
        self.bundle, self.describe = bundle, Describer(bundle, device, decoding)

    def prepare(self, view: View) -> Prepared:
        images, region_net = view[:2], self.describe.observe.region_net
        canvas = on_canvas(region_net.shape, *images) if region_net else None
        return Prepared(list(map(self.extract.pixels, images)), canvas, view.after.size, view.valid)

    def _cells(self, pairs: Sequence[Prepared]) -> torch.Tensor:
        images = batched((image for pair in pairs for image in pair.pixels), self.extract.batch)
        return torch.cat([self.extract(batch) for batch in images]).flatten(2).mT

    @torch.inference_mode()
    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Caption]:
        cells = self._cells(pairs)
        rows = torch.arange(len(cells), device=cells.device)
        canvases = [pair.canvas for pair in pairs if pair.canvas is not None]
        seen = self.describe.observe(ImagePairs(cells, rows[0::2], rows[1::2]), canvases)
        for described in self.describe(seen, [pair.size for pair in pairs], [pair.valid for pair in pairs]):
            yield described.caption

    @torch.inference_mode()
    def strangeness(self, views: Iterable[View]) -> float:
        """Of the median image. Above 1 is unfamiliar."""
        assert self.describe.familiarity
        looks = self._cells(list(map(self.prepare, views))).mean(1, dtype=torch.float32).cpu()
        return float(self.describe.familiarity.distances(looks).median() / self.describe.familiarity.limit)
