"""What training leaves beside the model: its curves, and its validation captions."""

from pathlib import Path
from typing import Any

from r3net.artifacts.files import read_versioned, write_json

FORMAT = 1
FILE = "history.json"
LOG, TENSORBOARD = "train.log", "tensorboard"


def write_history(folder: Path, history: dict[str, Any]) -> None:
    write_json(folder / FILE, {"format": FORMAT, **history})


def read_history(folder: Path) -> dict[str, Any]:
    """Has "losses" and "validations", both lists of rows with a "step", "best_step" and its "validation_captions"."""
    return read_versioned(folder / FILE, FORMAT)
