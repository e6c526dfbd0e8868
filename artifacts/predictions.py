"""What the model said of each test pair, and where it looked."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r3net.artifacts.files import read_versioned, write_json

if TYPE_CHECKING:
    from numpy import ndarray

FORMAT = 2  # 1 had no findings
TEXT, ARRAYS = FILES = ("predictions.json", "predictions.safetensors")


@dataclass(frozen=True)
class Predictions:
    """One row per pair."""

    captions: list[str]
    skeleton_words: list[str]  # none in the variants without a skeleton
    skeleton: "ndarray"  # (pairs, skeleton words), probabilities
    attention: "ndarray"  # (pairs, 2, rows, columns): before, after
    beta: "ndarray"  # (pairs, steps, 3): each word's weight on before, difference and after
    # "changed", "change_probability", "unfamiliar", "regions" and, from `encode_mask`, "mask"
    findings: list[dict[str, Any]] = field(default_factory=list)


def encode_mask(mask: "ndarray") -> dict[str, Any]:
    """The lengths of its runs, row by row, starting with unchanged pixels."""
    import numpy as np

    edges = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return {"size": list(mask.shape), "runs": np.diff([0, *edges, mask.size]).tolist()}


def decode_mask(stored: dict[str, Any]) -> "ndarray":
    import numpy as np

    return np.repeat(np.arange(len(stored["runs"])) % 2 == 1, stored["runs"]).reshape(stored["size"])


def write_predictions(folder: Path, predictions: Predictions) -> None:
    from safetensors.numpy import save

    text = {"captions": predictions.captions, "skeleton_words": predictions.skeleton_words}
    write_json(folder / TEXT, {"format": FORMAT, **text, "findings": predictions.findings}, indent=None)
    (folder / ARRAYS).write_bytes(
        save({name: getattr(predictions, name) for name in ("skeleton", "attention", "beta")})
    )


def read_predictions(folder: Path) -> Predictions:
    from safetensors.numpy import load_file

    text = read_versioned(folder / TEXT, FORMAT)
    return Predictions(
        text["captions"], text["skeleton_words"], **load_file(folder / ARRAYS), findings=text.get("findings", [])
    )
