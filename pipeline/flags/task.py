"""A Luigi task whose parameters are r3net's flags."""

import json
import shlex
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser

from pipeline.flags.fields import Flag, dashed
from pipeline.flags.options import FLAGS, Options, configured_flags, resolve
from r3net.artifacts.digests import digest_value
from r3net.artifacts.leases import THIS_COMMAND
from r3net.artifacts.urls import concealed, scrubbed, without_secrets
from r3net.tasks.stage import WithUrls


def as_typed(value: Any) -> str:
    """Gives a Python value as it would be typed after its flag."""
    if isinstance(value, dict):
        return json.dumps(value, default=str)
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else "" if value is None else str(value)


class Text(luigi.Parameter):
    """Keeps a flag as typed. `resolve` parses it, and can say more about a mistake than Luigi would.

    Luigi prints parameters and makes ids of them, so a URL becomes its stand-in.
    """

    def normalize(self, x: Any) -> str:
        return concealed(as_typed(x))

    def _warn_on_wrong_param_type(self, param_name: str, param_value: Any) -> None:
        """Any type is welcome."""


class Switch(Text):
    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        return super()._parser_kwargs(param_name, task_name) | {"nargs": "?", "const": "true"}


def with_flags(flags: dict[str, Flag]) -> Any:
    """A base class that has them as parameters."""
    kinds = {name: Switch if flag.kind is bool else Text for name, flag in flags.items()}
    return type("WithFlags", (), {name: kinds[name](default="", description=flag.help) for name, flag in flags.items()})


_WithFlags = with_flags(FLAGS)

LIBRARIES = ("pipeline.", "r3net.", "luigi.")


def command_line(goal: str, typed: dict[str, Any]) -> str:
    """A list in `typed` is a flag that is repeated."""
    words = ["luigi", "--module", "pipeline", goal]
    for name, texts in typed.items():
        for text in texts if isinstance(texts, list) else [texts]:
            text = scrubbed(without_secrets(text))
            words += [f"{dashed(name)}={text}"] if text.startswith("-") else [dashed(name), text]
    return shlex.join(words)


def _is_ours(task: type) -> bool:
    return task.__module__.startswith("pipeline.")


def _descendants(task: type[luigi.Task]) -> Iterator[type[luigi.Task]]:
    for child in task.__subclasses__():
        yield child
        yield from _descendants(child)


class Command(WithUrls):
    """A task that users name on the command line."""

    # Luigi's scheduler would take two commands with the same flags for one task, though the data may have changed.
    command = luigi.Parameter(default=THIS_COMMAND, description="Set by r3net, to tell commands apart.")

    @classmethod
    def get_task_namespace(cls) -> str:
        """`Train` is ours, unless the project that imported us has a `Train` of its own. Then ours is `r3net.Train`."""
        if not _is_ours(cls):
            return str(super().get_task_namespace())
        theirs = (task for task in _descendants(luigi.Task) if not task.__module__.startswith(LIBRARIES))
        return "r3net" if any(task.get_task_family() == cls.__name__ for task in theirs) else ""

    @property
    def holder(self) -> str:
        """The name of its lease."""
        return f"{self.command}-{digest_value([type(self).__name__, self.to_str_params()])[:8]}"

    def is_named_on_command_line(self) -> bool:
        parser = CmdlineParser.get_instance()
        return parser is not None and parser.known_args.root_task == self.get_task_family()


class Flagged(_WithFlags, Command):  # type: ignore[valid-type, misc]
    """A task with RunAll's flags."""

    @property
    def given(self) -> dict[str, str]:
        return {name: text for name in FLAGS if (text := getattr(self, name))}

    @cached_property
    def resolved(self) -> Options:
        return resolve(configured_flags() | self.given)
