"""Exports the general model, with or without normal images, and checks its networks against torch's."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import DINO, HEAD, SIGLIP, WORDS, write_general_export
from r3net.artifacts.saving import new_folder
from r3net.captioner import Captioner
from r3net.export.defaults import store_defaults
from r3net.export.install import write_installer
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.networks import TorchTowers
from r3net.predictors.general.networks_layout import DINO_LAYOUT, SIGLIP_LAYOUT
from r3net.predictors.general.onnx_writer import write_transformer
from r3net.predictors.normal.encoding import LAYER
from r3net.rendering.example import example_pairs

MOST_DISTANCE = 0.03  # the mean cosine distance to torch's vectors. 8 bits give under 0.01.
GRID = (9, 12)  # of the check


def _write_networks(new: Path, exact: Encoders, is_normal: bool, int8: bool) -> str:
    """Gives their precision. Inspection needs only DINOv2's first blocks."""
    towers = exact.towers
    assert isinstance(towers, TorchTowers)
    write_transformer(towers.dino, new / DINO, LAYER if is_normal else DINO_LAYOUT.depth, int8)
    if is_normal:
        return "int8" if int8 else "fp32"
    write_transformer(towers.siglip, new / SIGLIP, SIGLIP_LAYOUT.depth, int8=True)
    (new / HEAD).write_bytes(save({name: tensor.astype(np.float16) for name, tensor in towers.head.items()}))
    return "int8" if int8 else "fp32 and int8"


def _distance(exact: Encoders, exported: Encoders, is_normal: bool) -> float:
    image = np.asarray(example_pairs()[0][0].convert("RGB"))

    def features(encoders: Encoders) -> list[np.ndarray]:
        patches = encoders.patches([image], GRID, [LAYER if is_normal else DINO_LAYOUT.depth])
        return [patches] if is_normal else [patches, encoders.crops([image], GRID[0])]

    both = zip(features(exact), features(exported), strict=True)
    return float(np.max([np.square(theirs - ours).sum(-1).mean() / 2 for theirs, ours in both]))


def export_general(out: Path, controls: dict[str, Any], int8: bool = False) -> str:
    """Says what the checks found. `controls` come from `checked_controls`."""
    is_normal, exact = bool(controls.get("normal")), Encoders("cpu", "fp32")
    with new_folder(out) as new:
        write_general_export(new, "general", precision := _write_networks(new, exact, is_normal, int8))
        # The export itself learns the names and the normal images, so that its limits fit its own arithmetic.
        predict: Any = Captioner.from_settings(new, controls).predict
        if not (distance := _distance(exact, predict.encoders, is_normal)) <= MOST_DISTANCE:
            raise R3NetError(
                f"The exported networks differ from torch's by a cosine distance of {distance:.3f}, so nothing was "
                "written. Try another version of onnxruntime."
            )
        if is_normal:
            predict.save(new)
            controls = controls | ({"threshold": predict.pinned[0]} if controls.get("defects") else {})
        if vectors := predict.encoders.towers.vectors:
            (new / WORDS).write_bytes(save(vectors))
        write_general_export(new, "normal" if is_normal else "general", precision)
        store_defaults(new, controls)
        write_installer(new)
        return f"Its features are within a cosine distance of {max(distance, 1e-4):.4f} of torch's."
