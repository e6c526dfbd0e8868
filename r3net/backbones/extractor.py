"""Pixels → float16 features."""

from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from r3net.artifacts.errors import R3NetError
from r3net.backbones.settings import FeatureSettings
from r3net.backbones.weight_files import read_weights
from r3net.io.pictures.images import load_pixels
from r3net.io.pictures.sources import ImageSource
from r3net.model.backbones.backbone import Backbone
from r3net.model.backbones.catalogue import Blueprint, NoGridError
from r3net.runtime.devices import autocast, choose_precision

BATCH = {"cpu": 4, "cuda": 64, "mps": 16}  # on a CPU, small batches stay in its caches
QUEUED_BATCHES = 2  # keep a GPU busy; more would hide whether it waits for data


def _check_finite(values: Tensor) -> None:
    if not np.isfinite(values.cpu().numpy()).all():
        raise R3NetError("The backbone's features overflow float16, so its weights are unsound. Check --weights.")


class Extractor:
    def __init__(self, settings: FeatureSettings, blueprint: Blueprint, weights: Path, device: torch.device) -> None:
        try:
            self.backbone = Backbone(blueprint, read_weights(weights), settings.image_size, settings.layers).to(device)
        except NoGridError as error:
            raise R3NetError(f"{settings.backbone} can't be the backbone: {error}.") from None
        except ValueError as error:
            raise R3NetError(
                f"{weights} does not hold {settings.backbone} weights: {error}. Check --weights and --backbone."
            ) from None
        self.device, self.batch, self.resampling = device, BATCH[device.type], blueprint.resampling
        self.is_queued, self.queue = device.type == "cuda", deque[torch.cuda.Event]()
        self.precision = choose_precision(settings.precision, device)
        if self.precision == "bf16":  # autocast would cast these same weights again for each batch
            for layer in (layer for layer in self.backbone.modules() if type(layer) in (nn.Linear, nn.Conv2d)):
                layer.bfloat16()

    def pixels(self, image: ImageSource, digest: str | None = None) -> np.ndarray:
        return load_pixels(image, self.backbone.pixels, digest, self.resampling)

    @torch.inference_mode()
    def start(self, pixels: Sequence[np.ndarray]) -> tuple[Tensor, Tensor]:
        """The features, and their least and greatest value. On a GPU it returns before they are computed."""
        # From pinned memory a copy need not wait for the GPU. torch reuses the block once that copy is done.
        batch = torch.empty((self.batch, *pixels[0].shape), dtype=torch.uint8, pin_memory=self.is_queued)
        # Kernels are chosen by shape. Padding keeps an image's features the same whatever it is batched with.
        np.stack([*pixels, *[pixels[0]] * (self.batch - len(pixels))], out=batch.numpy())
        try:
            with autocast(self.device, self.precision):
                features = self.backbone(batch.to(self.device, non_blocking=self.is_queued))[: len(pixels)].half()
        except (ValueError, AssertionError) as error:  # how both libraries refuse a size
            raise R3NetError(f"The backbone can't take these images ({error}). Change --image-size.") from None
        in_memory_order = features.permute(0, 2, 3, 1) if features.stride(1) == 1 else features
        return features, torch.stack(in_memory_order.aminmax())

    def __call__(self, pixels: Sequence[np.ndarray]) -> Tensor:
        """Turns at most `batch` images → (images, channels, rows, columns), on the device."""
        features, extremes = self.start(pixels)
        _check_finite(extremes)
        return features


class HostFeatures:
    """Gathers the features of many batches in the host's memory, without waiting for a GPU after each."""

    def __init__(self, extract: Extractor, count: int) -> None:
        self.extract, self.count, self.filled = extract, count, 0
        self.values = self.extremes = torch.empty(0)
        self.copies: list[torch.cuda.Event] = []

    @torch.inference_mode()
    def add(self, pixels: Sequence[np.ndarray]) -> None:
        is_queued, queue = self.extract.is_queued, self.extract.queue
        features, extremes = self.extract.start(pixels)
        if not self.filled:
            self.values = torch.empty((self.count, *features.shape[1:]), dtype=torch.float16, pin_memory=is_queued)
            self.extremes = torch.zeros((self.count, 2), dtype=torch.float16, pin_memory=is_queued)
        self.extremes[self.filled].copy_(extremes, is_queued)
        # With the same layout on both sides, a GPU's copy is one transfer that nothing waits for.
        place = self.values[self.filled : self.filled + len(features)]
        place.copy_(features.contiguous() if is_queued else features, is_queued)
        self.filled += len(features)
        if is_queued:
            self.copies.append(copied := torch.cuda.Event(blocking=True))
            copied.record(torch.cuda.current_stream(self.extract.device))
            queue.append(copied)
            if len(queue) > QUEUED_BATCHES:
                queue.popleft().synchronize()

    def result(self) -> np.ndarray:
        """The rows that have been added. Any thread may wait here."""
        for copied in self.copies:
            copied.synchronize()
        _check_finite(self.extremes)
        return self.values.numpy()[: self.filled]
