"""Serves stored features to the model, from the device's memory when they fit."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from artifacts.features import FeatureStore
from model.network import ImagePairs
from tasks.shared.prefetch import Item, Loaded, batched, prefetched

DigestPair = tuple[str, str]


class FeatureSource:
    """Holds features as (channels, images, cells): stored rows stay whole, and the projection is one product."""

    def __init__(self, store: FeatureStore, device: torch.device) -> None:
        self.store, self.device = store, device
        self.rows: dict[str, int] = {}
        self.resident = torch.empty(0)

    def keep_if_they_fit(self, images: Iterable[str], gigabytes: float) -> None:
        rows = {image: row for row, image in enumerate(dict.fromkeys(images))}
        if len(rows) * math.prod(self.store.shape) * 2 <= gigabytes * 1e9:
            self.resident = self._empty(len(rows), device=self.device)
            for target, batch in zip(self.resident.split(64, dim=1), batched(rows, 64), strict=True):
                target.copy_(self._read(batch))
            self.rows = rows

    def _empty(self, images: int, device: torch.device | None = None, pinned: bool = False) -> Tensor:
        channels, rows, columns = self.store.shape
        return torch.empty(channels, images, rows * columns, dtype=torch.float16, device=device, pin_memory=pinned)

    def _read(self, images: Sequence[str]) -> Tensor:
        cells = self._empty(len(images), pinned=self.device.type == "cuda")
        # By NumPy, since torch would start a second set of threads beside the model's.
        np.stack([features.reshape(len(features), -1) for features in self.store.read(images)], 1, out=cells.numpy())
        return cells

    def load(self, pairs: Sequence[DigestPair]) -> ImagePairs:
        """An image that several pairs share is loaded once. Its cells stay float16."""
        places = {image: place for place, image in enumerate(dict.fromkeys(image for pair in pairs for image in pair))}
        before, after = self.send(torch.tensor([[places[image] for image in pair] for pair in pairs])).unbind(1)
        if self.rows:
            cells = self.resident.index_select(1, self.send(torch.tensor([self.rows[image] for image in places])))
        else:
            cells = self.send(self._read(list(places)))
        return ImagePairs(cells.permute(1, 2, 0), before, after)

    def ahead(self, load: Callable[[Item], Loaded], items: Iterable[Item]) -> Iterator[Loaded]:
        """`map`, one item ahead of its reader when that means waiting for the disk."""
        return map(load, items) if self.rows else prefetched(load, items, ahead=1, threads=1)

    def send(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, non_blocking=True)
