"""How work is carried out."""

import re
from dataclasses import dataclass

from r3net.artifacts.errors import R3NetError, suggestion


@dataclass(frozen=True)
class Runtime:
    """No part of any key."""

    device: str = "auto"
    """auto, cpu, cuda or cuda:N."""
    devices: int = 1
    """GPUs, or CPU processes, to extract and train on."""
    feature_cache_gb: float | None = None
    """Gigabytes of features to keep on the device while training. Default: 4, or most of a GPU's free memory."""
    cuda_graphs: bool = False
    """Replay training steps as CUDA graphs, on one GPU."""
    checkpoint_seconds: float = 120.0
    """Time between training checkpoints."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise R3NetError(
                f"--device can't be {self.device}. {suggestion(self.device, ['auto', 'cpu', 'cuda', 'cuda:1'])}"
            )
