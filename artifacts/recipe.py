"""What decides a result, and so names it in the cache."""

from dataclasses import dataclass, fields
from functools import cached_property
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from r3net.artifacts.digests import digest_value

Settings = TypeVar("Settings")


def _fits(value: Any, kind: Any) -> bool:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, one) for one in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    if origin is Literal:  # the dataclass can say more of a wrong choice
        return isinstance(value, str)
    return isinstance(value, {int: Integral, float: Real}.get(kind, origin or kind))


def restore(kind: type[Settings], values: dict[str, Any]) -> Settings:
    """The dataclass `kind` from those of the JSON `values` that are its fields. Raises ValueError for a wrong type."""
    kinds = {field.name: field.type for field in fields(kind) if field.name in values}  # type: ignore[arg-type]
    given = {name: tuple(values[name]) if isinstance(values[name], list) else values[name] for name in kinds}
    for name in (name for name, value in given.items() if not _fits(value, kinds[name])):
        raise ValueError(f"{name} can't be {values[name]!r}")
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
