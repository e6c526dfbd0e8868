"""The controls of `Evaluate` and `Predict`, as Luigi parameters and as checked settings."""

import json
import math
import os
from dataclasses import fields
from pathlib import Path
from typing import Any

from pipeline.flags.fields import flags_of
from pipeline.flags.task import Text
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.urls import concealed
from r3net.controls import Controls, check_without_normal
from r3net.io.files.paths import with_home

CONTROLS = flags_of(Controls)
ZONES = ("ignore", "only")
NO_NODATA = 3e38  # JSON has no NaN. Like it, this equals no pixel that holds data.


class Repeated(Text):
    """A flag that may be given several times. It is kept as a JSON list."""

    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        return super()._parser_kwargs(param_name, task_name) | {"action": "append"}

    def normalize(self, x: Any) -> str:
        if isinstance(x, str) and (not x or x.startswith('["')):
            return concealed(x)
        given: Any = x.splitlines() if isinstance(x, str) else x or ()
        zones = Controls(only=given).only
        return json.dumps(list(map(concealed, zones))) if zones else ""


WithControls: Any = type(
    "WithControls",
    (),
    {name: (Repeated if name in ZONES else Text)(default="", description=flag.help) for name, flag in CONTROLS.items()},
)


def zone_file(text: str) -> Path | None:
    """None for a box. A bad zone is refused."""
    from r3net.io.zones.zones import parse_zone  # a plan with no zones does without numpy

    return zone if isinstance(zone := parse_zone(text), Path) else None


def typed_controls(task: Any) -> dict[str, Any]:
    """Gives the controls that were given: a list of texts for a zone, else a text."""
    texts = {name: text for name in CONTROLS if (text := getattr(task, name))}
    return {name: json.loads(text) if name in ZONES else text for name, text in texts.items()}


def resolve_controls(typed: dict[str, Any], stored: dict[str, Any], needs_before: bool) -> Controls:
    """`stored` has the model's settings, whose controls are the defaults."""
    values = {field.name: stored[field.name] for field in fields(Controls) if field.name in stored}
    values |= {name: text if name in ZONES else CONTROLS[name].parse(text) for name, text in typed.items()}
    if values.get("nodata") is not None and not math.isfinite(values["nodata"]):
        values["nodata"] = NO_NODATA
    try:
        controls = Controls(**values)
    except ValueError as error:
        raise R3NetError(f"{error}.") from None
    if needs_before:
        check_without_normal(typed)
    for name in (name for name in ("normal", "defects") if name in typed):
        if not os.path.isdir(with_home(typed[name])):
            raise R3NetError(f"--{name} {typed[name]} is not a folder. Check the path.")
    for zone in (*controls.ignore, *controls.only):
        zone_file(zone)
    return controls
