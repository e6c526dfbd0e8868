"""Traces a model's graphs into ONNX files."""

import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stderr
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor, nn

from r3net.artifacts.errors import R3NetError, plugin_line
from r3net.model.additions.region_shape import COARSE, LARGEST

OPSET = 23  # the first with attention as one operator


class _Features(nn.Module):
    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> Tensor:
        return self.backbone(pixels).half()


class _OnePair(nn.Module):
    def __init__(self, graph: nn.Module) -> None:
        super().__init__()
        self.inner = graph

    def forward(self, features: Tensor, *maps: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.inner(features, torch.arange(2)[None], *maps))


@contextmanager
def quiet() -> Iterator[None]:
    """The exporter remarks on its own insides."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def write_graph(name: str, module: nn.Module, calls: Sequence[Sequence[np.ndarray]], file: Path) -> None:
    """`calls` has the arguments of each call, as the `Observer` makes it."""
    given, shapes = [torch.tensor(array) for array in calls[-1]], torch.export.ShapesCollection()
    if name == "backbone":
        module, given = _Features(module), [given[0][:1]]
    elif name in ("pair_encoder", "summarise"):
        module, given = _OnePair(module), [given[0][given[1][0]], *(maps[:, :1] for maps in given[2:])]
    elif name == "step":
        given, rows = [tensor[[0] * 5] for tensor in given], torch.export.Dim("rows")
        for tensor, first in zip(given, calls[0], strict=True):
            growing = (axis for axis in range(1, tensor.ndim) if tensor.shape[axis] != first.shape[axis])
            shapes[tensor] = {0: rows} | dict.fromkeys(growing, torch.export.Dim.DYNAMIC)
    else:
        given[0] = torch.zeros(2, 5 * COARSE, 7 * COARSE, given[0].shape[-1], dtype=torch.uint8)
        shapes[given[0]] = {axis: COARSE * torch.export.Dim(f"cells{axis}", max=LARGEST) for axis in (1, 2)}
    dynamic = shapes.dynamic_shapes(module, tuple(given)) if name in ("step", "region_head") else None
    try:
        # nn.TransformerDecoder looks at its mask's values only to choose a kernel, and that can't be traced.
        no_guess = patch("torch.nn.modules.transformer._detect_is_causal_mask", lambda _, said, *__: bool(said))
        with quiet(), no_guess, torch.no_grad():
            program = torch.onnx.export(
                module.eval(), tuple(given), dynamic_shapes=dynamic, opset_version=OPSET, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0][:200]
        place = plugin_line(error.__cause__ or error)
        cure = (
            f"Rewrite {place} without a choice that depends on a tensor's values" if place else "Try another --backbone"
        )
        raise R3NetError(f"torch can't write this model's {name} as ONNX ({cause}). {cure}.") from None
    assert program
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of the source files
    program.save(file, external_data=False)
