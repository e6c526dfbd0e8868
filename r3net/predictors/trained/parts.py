"""A model's parts that are dataclasses of arrays."""

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np
from safetensors.numpy import load, save

from r3net.artifacts.bundle import STORED_TENSORS, Bundle, Part

Loaded = TypeVar("Loaded")


def part_of(arrays: Any) -> Part:
    names = {field.name: STORED_TENSORS.get(field.name, field.name) for field in fields(arrays)}
    return Part({}, save({stored: np.asarray(getattr(arrays, name), order="C") for name, stored in names.items()}))


def load_part(bundle: Bundle, name: str, kind: Callable[..., Loaded]) -> Loaded | None:
    if name not in bundle.parts:
        return None
    names = {stored: own for own, stored in STORED_TENSORS.items()}
    return kind(**{names.get(stored, stored): values for stored, values in load(bundle.parts[name].tensors).items()})
