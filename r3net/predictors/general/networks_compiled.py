"""The general model's networks on a CPU: in 8 bits on onnxruntime, as an export with --int8 has them.

Each graph is written once, into the user's cache. After that, nothing imports torch.
"""

import logging
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from r3net.artifacts.code import LINKS, CodeEntry, remembered_digests
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import DINO, SIGLIP, read_general_export, write_general_export
from r3net.artifacts.files import atomically, user_cache
from r3net.predictors.general.networks_layout import DINO_LAYOUT, SIGLIP_LAYOUT, Layout
from r3net.predictors.general.networks_onnx import OnnxTower, read_words
from r3net.predictors.general.weights import VISION, read_tensors, siglip_file

logger = logging.getLogger("r3net")


def write_graph(folder: Path, file: str, depth: int) -> None:
    from r3net.predictors.general.networks import TorchTowers
    from r3net.predictors.general.onnx_writer import write_transformer

    towers = TorchTowers("cpu", "fp32")
    write_transformer(towers.dino if file == DINO else towers.siglip, folder / file, depth, int8=True)
    write_general_export(folder, "general", "int8")


def _tower(file: str, layout: Layout, depth: int) -> OnnxTower:
    def load(folder: Path) -> OnnxTower:
        return OnnxTower(folder / file, read_general_export(folder).files, layout)

    code = remembered_digests({"graph": CodeEntry([f"{__name__}.write_graph"])})["graph"][LINKS]
    folder = user_cache() / "graphs" / f"{Path(file).stem}-{depth}-{code[:16]}"
    with suppress(R3NetError):  # what is missing or damaged is written again
        return load(folder)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_suffix(".lock")):
            with suppress(R3NetError):  # another process may have written it meanwhile
                return load(folder)
            shutil.rmtree(folder, ignore_errors=True)
            with atomically(folder, folder.with_suffix(".part")) as draft:
                draft.mkdir(exist_ok=True)
                write_graph(draft, file, depth)
            return load(folder)
    except OSError as error:
        logger.warning(f"{user_cache()} can't be written ({error.strerror}), so each start is slow. Set R3NET_CACHE.")
    with tempfile.TemporaryDirectory() as spare:
        write_graph(Path(spare), file, depth)
        return load(Path(spare))


class CompiledTowers:
    tokens = 1024

    def __init__(self, depth: int) -> None:
        """`depth` is how many of DINOv2's blocks are needed."""
        self.depth = depth
        self.notes: dict[str, Any] = {"device": "cpu (onnxruntime)", "precision": "int8"}

    @cached_property
    def dino(self) -> OnnxTower:
        return _tower(DINO, DINO_LAYOUT, self.depth)

    @cached_property
    def siglip(self) -> OnnxTower:
        return _tower(SIGLIP, SIGLIP_LAYOUT, SIGLIP_LAYOUT.depth)

    @cached_property
    def head(self) -> dict[str, np.ndarray]:
        return read_tensors(siglip_file(VISION), f"{VISION.prefix}.head.", "np")

    def words(self, names: Sequence[str], templates: Sequence[str]) -> np.ndarray:
        return read_words(names, templates)
