"""Stores the controls that `export` was given as the folder's defaults."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

from r3net.artifacts.bundle import read_run_settings, write_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import ZONES
from r3net.controls import Controls
from r3net.io.zones.zones import parse_zone
from r3net.predictors.general.settings import GeneralSettings

CONTROLS = ("look_for", *(field.name for field in fields(Controls)))
NOT_KEPT = ("normal", "defects", "tile")
SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".tfw", ".tifw", ".pgw", ".jgw", ".wld", ".xml", ".msk")


def checked_controls(given: dict[str, Any]) -> dict[str, Any]:
    """Gives the controls that were given, as JSON holds them."""
    given = {name: value for name, value in given.items() if value is not None}
    names = given.get("look_for", ())
    try:
        controls = Controls(**{name: value for name, value in given.items() if name != "look_for"})
        general = GeneralSettings(tuple(names.split(",") if isinstance(names, str) else names))
    except ValueError as error:
        raise R3NetError(f"{error}.") from None
    for zone in (*controls.ignore, *controls.only):
        parse_zone(zone)
    return {name: getattr(general if name == "look_for" else controls, name) for name in given}


def _carried(zone: str, folder: Path, place: str) -> str:
    """A zone's file goes into the export, with those that place it on a map."""
    if not isinstance(file := parse_zone(zone), Path):
        return zone
    (home := folder / ZONES / place).mkdir(parents=True)
    for other in file.parent.iterdir():
        if other == file or (other.name.startswith(f"{file.stem}.") and other.suffix.lower() in SIDECARS):
            shutil.copyfile(other, home / other.name)
    return f"{ZONES}/{place}/{file.name}"


def store_defaults(folder: Path, controls: dict[str, Any]) -> None:
    """An export has what was learned from the normal images and the defects, and not their folders."""
    settings = read_run_settings(folder) | {name: value for name, value in controls.items() if name not in NOT_KEPT}
    for name in {"ignore", "only"} & controls.keys():
        settings[name] = [_carried(zone, folder, f"{name}{place}") for place, zone in enumerate(controls[name], 1)]
    write_run_settings(folder, settings)
