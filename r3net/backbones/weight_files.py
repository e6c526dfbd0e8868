"""Reads a file of backbone weights."""

import tarfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from r3net.artifacts.errors import R3NetError


def read_weights(path: Path) -> dict[str, Tensor]:
    """Safetensors, or a torch state dict. Neither can run code."""
    with path.open("rb") as file:
        is_safetensors = file.read(9).endswith(b"{")
    if not is_safetensors and tarfile.is_tarfile(path):
        raise R3NetError(
            f"{path} is a tar archive, as torchvision's oldest weight files are, and loading one could run code. "
            "Fetch the current file (such as resnet101-63fe2227.pth), or leave --weights out to get the hub's."
        )
    try:
        weights = load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except Exception:  # a foreign file can make an unpickler raise anything
        weights = None
    if not isinstance(weights, dict) or not all(isinstance(value, Tensor) for value in weights.values()):
        raise R3NetError(f"{path} is neither safetensors nor a plain torch state dict. Check --weights.")
    return weights
