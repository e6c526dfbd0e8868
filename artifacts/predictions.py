"""What the model said of each test pair, and where it looked."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from r3net.artifacts.files import read_versioned, write_json

if TYPE_CHECKING:
    from numpy import ndarray

FORMAT = 3  # 1 had no findings, and 2 had masks as plain lists of runs
TEXT, ARRAYS = FILES = ("predictions.json", "predictions.safetensors")
VALIDATION, VALIDATION_FORMAT = "validation.json", 1


@dataclass(frozen=True)
class Predictions:
    """One row per pair."""

    captions: list[str]
    skeleton_words: list[str]  # none in the variants without a skeleton
    skeleton: "ndarray"  # (pairs, skeleton words), probabilities
    attention: "ndarray"  # (pairs, 2, rows, columns): before, after
    beta: "ndarray"  # (pairs, steps, 3): each word's weight on before, difference and after
    # Those of `Caption.findings`; "mask" and perhaps "skipped", from `encode_mask`; and "sweep", by sensitivity
    findings: list[dict[str, Any]] = field(default_factory=list)


def encode_mask(mask: "ndarray") -> dict[str, Any]:
    """COCO's compressed run lengths."""
    import numpy as np
    from pycocotools.mask import encode

    return {"size": list(mask.shape), "counts": encode(np.asfortranarray(mask, np.uint8))["counts"].decode()}


def decode_mask(stored: dict[str, Any]) -> "ndarray":
    from pycocotools.mask import decode, frPyObjects

    if "runs" not in stored:
        return decode(stored).astype(bool, order="C")
    size = stored["size"][::-1]  # format 2 ran along the rows, and COCO runs down the columns
    return decode(frPyObjects({"size": size, "counts": stored["runs"]}, *size)).T.astype(bool)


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


def write_validation(folder: Path, validation: dict[str, Any]) -> None:
    """It has the "captions" of some "rows" of the validation split, and the region network's "scores" there."""
    write_json(folder / VALIDATION, {"format": VALIDATION_FORMAT, **validation}, indent=None)


def read_validation(folder: Path) -> dict[str, Any] | None:
    """None for a model that was trained elsewhere."""
    return read_versioned(folder / VALIDATION, VALIDATION_FORMAT) if (folder / VALIDATION).exists() else None
