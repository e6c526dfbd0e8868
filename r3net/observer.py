"""Runs a model's networks on pairs. What they see is the ground for captions, regions and probabilities alike."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.recipe import restore
from r3net.model.additions.doubt import says_change
from r3net.model.additions.layout import peak_logit
from r3net.model.additions.phrases import summarise
from r3net.model.additions.region_maps import RegionMaps, region_maps
from r3net.model.additions.region_net import RegionShape
from r3net.model.interface import Change, ImagePairs
from r3net.model.settings import UNKNOWN
from r3net.networks import load_network, load_region_net
from r3net.regions import Thresholds, find_regions

NO_CHANGE_CAPTIONS = 8  # whose probability is summed


class Observation(NamedTuple):
    """One row per pair. All but `change` is on the CPU."""

    change: Change | None  # from the caption network
    maps: list[RegionMaps]  # from the region network
    attention: Tensor  # (pairs, 2, cells)
    summaries: Tensor  # for `Phrases`
    looks: Tensor  # (pairs, 2, channels), for `Familiarity`
    identical: Tensor

    @staticmethod
    def join(parts: Sequence["Observation"]) -> "Observation":
        changes = [part.change for part in parts if part.change]
        tensors = (torch.cat(column) for column in zip(*(part[2:] for part in parts), strict=True))
        return Observation(Change.join(changes) if changes else None, [m for p in parts for m in p.maps], *tensors)


def on_canvas(shape: RegionShape, before: Image.Image, after: Image.Image) -> np.ndarray:
    """Bytes (2, height, width, 3), for the region network."""
    return np.array([image.resize(shape.canvas(after.size), Image.Resampling.BICUBIC) for image in (before, after)])


class Observer:
    def __init__(self, bundle: Bundle, device: torch.device, summarises: bool) -> None:
        self.bundle, self.device, self.summarises = bundle, device, summarises
        self.grid = (bundle.model["rows"], bundle.model["columns"])
        self.network = load_network(bundle, device) if bundle.vocabulary.has_words else None
        regions = bundle.parts.get("regions")
        self.region_net = load_region_net(regions, device) if regions else None
        self.thresholds = restore(Thresholds, regions.config["thresholds"] if regions else {})
        tokens = {word: token for token, word in enumerate(bundle.vocabulary.words)}
        self.no_change = [[tokens.get(word, UNKNOWN) for word in caption.split()] for caption in bundle.no_change]

    def _coverage(self, maps: RegionMaps) -> Tensor:
        """(cells,): 1 where at least half of a cell changed."""
        assert self.region_net
        size = (8 * self.grid[1], 8 * self.grid[0])
        mask = torch.from_numpy(find_regions(maps, size, self.region_net.shape.labels, self.thresholds).mask)
        marks = mask.float() if maps.mask is None else maps.mask
        return (2 * F.adaptive_avg_pool2d(marks[None], self.grid)).clamp(max=1).flatten()

    def __call__(self, pairs: ImagePairs, canvases: Sequence[np.ndarray]) -> Observation:
        """`canvases` has each pair `on_canvas`, if the model has a region network."""
        change, maps = self.network(pairs) if self.network else None, []
        marks = [change.attention[:, 1]] if change else []
        identical = (pairs.before == pairs.after).cpu()
        sides = torch.stack([pairs.before, pairs.after], 1)
        looks = pairs.cells.mean(1, dtype=torch.float32)[sides].cpu()
        if self.region_net:
            for rows, canvas in zip(sides, canvases, strict=True):
                pixels = torch.from_numpy(canvas).to(self.device).permute(0, 3, 1, 2)
                maps.append(region_maps(self.region_net, pixels, pairs.cells[rows].mT.unflatten(2, self.grid)))
            identical |= torch.tensor([np.array_equal(*canvas) for canvas in canvases])
            marks.append(torch.stack(list(map(self._coverage, maps))).to(self.device))
        else:
            identical |= (looks[:, 0] == looks[:, 1]).all(1)
        attention = change.attention if change else marks[0][:, None].expand(-1, 2, -1)
        summaries = summarise(pairs, marks, self.grid[0]) if self.summarises and change else looks[:, 0, :0]
        return Observation(change, maps, attention.cpu(), summaries.cpu(), looks, identical)

    def evidence(self, seen: Observation) -> Tensor:
        """(pairs, kinds): log-odds and the like, each higher where something changed."""
        kinds = []
        if seen.change and self.network:
            kinds.append(peak_logit(seen.attention[:, 1]))
            if self.no_change:
                kinds.append(says_change(self.network.decode, seen.change, self.no_change[:NO_CHANGE_CAPTIONS]).cpu())
        if masks := [maps.mask for maps in seen.maps if maps.mask is not None]:
            kinds.append(torch.stack([F.avg_pool2d(mask[None], 3, 1).max().logit(1e-6) for mask in masks]))
            kinds.append(torch.stack([(mask > self.thresholds.mask).sum().log1p() for mask in masks]))
        if boxes := [maps.boxes for maps in seen.maps if maps.boxes]:
            kinds.append(torch.stack([found.scores[0].logit(1e-6) for found in boxes]))
        return torch.stack(kinds, 1)
