"""Builds the networks that a model folder holds."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load, save
from torch import Tensor, nn

from r3net.artifacts.bundle import CONFIG, Bundle, Part
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.backbones.extractor import Extractor
from r3net.backbones.settings import FeatureSettings
from r3net.model.additions.region_net import RegionNet
from r3net.model.additions.region_shape import RegionShape
from r3net.model.graphs import PairEncoder, RegionHead, Step, Summarise
from r3net.model.interface import CaptionModel
from r3net.model.settings import DataShape
from r3net.predictors.trained.folder import blueprint_of
from r3net.predictors.trained.observer import Graphs
from r3net.predictors.trained.predictor import Networks
from r3net.registry.variants import Variant
from r3net.runtime.devices import device_notes
from r3net.runtime.prefetch import batched


@torch.random.fork_rng(devices=[])  # a new layer draws its first weights from the host program's generator
def load_network(bundle: Bundle, device: torch.device, variant: Variant) -> CaptionModel:
    network = variant.build(bundle.model["options"], restore(DataShape, bundle.model))
    try:
        network.load_state_dict(load(bundle.weights))
    except RuntimeError:
        raise R3NetError(
            f"The model's weights do not fit {variant.name} with the sizes in its {CONFIG}. "
            "Use the code that was trained, or copy the folder again."
        ) from None
    return network.to(device).eval()


def as_part(tensors: dict[str, Tensor], **config: Any) -> Part:
    return Part(config, save({name: value.detach().cpu().contiguous() for name, value in tensors.items()}))


@torch.random.fork_rng(devices=[])
def load_region_net(part: Part, device: torch.device) -> RegionNet:
    try:
        network = RegionNet(restore(RegionShape, part.config))
        network.load_state_dict(load(part.tensors))
    except (RuntimeError, TypeError):
        raise R3NetError(f"The model's region weights do not fit its {CONFIG}. Copy the folder again.") from None
    return network.to(device).eval()


def graph_modules(bundle: Bundle, device: torch.device, variant: Variant | None) -> dict[str, nn.Module]:
    """A model that learned from no captions needs no variant."""
    network = load_network(bundle, device, variant) if variant and bundle.vocabulary.has_words else None
    modules: dict[str, nn.Module] = {"pair_encoder": PairEncoder(network)}
    if network is not None:
        modules |= {"summarise": Summarise(), "step": Step(network)}
    if regions := bundle.parts.get("regions"):
        modules["region_head"] = RegionHead(load_region_net(regions, device))
    return {name: module.eval() for name, module in modules.items()}


@torch.inference_mode()
def call(graph: nn.Module, device: torch.device, *arrays: np.ndarray | Tensor) -> list[np.ndarray]:
    return [tensor.cpu().numpy() for tensor in graph(*(torch.as_tensor(array, device=device) for array in arrays))]


def torch_graphs(bundle: Bundle, device: torch.device, variant: Variant | None) -> Graphs:
    return {name: partial(call, module, device) for name, module in graph_modules(bundle, device, variant).items()}


def load_extractor(bundle: Bundle, weights: Path, device: torch.device) -> Extractor:
    return Extractor(restore(FeatureSettings, bundle.backbone), blueprint_of(bundle.backbone), weights, device)


def networks_of(modules: dict[str, nn.Module], extract: Extractor) -> Networks:
    def backbone(pixels: np.ndarray) -> list[np.ndarray]:
        return [torch.cat([extract(batch) for batch in batched(pixels, extract.batch)]).cpu().numpy()]

    graphs = {name: partial(call, module, extract.device) for name, module in modules.items()}
    notes = device_notes(extract.device, extract.precision)
    return Networks({**graphs, "backbone": backbone}, extract.backbone.pixels, extract.resampling, notes)
