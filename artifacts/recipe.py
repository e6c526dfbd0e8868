"""What decides a result, and so names it in the cache."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, TypeVar

from r3net.artifacts.digests import digest_value

Settings = TypeVar("Settings")


def restore(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """The dataclass `kind` from those of the JSON `values` that are its fields."""
    names = {field.name for field in fields(kind)} & values.keys()  # type: ignore[arg-type]
    return kind(**{name: tuple(values[name]) if isinstance(values[name], list) else values[name] for name in names})


@dataclass(frozen=True)
class Recipe:
    stage: str
    settings: dict[str, Any]
    inputs: dict[str, Any]  # digests of content
    code: dict[str, str]

    @cached_property
    def key(self) -> str:
        return digest_value([self.stage, self.settings, self.inputs, self.code])[:24]
