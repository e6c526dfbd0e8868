"""Each field of a settings dataclass is a flag, and the text under it is the flag's help. One with no text is none.

The libraries that do this make argparse parsers. Luigi builds its own from parameters, and reads them from `luigi.cfg`.
"""

import ast
import inspect
import json
import math
import sys
from dataclasses import dataclass, fields
from functools import cache
from itertools import pairwise
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from r3net.artifacts.errors import R3NetError, suggestion

MAY_BE_ZERO = ("seed", "limit", "cider_steps", "region_steps")
SWITCH_VALUES = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def dashed(name: str) -> str:
    return "--" + name.replace("_", "-")


def json_object(flag: str, text: str) -> dict[str, Any]:
    try:
        if isinstance(found := json.loads(text), dict):
            json.dumps(found, allow_nan=False)
            return found
        cause = "it is no object"
    except (ValueError, RecursionError) as error:
        cause = str(error)
    example = '{"learning_rate": [0.001, 0.003]}' if flag == "--grid" else '{"size": 128}'
    raise R3NetError(f"{flag} can't be {text} ({cause}). Give JSON inside single quotes, as in '{example}'.")


@dataclass(frozen=True)
class Flag:
    name: str
    kind: Any
    help: str

    def parse(self, text: str, kind: Any = None) -> Any:
        kind, text = kind or self.kind, text.strip()
        if get_origin(kind) in (Union, UnionType):  # None is only ever a default
            words = [word for one in get_args(kind)[1:] if get_origin(one) is Literal for word in get_args(one)]
            if text.lower() in words:
                return text.lower()
            return self.parse(text, get_args(kind)[0])
        if get_origin(kind) is tuple:
            return tuple(self.parse(part, get_args(kind)[0]) for part in text.split(",") if part.strip())
        if get_origin(kind) is Literal or kind is bool:
            choices = SWITCH_VALUES if kind is bool else {choice: choice for choice in get_args(kind)}
            if text.lower() not in choices:
                raise R3NetError(f"{dashed(self.name)} can't be {text}. {suggestion(text, choices)}")
            return choices[text.lower()]
        if kind is dict:
            return json_object(dashed(self.name), text)
        if kind is str:
            return text
        least = int(kind is int and self.name not in MAY_BE_ZERO)
        try:
            number = kind(text)
        except ValueError:
            number = math.nan
        if self.name == "nodata" and (not math.isnan(number) or text.lower() == "nan"):  # any sign, and any size
            return number
        if not least <= number < 2**63:
            wanted = "a whole number" if kind is int else "a number"
            raise R3NetError(f"{dashed(self.name)} can't be {text}. Give {wanted}, {least} or more.")
        return number


@cache
def _classes(module: str) -> dict[str, ast.ClassDef]:
    body = ast.parse(inspect.getsource(sys.modules[module])).body
    return {node.name: node for node in body if isinstance(node, ast.ClassDef)}


def _field_texts(kind: type) -> dict[str, str]:
    texts = {}
    for owner in kind.__mro__[:-1]:
        definition = _classes(owner.__module__)[owner.__name__]
        for field, following in pairwise(definition.body):
            if isinstance(field, ast.AnnAssign) and isinstance(following, ast.Expr):
                texts[ast.unparse(field.target)] = ast.literal_eval(following.value)
    return texts


def flags_of(*kinds: type) -> dict[str, Flag]:
    flags = {}
    for kind in kinds:
        texts = _field_texts(kind)
        for field in (field for field in fields(kind) if field.name in texts):
            item = get_args(field.type)[0] if get_origin(field.type) is tuple else field.type
            choices = f" Values: {', '.join(get_args(item))}." if get_origin(item) is Literal else ""
            flags[field.name] = Flag(field.name, field.type, texts[field.name] + choices)
    return flags


def check_known(arguments: list[str], command: str, known: list[str], offered: list[str]) -> None:
    """argparse answers an unknown flag with its whole usage text. It accepts the start of a known one."""
    for flag in (argument.partition("=")[0] for argument in arguments if argument.startswith("--")):
        if not any(name.startswith(flag) for name in known):
            raise R3NetError(f"{flag} is not a flag of {command}. {suggestion(flag, offered)}")
