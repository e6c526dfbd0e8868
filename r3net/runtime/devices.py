"""Turns `--device` and `--precision` into what this machine has."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import cycle
from typing import Any

import torch
from filelock import FileLock, Timeout

from r3net.artifacts.errors import MachineError
from r3net.runtime.drivers import has_nvidia_gpu

logger = logging.getLogger("r3net")


def _has_kernels(index: int) -> bool:
    """A cubin serves later minor versions of its own major one, and PTX ("compute_") any later GPU."""
    has = torch.cuda.get_device_capability(index)
    built = [
        found.groups() for name in torch.cuda.get_arch_list() if (found := re.match(r"(sm|compute)_(\d+)(\d)", name))
    ]
    return not built or any(  # ROCm names its own otherwise
        (int(major), int(minor)) <= has and (kind == "compute" or int(major) == has[0]) for kind, major, minor in built
    )


def usable_gpus() -> list[int]:
    return [index for index in range(torch.cuda.device_count() * torch.cuda.is_available()) if _has_kernels(index)]


def _gpu_index(name: str, lane: int) -> int:
    usable, named = usable_gpus(), name.partition(":")[2]
    place = lane + int(os.environ.get("LOCAL_RANK", 0))  # torchrun's; a named GPU is meant as it is
    if named or place >= len(usable):
        index, found = int(named) + lane if named else place, torch.cuda.device_count()
        if index >= found:
            raise MachineError(f"cuda:{index} is needed, and torch sees {found} GPUs. Change --device or --devices.")
        if index not in usable or not named:
            raise MachineError(
                f"This build of torch can run on {len(usable)} of the {found} GPUs, and not on the one needed. "
                "Install one for your GPU (https://pytorch.org/get-started), or change --device or --devices."
            )
        return index
    return usable[place]


def choose_device(name: str, lane: int = 0) -> torch.device:
    """`lane` counts GPUs on from the named one."""
    if name == "mps":
        if not torch.backends.mps.is_available():
            raise MachineError("torch sees no Apple GPU (mps). Choose another --device.")
        logger.warning("--device mps is untried. If it fails, use --device cpu.")
        return torch.device("mps")
    if name == "auto" and torch.cuda.is_available() and not usable_gpus():
        logger.warning("This build of torch can't run on this GPU, so the CPU is used. See pytorch.org.")
    elif name == "auto" and not torch.cuda.is_available() and has_nvidia_gpu():
        logger.warning(
            "This machine has an NVIDIA GPU that torch can't use, so the CPU is used, which may take hours. "
            "Update the driver, or install a build of torch for it (pytorch.org). --device cpu leaves this unsaid."
        )
    if name == "cpu" or (name == "auto" and not usable_gpus()):
        return torch.device("cpu")
    return torch.device("cuda", _gpu_index(name, lane))


def claim_device(name: str, lane: int = 0) -> torch.device:
    """`choose_device`, for a process that a stage has to itself."""
    # Sharp attention fills gradients with denormal numbers, which halve a CPU's speed. torch's threads inherit this.
    torch.set_flush_denormal(True)
    if (device := choose_device(name, lane)).type == "cuda":
        torch.cuda.set_device(device.index)
        torch.backends.cudnn.allow_tf32 = False  # or its convolutions round float32 to ten bits
    return device


@contextmanager
def gpus_to_itself(name: str, count: int, lock: Callable[[str], FileLock]) -> Iterator[str]:
    """For one of several workers: waits for `count` GPUs that no other has, and gives their `--device`."""
    usable, named = usable_gpus() if name.startswith(("auto", "cuda")) else [], name.partition(":")[2]
    firsts = [int(named)] if named else [first for first in usable if set(range(first, first + count)) <= set(usable)]
    if not (usable and firsts):
        yield name
        return
    for first in cycle(firsts):
        with ExitStack() as held:
            try:
                for index in range(first, first + count):
                    held.enter_context(lock(f"gpu-{index}").acquire(timeout=0.2))
            except Timeout:
                continue
            yield f"cuda:{first}"
            return


def share_cores(processes: int) -> None:
    torch.set_num_threads(max(1, torch.get_num_threads() // processes))


def choose_precision(name: str, device: torch.device) -> str:
    if name != "auto":
        return name
    if device.type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else "fp32"


def autocast(device: torch.device, precision: str) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=precision == "bf16")


def device_notes(device: torch.device, precision: str) -> dict[str, Any]:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return {"device": f"{device.type} ({name})", "precision": precision, "threads": torch.get_num_threads()}
