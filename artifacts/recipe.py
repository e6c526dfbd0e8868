"""What decides a result, and so names it in the cache."""

from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from r3net.artifacts.digests import digest_value

Settings = TypeVar("Settings")


def _fits(value: Any, kind: Any) -> bool:
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, one) for one in arguments)
    if origin is Literal:
        return value in arguments
    if origin is tuple and isinstance(value, tuple) and arguments[1:] == (...,):
        return all(_fits(item, arguments[0]) for item in value)
    return origin is Any or isinstance(value, {int: Integral, float: Real}.get(origin, origin))


def restore(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """Makes the dataclass `kind` from those of the JSON `values` that are its fields. A wrong type is a ValueError."""
    kinds, given = get_type_hints(kind), {}
    for name in (field.name for field in fields(kind) if field.name in values):  # type: ignore[arg-type]
        value = values[name]
        given[name] = tuple(value) if isinstance(value, list) and _fits(tuple(value), kinds[name]) else value
        if not _fits(given[name], kinds[name]):
            raise ValueError(f"{name} can't be {value!r}")
    return kind(**given)


@dataclass(frozen=True)
class Recipe:
    stage: str
    settings: dict[str, Any]
    inputs: dict[str, Any]  # digests of content
    code: dict[str, str]

    @cached_property
    def key(self) -> str:
        return digest_value([self.stage, self.settings, self.inputs, self.code])[:24]
