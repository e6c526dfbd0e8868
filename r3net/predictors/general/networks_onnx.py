"""The general model's networks, from an export. It imports no torch."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from safetensors.numpy import load

from r3net.artifacts.errors import MachineError
from r3net.artifacts.export import (
    DINO,
    HEAD,
    SIGLIP,
    WORDS,
    check_file,
    read_checked,
    read_general_export,
    weights_file,
)
from r3net.predictors.general.networks_layout import DINO_LAYOUT, SIGLIP_LAYOUT, Layout
from r3net.predictors.general.words import CHANNELS, Reader, cached_vectors, word_key
from r3net.runtime.onnx import Graph


def read_words(names: Sequence[str], templates: Sequence[str]) -> np.ndarray:
    """The text network runs on torch, which is imported only for a name that the user's cache lacks."""

    def load() -> Reader:
        from r3net.predictors.general.networks import TorchTowers

        return TorchTowers("cpu", "fp32").text().read

    return cached_vectors(names, templates, load)


class OnnxTower:
    def __init__(self, file: Path, digests: dict[str, str], layout: Layout) -> None:
        check_file(file, digests.get(file.name))
        with ThreadPoolExecutor(1) as pool:  # loading uses one core, so the check costs no time
            checked = pool.submit(check_file, weights := weights_file(file), digests.get(weights.name))
            try:
                self.graph, self.layout = Graph(str(file), is_fused=True), layout
            finally:
                checked.result()

    def _bicubic(self, cells: int) -> np.ndarray:
        """(cells, cells in training). OpenCV's kernel is torch's."""
        grid = self.layout.grid
        return cv2.resize(np.eye(grid, dtype=np.float32), (grid, cells), interpolation=cv2.INTER_CUBIC)

    def see(self, pixels: np.ndarray, layers: Sequence[int]) -> np.ndarray:
        rows, columns = (self._bicubic(side // self.layout.patch) for side in pixels.shape[1:3])
        seen = (self.graph(image[None], rows, columns, outputs=[f"layer{n}" for n in layers]) for image in pixels)
        return np.array([[tokens[: len(rows) * len(columns)] for tokens in by_layer] for by_layer in seen])


class OnnxTowers:
    tokens = 1024

    def __init__(self, folder: Path) -> None:
        self.folder, self.export = folder, read_general_export(folder)
        self.notes: dict[str, Any] = {"device": "cpu (onnxruntime)", "precision": self.export.precision}

    def _read(self, name: str) -> bytes:
        return read_checked(self.folder / name, self.export.files.get(name))

    @cached_property
    def dino(self) -> OnnxTower:
        return OnnxTower(self.folder / DINO, self.export.files, DINO_LAYOUT)

    @cached_property
    def siglip(self) -> OnnxTower:
        return OnnxTower(self.folder / SIGLIP, self.export.files, SIGLIP_LAYOUT)

    @cached_property
    def head(self) -> dict[str, np.ndarray]:
        return {name: tensor.astype(np.float32) for name, tensor in load(self._read(HEAD)).items()}

    @cached_property
    def vectors(self) -> dict[str, np.ndarray]:
        """An export has no text network, only the vectors of the names that it was made with."""
        return load(self._read(WORDS)) if WORDS in self.export.files else {}

    def words(self, names: Sequence[str], templates: Sequence[str]) -> np.ndarray:
        stored = self.vectors
        if new := [name for name in names if word_key(name, templates) not in stored]:
            if not find_spec("torch"):
                raise MachineError(
                    f"{self.folder} does not know the name {new[0]}, and learning one needs torch. "
                    "Export again, with that name in --look-for."
                )
            vectors = read_words(new, templates)
            stored |= {word_key(name, templates): vector for name, vector in zip(new, vectors, strict=True)}
        return np.array([stored[word_key(name, templates)] for name in names], np.float32).reshape(-1, CHANNELS)
