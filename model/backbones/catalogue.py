"""All that decides a backbone. Free of torch, so that a cached run can read it."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CELL = 16  # a convolutional network is cut after its last stage with at most this stride
REPOSITORY = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class NoGridError(ValueError):
    """The network gives no features that can be laid out over the image."""


@dataclass(frozen=True)
class Blueprint:
    """How to build a network, and how it wants its pixels."""

    library: Literal["timm", "transformers"]
    config: dict[str, Any] = field(default_factory=dict)  # what that library keeps in config.json
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
    resampling: str = "bicubic"


@dataclass(frozen=True)
class Source:
    """A place on the Hugging Face hub. A named backbone has its blueprint here, so `--weights` needs no network."""

    repository: str
    revision: str = "main"
    blueprint: Blueprint | None = None
    elsewhere: str = ""  # where the same weights are published too


def _resnet(name: str) -> Blueprint:
    return Blueprint("timm", {"architecture": name})


_DINOV2_SMALL = {
    "model_type": "dinov2",
    "hidden_size": 384,
    "num_attention_heads": 6,
    "image_size": 518,
    "patch_size": 14,
}
NAMED = {
    "resnet101": Source(  # no revision of it has been seen
        "timm/resnet101.tv_in1k",
        blueprint=_resnet("resnet101"),
        elsewhere="https://download.pytorch.org/models/resnet101-63fe2227.pth",
    ),
    "resnet50": Source("timm/resnet50.a1_in1k", "767268603ca0cb0bfe326fa87277f19c419566ef", _resnet("resnet50")),
    "resnet18": Source("timm/resnet18.a1_in1k", "491b427b45c94c7fb0e78b5474cc919aff584bbf", _resnet("resnet18")),
    "dinov2_small": Source(
        "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056", Blueprint("transformers", _DINOV2_SMALL)
    ),
}


def source_of(backbone: str) -> Source:
    return NAMED.get(backbone) or Source(backbone)


def spread(depth: int, layers: int) -> list[int]:
    """Which of a transformer's blocks to read, counted from 1: evenly from the middle one to the last."""
    return sorted({depth - round(step * (depth // 2) / max(1, layers - 1)) for step in range(layers)})
