"""Training checkpoints: a line with a checksum, a line of JSON, then safetensors. The last two are kept."""

import json
import sys
from pathlib import Path
from typing import Any

from r3net.artifacts.files import read_checked_body, write_checked

FORMAT = 1
LATEST, PREVIOUS = "checkpoint", "checkpoint.previous"


def write_checkpoint(folder: Path, state: dict[str, Any], tensors: bytes) -> None:
    body = json.dumps({"format": FORMAT, "state": state}).encode() + b"\n" + tensors
    if (folder / LATEST).exists():
        (folder / LATEST).replace(folder / PREVIOUS)
    write_checked(folder / LATEST, body)


def read_checkpoint(folder: Path) -> tuple[dict[str, Any], bytes] | None:
    for path in (folder / LATEST, folder / PREVIOUS):
        if path.exists():
            if body := read_checked_body(path):
                header, _, tensors = body.partition(b"\n")
                return json.loads(header)["state"], tensors
            print(f"train: {path} is damaged, so its steps are trained again", file=sys.stderr)
    return None
