"""Builds the network that a model folder holds."""

import torch
from safetensors.torch import load

from r3net.artifacts.bundle import CONFIG, Bundle
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.model.interface import Network
from r3net.model.settings import DataShape, ModelSettings
from r3net.model.variants import build_network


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
