"""DINOv2 and SigLIP 2 in plain torch. Importing transformers would take longer than captioning a pair."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from r3net.predictors.general.networks_layout import (
    DINO_LAYOUT,
    EPSILON,
    HEAD_WIDTH,
    SIGLIP_LAYOUT,
    TEXT_LAYOUT,
    Layout,
)
from r3net.predictors.general.weights import TEXT, VISION, dino_file, read_tensors, siglip_file
from r3net.predictors.general.words import cached_vectors
from r3net.runtime.devices import choose_device, choose_precision, device_notes

CPU_TOKENS, GPU_TOKENS = 1024, 65536  # in one batch


class Transformer:
    """A stack of pre-norm blocks. Products are in `dtype`; the residual stream stays in float32."""

    def __init__(self, layout: Layout, tensors: dict[str, Tensor], device: torch.device, dtype: torch.dtype) -> None:
        self.layout, self.device, self.dtype = layout, device, dtype
        self.tensors, self.moved = tensors, dict[str, Tensor]()

    def tensor(self, name: str, dtype: torch.dtype = torch.float32) -> Tensor:
        if name not in self.moved:
            self.moved[name] = self.tensors[name].to(self.device, dtype)
        return self.moved[name]

    def linear(self, name: str, x: Tensor) -> Tensor:
        return F.linear(x.to(self.dtype), *(self.tensor(f"{name}.{kind}", self.dtype) for kind in ("weight", "bias")))

    def norm(self, name: str, x: Tensor) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], self.tensor(f"{name}.weight"), self.tensor(f"{name}.bias"), EPSILON)

    def add(self, x: Tensor, branch: Tensor, scale: str | None) -> Tensor:
        return torch.addcmul(x, branch, self.tensor(scale)) if scale else x + branch

    def block(self, number: int, x: Tensor) -> Tensor:
        """(batch, tokens, width) → the same. Blocks count from 0."""
        block = self.layout.block.numbered(number)
        normed = self.norm(block.norm1, x).to(self.dtype)
        query, key, value = (
            self.linear(name, normed).unflatten(2, (-1, HEAD_WIDTH)).transpose(1, 2)
            for name in (block.query, block.key, block.value)
        )
        attended = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        x = self.add(x, self.linear(block.output, attended), block.scale1)
        hidden = F.gelu(self.linear(block.fc1, self.norm(block.norm2, x)), approximate=self.layout.gelu)
        return self.add(x, self.linear(block.fc2, hidden), block.scale2)

    def embed_pixels(self, pixels: Tensor) -> Tensor:
        """Bytes (images, height, width, 3) → (images, tokens, width), with any class token first."""
        layout, side = self.layout, self.layout.patch
        mean, deviation = torch.tensor([layout.mean, layout.deviation], device=self.device)
        standard = (pixels / 255 - mean) / deviation
        cells = standard.unflatten(2, (-1, side)).unflatten(1, (-1, side)).permute(0, 1, 3, 5, 2, 4).flatten(3)
        x = F.linear(cells, self.tensor(f"{layout.embed}.weight").flatten(1), self.tensor(f"{layout.embed}.bias"))
        positions = self.tensor(layout.positions).flatten(0, -2)
        trained = positions[bool(layout.class_token) :].T.unflatten(1, (layout.grid, layout.grid))
        x = (x + F.interpolate(trained[None], x.shape[1:3], mode="bicubic").permute(0, 2, 3, 1)).flatten(1, 2)
        if layout.class_token:
            x = torch.cat([(self.tensor(layout.class_token) + positions[0]).expand(len(x), 1, -1), x], 1)
        return x

    @torch.inference_mode()
    def see(self, pixels: np.ndarray, layers: Sequence[int]) -> np.ndarray:
        """→ (images, layers, cells, width): the cells after each of those blocks, under the final norm."""
        x, kept = self.embed_pixels(torch.tensor(pixels, device=self.device)), {}
        for number in range(1, max(layers) + 1):
            x = self.block(number - 1, x)
            if number in layers:
                kept[number] = self.norm(self.layout.norm, x[:, bool(self.layout.class_token) :])
        return torch.stack([kept[number] for number in layers], 1).cpu().numpy()

    @torch.inference_mode()
    def read(self, ids: np.ndarray) -> np.ndarray:
        """Tokens (texts, length) → (texts, width). Only their own rows of the 800 MB of embeddings are touched."""
        x = self.tensors[f"{self.layout.embed}.weight"][torch.tensor(ids)].to(self.device)
        x = x + self.tensor(self.layout.positions)
        for number in range(self.layout.depth):
            x = self.block(number, x)
        return self.linear("head", self.norm(self.layout.norm, x[:, -1])).float().cpu().numpy()


class TorchTowers:
    def __init__(self, device: str, precision: str) -> None:
        self.device = choose_device(device)
        precision = choose_precision(precision, self.device)
        self.dtype = torch.bfloat16 if precision == "bf16" else torch.float32
        self.notes = device_notes(self.device, precision)
        self.tokens = CPU_TOKENS if self.device.type == "cpu" else GPU_TOKENS

    @cached_property
    def dino(self) -> Transformer:
        return Transformer(DINO_LAYOUT, read_tensors(dino_file(), "", "pt"), self.device, self.dtype)

    @cached_property
    def siglip(self) -> Transformer:
        tensors = read_tensors(siglip_file(VISION), f"{VISION.prefix}.", "pt")
        return Transformer(SIGLIP_LAYOUT, tensors, self.device, self.dtype)

    @cached_property
    def head(self) -> dict[str, np.ndarray]:
        return read_tensors(siglip_file(VISION), f"{VISION.prefix}.head.", "np")

    def words(self, names: Sequence[str], templates: Sequence[str]) -> np.ndarray:
        return cached_vectors(names, templates, lambda: self.text().read)

    def text(self) -> Transformer:
        """Gives the text network, in float32 everywhere, since its vectors are kept."""
        tensors = read_tensors(siglip_file(TEXT), f"{TEXT.prefix}.", "pt")
        return Transformer(TEXT_LAYOUT, tensors, self.device, torch.float32)
