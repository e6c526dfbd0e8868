"""Builds the networks that a model folder holds."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch
from safetensors.torch import load, save
from torch import Tensor

from r3net.artifacts.bundle import CONFIG, Bundle, Part
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.model.additions.region_net import RegionNet, RegionShape
from r3net.model.interface import Network
from r3net.model.settings import DataShape, ModelSettings
from r3net.model.variants import build_network

Loaded = TypeVar("Loaded")


def load_network(bundle: Bundle, device: torch.device) -> Network:
    try:
        network = build_network(restore(ModelSettings, bundle.model), restore(DataShape, bundle.model))
    except (ValueError, TypeError) as error:
        raise R3NetError(f"The model's {CONFIG} can't be used: {error}. Copy it again, or upgrade r3net.") from None
    try:
        network.load_state_dict(load(bundle.weights))
    except RuntimeError:
        raise R3NetError(f"The model's weights do not fit its {CONFIG}. Copy the folder again.") from None
    return network.to(device).eval()


def as_part(tensors: dict[str, Tensor], **config: Any) -> Part:
    return Part(config, save({name: value.detach().cpu().contiguous() for name, value in tensors.items()}))


def load_part(bundle: Bundle, name: str, kind: Callable[..., Loaded]) -> Loaded | None:
    """For a part that is a dataclass of tensors."""
    return kind(**load(bundle.parts[name].tensors)) if name in bundle.parts else None


def load_region_net(part: Part, device: torch.device) -> RegionNet:
    try:
        network = RegionNet(restore(RegionShape, part.config))
        network.load_state_dict(load(part.tensors))
    except (RuntimeError, TypeError):
        raise R3NetError(f"The model's region weights do not fit its {CONFIG}. Copy the folder again.") from None
    return network.to(device).eval()
