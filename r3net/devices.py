"""Turns `--device` and `--precision` into what this machine has."""

import os
from typing import Any

import torch

from r3net.artifacts.errors import R3NetError


def choose_device(name: str, lane: int = 0) -> torch.device:
    """`lane` counts GPUs on from the named one."""
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(name.partition(":")[2] or 0) + lane + int(os.environ.get("LOCAL_RANK", 0))
    if index >= torch.cuda.device_count():
        found = torch.cuda.device_count()
        raise R3NetError(f"cuda:{index} is needed, and torch sees {found} GPUs. Change --device or --devices.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


def claim_device(name: str, lane: int = 0) -> torch.device:
    """`choose_device`, for a process that a stage has to itself."""
    # Sharp attention fills gradients with denormal numbers, which halve a CPU's speed. torch's threads inherit this.
    torch.set_flush_denormal(True)
    return choose_device(name, lane)


def share_cores(processes: int) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // processes))


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def device_notes(device: torch.device, precision: str) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return {"device": f"{device.type} ({name})", "precision": precision, "threads": torch.get_num_threads()}
