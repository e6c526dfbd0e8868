"""All that a stage is told. Its work sees nothing else, so nothing that shapes a result can miss the key."""

import json
import re
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from artifacts.digests import digest_value
from artifacts.errors import R3NetError, suggestion

Settings = TypeVar("Settings")


def restore(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """The dataclass `kind` from those of the JSON `values` that are its fields."""
    names = {field.name for field in fields(kind)} & values.keys()  # type: ignore[arg-type]
    return kind(**{name: tuple(values[name]) if isinstance(values[name], list) else values[name] for name in names})


@dataclass(frozen=True)
class Recipe:
    """What decides a result."""

    stage: str
    settings: dict[str, Any]
    inputs: dict[str, Any]  # digests of content
    code: dict[str, str]

    @cached_property
    def key(self) -> str:
        return digest_value([self.stage, self.settings, self.inputs, self.code])[:24]


@dataclass(frozen=True)
class Runtime:
    """How work is carried out. No part of any key."""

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


@dataclass(frozen=True)
class Job:
    recipe: Recipe
    workdir: str
    sources: dict[str, str]  # where the inputs lie
    runtime: Runtime

    def settings(self, kind: type[Settings]) -> Settings:
        return restore(kind, self.recipe.settings)

    def source(self, name: str) -> Path:
        return Path(self.sources[name])

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        job = json.loads(text)
        return cls(Recipe(**job["recipe"]), job["workdir"], job["sources"], Runtime(**job["runtime"]))


@dataclass(frozen=True)
class Build:
    """A result in the making."""

    out: Path  # starts empty, and is published
    scratch: Path  # outlives an interruption, and is not published
    notes: dict[str, Any]  # for the manifest: the device, what `auto` became
