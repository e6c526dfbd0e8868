"""What the model said of each test pair, and where it looked."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from r3net.artifacts.files import read_versioned, write_json

if TYPE_CHECKING:
    from numpy import ndarray

FORMAT = 1
TEXT, ARRAYS = FILES = ("predictions.json", "predictions.safetensors")


@dataclass(frozen=True)
class Predictions:
    """One row per pair."""

    captions: list[str]
    skeleton_words: list[str]  # none in the variants without a skeleton
    skeleton: "ndarray"  # (pairs, skeleton words), probabilities
    attention: "ndarray"  # (pairs, 2, rows, columns): before, after
    beta: "ndarray"  # (pairs, steps, 3): each word's weight on before, difference and after


def write_predictions(folder: Path, predictions: Predictions) -> None:
    from safetensors.numpy import save

    text = {"captions": predictions.captions, "skeleton_words": predictions.skeleton_words}
    write_json(folder / TEXT, {"format": FORMAT, **text})
    (folder / ARRAYS).write_bytes(
        save({name: getattr(predictions, name) for name in ("skeleton", "attention", "beta")})
    )


def read_predictions(folder: Path) -> Predictions:
    from safetensors.numpy import load_file

    text = read_versioned(folder / TEXT, FORMAT)
    return Predictions(text["captions"], text["skeleton_words"], **load_file(folder / ARRAYS))
