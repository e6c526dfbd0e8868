"""A trained model's networks, from its export. It imports no torch."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from r3net.artifacts.export import GRAPHS, graph_file, read_checked, read_export, with_whole_state
from r3net.predictors.trained.predictor import Networks
from r3net.runtime.onnx import Graph


def _by_image(graph: Graph, pixels: np.ndarray) -> list[np.ndarray]:
    return [np.concatenate([graph(image[None])[0] for image in pixels])]


def _by_pair(graph: Graph, features: np.ndarray, sides: np.ndarray, *maps: np.ndarray) -> list[np.ndarray]:
    """These graphs take one pair, so that all their shapes are fixed. Maps are (kinds, pairs, cells)."""
    outputs = (graph(features[rows], *(one[:, [pair]] for one in maps)) for pair, rows in enumerate(sides))
    return list(map(np.concatenate, zip(*outputs, strict=True)))


def onnx_networks(folder: Path) -> Networks:
    export = read_export(folder)
    loops: dict[str, Callable[..., list[np.ndarray]]] = {
        "backbone": _by_image,
        "pair_encoder": _by_pair,
        "summarise": _by_pair,
    }
    digests = {name: export.graphs[stored] for name, stored in GRAPHS.items() if stored in export.graphs}
    graphs = {name: Graph(read_checked(graph_file(folder, name), digest)) for name, digest in digests.items()}
    looped: dict[str, Callable[..., list[np.ndarray]]] = {
        name: partial(loops.get(name, Graph.__call__), graph) for name, graph in graphs.items()
    }
    if "step" in graphs:
        looped["pair_encoder"] = with_whole_state(looped["pair_encoder"], folder)
    return Networks(
        looped, export.side, export.resampling, {"device": "cpu (onnxruntime)", "precision": export.precision}
    )
