"""Pixels → float16 features."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from artifacts.errors import R3NetError
from model.backbone import Backbone
from model.dinov2 import Dinov2
from tasks.features.settings import FeatureSettings
from tasks.shared.devices import autocast, choose_precision
from tasks.shared.weight_files import read_weights

BATCH = {"cpu": 4, "cuda": 64}  # on a CPU, small batches stay in its caches


class Extractor:
    def __init__(self, settings: FeatureSettings, weights: Path, device: torch.device) -> None:
        name, tensors = settings.backbone, read_weights(weights)
        try:
            self.backbone = (Dinov2(tensors) if name == "dinov2_small" else Backbone(name, tensors)).to(device)
        except ImportError as error:
            raise R3NetError(
                f"{name} needs {error.name or 'transformers'}. Run `pip install 'r3net[dinov2]'`."
            ) from None
        except ValueError as error:
            raise R3NetError(
                f"{weights} does not hold {settings.backbone} weights: {error}. Check --weights and --backbone."
            ) from None
        self.device, self.batch = device, BATCH[device.type]
        self.precision = choose_precision(settings.precision, device)

    @torch.inference_mode()
    def __call__(self, pixels: Sequence[np.ndarray]) -> Tensor:
        """At most `batch` images → (images, channels, rows, columns), on the device."""
        # Kernels are chosen by shape. Padding keeps an image's features the same whatever it is batched with.
        batch = np.stack([*pixels, *[pixels[0]] * (self.batch - len(pixels))])
        with autocast(self.device, self.precision):
            features = self.backbone(torch.from_numpy(batch).to(self.device))[: len(pixels)].half()
        if not torch.stack(features.aminmax()).isfinite().all():
            raise R3NetError("The backbone's features overflow float16, so its weights are unsound. Check --weights.")
        return features
