"""How to repeat a run. Paths, devices and versions are in no key, so this joins the report as it is published."""

import os
import shlex
from html import escape
from pathlib import Path

from r3net.artifacts.runs import REPORT, read_provenance, read_run

MARKER = b"<!--repeat-->"


def _listed(rows: dict[str, str]) -> str:
    return "<dl>" + "".join(f"<div><dt>{escape(k)}</dt><dd>{escape(v)}</dd></div>" for k, v in rows.items()) + "</dl>"


def say_how_to_repeat(folder: Path) -> None:
    provenance = read_provenance(folder)
    made = [("features", shard) for shard in provenance["feature_shards"].values()] + list(provenance["stages"].items())
    devices: dict[str, dict[str, None]] = {}
    versions: dict[str, dict[str, None]] = {}
    for stage, manifest in made:
        if "device" in (notes := manifest["notes"] or {}):
            devices.setdefault(stage, {})[f"{notes['device']}, in {notes['precision']}"] = None
        for library, version in (manifest["versions"] or {}).items():
            versions.setdefault(library, {})[version] = None
    # The command's paths are as they were typed, from the folder that is publishing this.
    lines = f"cd {shlex.quote(os.getcwd())}\n{read_run(folder)['command']}"
    section = f"<pre><code>{escape(lines)}</code></pre>"
    for title, rows in {"Device and precision": devices, "Versions": versions}.items():
        section += f"<h3>{title}</h3>" + _listed({name: " and ".join(values) for name, values in rows.items()})
    page = (folder / REPORT).read_bytes()
    (folder / REPORT).write_bytes(page.replace(MARKER, MARKER + section.encode(errors="replace") + MARKER, 1))
