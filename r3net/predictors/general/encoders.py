"""The general model's two frozen networks: DINOv2 for how a place looks, and SigLIP 2 for what it may be called.

All is numpy here. The transformers run on torch for a GPU, and else on onnxruntime. Each is loaded when first used.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import cv2
import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.predictors.general.networks_layout import DINO_LAYOUT, EPSILON, HEAD_WIDTH, SIGLIP_LAYOUT
from r3net.predictors.general.words import CHANNELS, unit
from r3net.runtime.drivers import may_have_gpu

CELLS = 256  # of SigLIP's dense grid, whatever the picture's shape
DINO_CHANNELS = 384


class Tower(Protocol):
    def see(self, pixels: np.ndarray, layers: Sequence[int]) -> np.ndarray:
        """Bytes (images, height, width, 3) → (images, layers, cells, channels), under the final norm."""


class Towers(Protocol):
    notes: dict[str, Any]
    tokens: int  # that it likes to get in one batch

    @property
    def dino(self) -> Tower: ...

    @property
    def siglip(self) -> Tower: ...

    @property
    def head(self) -> dict[str, np.ndarray]:
        """The tensors of SigLIP's attention pooling."""

    def words(self, names: Sequence[str], templates: Sequence[str]) -> np.ndarray: ...


def grid_of(shape: Sequence[int], cells: int = CELLS) -> tuple[int, int]:
    """Rows and columns of about that many square cells, for a picture of this shape."""
    rows = min(max(2, round(math.sqrt(cells * shape[0] / shape[1]))), cells // 2)
    return rows, max(2, round(cells / rows))


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    shrinks = width * height < pixels.shape[0] * pixels.shape[1]
    return cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC)


class Encoders:
    def __init__(
        self,
        device: object = "auto",
        precision: str = "auto",
        folder: Path | None = None,
        depth: int = DINO_LAYOUT.depth,
    ) -> None:
        """`folder` is an export's. `depth` is the last of DINOv2's layers that will be asked for."""
        self.device, self.precision, self.folder, self.depth = str(device), precision, folder, depth

    @cached_property
    def towers(self) -> Towers:
        if self.folder:
            from r3net.predictors.general.networks_onnx import OnnxTowers

            return OnnxTowers(self.folder)
        if self.precision == "auto" and (self.device == "cpu" or (self.device == "auto" and not may_have_gpu())):
            from r3net.predictors.general.networks_compiled import CompiledTowers

            return CompiledTowers(self.depth)
        from r3net.predictors.general.networks import TorchTowers

        return TorchTowers(self.device, self.precision)

    @property
    def notes(self) -> dict[str, Any]:
        """The device and the precision."""
        return self.towers.notes

    def _batches(self, images: Sequence[np.ndarray], grid: tuple[int, int], patch: int) -> Iterator[np.ndarray]:
        size = max(1, self.towers.tokens // math.prod(grid))
        for start in range(0, len(images), size):
            yield np.stack(
                [_resized(image, grid[0] * patch, grid[1] * patch) for image in images[start : start + size]]
            )

    def patches(self, images: Sequence[np.ndarray], grid: tuple[int, int], layers: Sequence[int] = (12,)) -> np.ndarray:
        """Bytes (height, width, 3) → DINOv2's unit vectors (images, layers, rows, columns, 384). Layers: 1 to 12."""
        seen = [unit(self.towers.dino.see(batch, layers)) for batch in self._batches(images, grid, DINO_LAYOUT.patch)]
        return _joined(seen).reshape(len(images), len(layers), *grid, DINO_CHANNELS)

    def _siglip(self, pixels: np.ndarray) -> np.ndarray:
        return self.towers.siglip.see(pixels, [SIGLIP_LAYOUT.depth])[:, 0]

    def crops(self, images: Sequence[np.ndarray], cells: int = 14) -> np.ndarray:
        """SigLIP's unit vectors (images, 768) of the images, each squeezed to a square of `cells` × 16 pixels."""
        batches = self._batches(images, (cells, cells), SIGLIP_LAYOUT.patch)
        return self.meanings(_joined([self._pooled(self._siglip(batch)) for batch in batches]).reshape(-1, CHANNELS))

    def _linear(self, name: str, x: np.ndarray) -> np.ndarray:
        return x @ self.towers.head[f"{name}.weight"].T + self.towers.head[f"{name}.bias"]

    @cached_property
    def _attention(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The pooling has one fixed query, so each head's score is linear in a cell: (heads, channels).
        Then the values' weights (heads, head width, channels), and their bias."""
        head = self.towers.head
        weights, biases = (np.split(head[f"attention.in_proj_{kind}"], 3) for kind in ("weight", "bias"))
        query = (weights[0] @ head["probe"].ravel() + biases[0]).reshape(-1, HEAD_WIDTH)
        keys, values = (weight.reshape(-1, HEAD_WIDTH, CHANNELS) for weight in weights[1:])
        return np.einsum("hw,hwk->hk", query, keys) / math.sqrt(HEAD_WIDTH), values, biases[2]

    def _pooled(self, cells: np.ndarray) -> np.ndarray:
        """(images, cells, channels) → (images, channels)"""
        scorers, values, bias = self._attention
        scores = scorers @ cells.swapaxes(1, 2)
        weights = np.exp(scores - scores.max(2, keepdims=True))
        taken = np.einsum("ihk,hwk->ihw", weights / weights.sum(2, keepdims=True) @ cells, values)
        return self._linear("attention.out_proj", taken.reshape(len(cells), -1) + bias)

    def values(self, pixels: np.ndarray) -> np.ndarray:
        """(rows, columns, 768): what SigLIP's attention pooling would take from each cell."""
        grid, (_, values, bias) = grid_of(pixels.shape), self._attention
        [cells] = self._siglip(next(self._batches([pixels], grid, SIGLIP_LAYOUT.patch)))
        return self._linear("attention.out_proj", cells @ values.reshape(-1, CHANNELS).T + bias).reshape(*grid, -1)

    def meanings(self, pooled: np.ndarray) -> np.ndarray:
        """Means of `values` → unit vectors beside `words`. Pooling a part of a picture names that part."""
        head, x = self.towers.head, pooled.reshape(-1, CHANNELS).astype(np.float32)
        normed = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + EPSILON)
        hidden = self._linear("mlp.fc1", normed * head["layernorm.weight"] + head["layernorm.bias"])
        hidden *= 0.5 + 0.5 * np.tanh(math.sqrt(2 / math.pi) * hidden * (1 + 0.044715 * hidden * hidden))  # GELU
        return unit(x + self._linear("mlp.fc2", hidden)).reshape(pooled.shape)

    def words(self, names: Sequence[str], templates: Sequence[str]) -> np.ndarray:
        """Unit vectors (names, 768): each name's mean over the templates. SigLIP expects lower case."""
        return self.towers.words(names, templates)


def _joined(batches: list[np.ndarray]) -> np.ndarray:
    return batches[0] if len(batches) == 1 else np.concatenate(batches or [np.zeros(0, np.float32)])


def load_encoders(folder: Path | None, device: str = "auto", depth: int = DINO_LAYOUT.depth) -> Encoders:
    """With a folder, those of that export."""
    if folder and device not in ("auto", "cpu"):
        raise R3NetError(f"{folder} is an export, which runs on the CPU. Leave --device out.")
    return Encoders(device, "auto", folder, depth)
