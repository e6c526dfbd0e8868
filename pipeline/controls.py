"""The controls of `Evaluate` and `Predict`: as Luigi parameters, and as a stage's settings, inputs and sources."""

import json
import math
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from pipeline.flagged import Text
from pipeline.flags import flags_of
from pipeline.inputs import Reads, digest_folder
from r3net.artifacts.digests import FileDigests
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.urls import concealed
from r3net.controls import Controls
from r3net.io.paths import with_home
from r3net.io.raster_files import digest_with_sidecars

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


def _zone_file(text: str) -> Path | None:
    """None for a box. A bad zone is refused."""
    from r3net.io.zones import parse_zone  # a plan with no zones does without numpy

    return zone if isinstance(zone := parse_zone(text), Path) else None


def typed_controls(task: Any) -> dict[str, Any]:
    """Those that were given: a list of texts for a zone, else a text."""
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
    if "false_alarms" in typed and needs_before:
        raise R3NetError("--false-alarms is for --normal. Add that, or leave it out.")
    if "normal" in typed and not os.path.isdir(with_home(controls.normal)):
        raise R3NetError(f"--normal {controls.normal} is not a folder. Check the path.")
    for zone in (*controls.ignore, *controls.only):
        _zone_file(zone)
    return controls


def control_reads(controls: Controls, digests: FileDigests) -> Reads:
    """A file or folder is in the key by its content, and its path is a source of the same name: "only 0", "normal"."""
    reads = Reads(asdict(controls) | {"normal": ""}, {}, {})
    for name in ZONES:
        reads.settings[name] = []
        for place, text in enumerate(getattr(controls, name)):
            if zone := _zone_file(text):
                reads.inputs[f"{name} {place}"] = digest_with_sidecars(zone, digests)
                reads.sources[f"{name} {place}"] = zone.absolute()
            reads.settings[name].append("file" if zone else text)
    if controls.normal:
        folder = with_home(controls.normal).absolute()
        reads.inputs["normal"], reads.sources["normal"] = digest_folder(folder, digests), folder
    return reads
