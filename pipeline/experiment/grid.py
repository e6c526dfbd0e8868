"""From --grid and RunAll's flags to the settings that an experiment trains."""

import math
from collections import Counter
from itertools import product
from typing import Any, NamedTuple

from pipeline.flags.options import FLAGS, MODEL_FLAGS, configured_flags, resolve, short_name
from pipeline.flags.task import as_typed
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.registry.names import LSTM_VARIANTS
from r3net.registry.variants import OPTION, Variant

MOST_RUNS = 1000
LONGEST_NAME = 130  # before its seed


class Setting(NamedTuple):
    """One point of the grid."""

    values: dict[str, Any]  # of the grid's keys that act on its variant
    flags: dict[str, str]  # for RunAll, without the seed and the name
    runs: dict[str, int]  # each run's name, and its seed


def checked_grid(grid: dict[str, Any]) -> dict[str, list[Any]]:
    checked = {}
    for key, values in grid.items():
        name = key if key.startswith(OPTION) else key.lstrip("-").replace("-", "_")
        if name in ("name", "workdir"):
            raise R3NetError(f"--grid can't vary {name}. Give it as --{name}.")
        if name not in FLAGS and not name.startswith(OPTION):
            hint = suggestion(name, FLAGS) if len(name) > 1 else ""
            raise R3NetError(f'--grid: {key} is not a flag of RunAll. {hint} A variant\'s own is "{OPTION}{key}".')
        checked[name] = values if isinstance(values, list) else [values]
        if not checked[name] or (name in FLAGS and not all(map(as_typed, checked[name]))):
            raise R3NetError(f"--grid: {key} has an empty value. Give a list of values, or leave it out.")
    return checked


def _option_of(key: str) -> str | None:
    return key.removeprefix(OPTION) if key.startswith(OPTION) or key in MODEL_FLAGS else None


def _flattened(flags: dict[str, Any]) -> dict[str, Any]:
    """Gives each entry of --options a key of its own."""
    options = FLAGS["options"].parse(as_typed(flags["options"])) if "options" in flags else {}
    others = {key: value for key, value in flags.items() if key != "options"}
    return {OPTION + name: value for name, value in options.items()} | others


def _as_flags(values: dict[str, Any]) -> dict[str, str]:
    options = {key.removeprefix(OPTION): value for key, value in values.items() if key.startswith(OPTION)}
    flags = {key: as_typed(value) for key, value in values.items() if not key.startswith(OPTION)}
    return flags | ({"options": as_typed(options)} if options else {})


def _idle_keys(values: dict[str, Any]) -> set[str]:
    """Finds the options that this variant lacks, which are meant for another in the grid."""
    if not (options := {key for key in values if _option_of(key)}):
        return set()
    others = _as_flags({key: value for key, value in values.items() if key not in options})
    address = resolve(configured_flags() | others).run.variant_address
    try:
        known = MODEL_FLAGS if address in LSTM_VARIANTS else Variant(address).option_names()
    except R3NetError:
        return set()  # its runs fail with this error, and the others go on
    return {key for key in options if _option_of(key) not in known}


def _stems(name: str, points: list[dict[str, Any]]) -> list[str]:
    def part(key: str, value: Any) -> str:
        text = short_name(as_typed(value))
        return text if key in ("variant", "dataset") else f"{short_name(key.removeprefix(OPTION))}={text}"

    stems = ["-".join([name, *(part(*entry) for entry in point.items())]) for point in points]
    counts = Counter(stem.lower() for stem in stems)
    return [
        stem
        if counts[stem.lower()] == 1 and len(stem) <= LONGEST_NAME
        else f"{stem[:LONGEST_NAME]}-{digest_value(point)[:8]}"
        for stem, point in zip(stems, points, strict=True)
    ]


def expand(grid: dict[str, list[Any]], given: dict[str, str], name: str, seeds: list[int]) -> list[Setting]:
    """Checks every run's flags, so that a mistake in the last shows before the first is trained."""
    if (count := math.prod(map(len, grid.values())) * len(seeds)) > MOST_RUNS:
        raise R3NetError(
            f"This grid has {count:,} runs, and the limit is {MOST_RUNS:,}. Split it: the parts share a cache."
        )
    points: list[dict[str, Any]] = []
    flags, used, idle = [], set[str](), set[str]()
    for values in product(*grid.values()):
        point = _flattened(dict(zip(grid, values, strict=True)))
        whole = _flattened(given) | point
        lacked = _idle_keys(whole)
        used, idle = used | whole.keys() - lacked, idle | lacked
        if (point := {key: value for key, value in point.items() if key not in lacked}) not in points:
            points.append(point)
            flags.append(_as_flags({key: value for key, value in whole.items() if key not in lacked}))
            resolve(configured_flags() | flags[-1])
    for key in sorted(idle - used):
        raise R3NetError(f"No variant of this experiment has the setting {_option_of(key)}. Check its spelling.")
    runs = ({f"{stem}-seed{seed}": seed for seed in seeds} for stem in _stems(name, points))
    return [Setting(*setting) for setting in zip(points, flags, runs, strict=True)]
