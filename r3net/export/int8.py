"""Quantises a backbone's matrix products to 8 bits."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from r3net.artifacts.errors import R3NetError
from r3net.export.graphs import quiet
from r3net.runtime.onnx import Graph, load_onnxruntime

SMOOTHING = 0.5  # the share of an input channel's range that moves into the weights


def _peaks(model: onnx.ModelProto, names: list[str], images: np.ndarray) -> list[np.ndarray]:
    """Gives, for each named tensor, the largest size that each of its channels reaches."""
    probe = onnx.ModelProto.FromString(model.SerializeToString())
    probe.graph.output.extend(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in names)
    graph = Graph(probe.SerializeToString())
    seen = (graph(image[None], outputs=names) for image in images)
    by_image = [[np.abs(x).reshape(-1, x.shape[-1]).max(0) for x in tensors] for tensors in seen]
    return [np.max(peaks, 0) for peaks in zip(*by_image, strict=True)]


def quantise(file: Path, images: np.ndarray) -> None:
    """A transformer has a few huge channels, which would leave the others no bits. So they are scaled down first,
    and their weights up (SmoothQuant, Xiao et al., 2023). `images` are the backbone's inputs, to find them by."""
    load_onnxruntime()
    from onnxruntime.quantization import QuantType, quantize_dynamic

    graph = (model := onnx.load(file)).graph
    weights, users = {weight.name: weight for weight in graph.initializer}, defaultdict(list)
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weights and len(weights[node.input[1]].dims) == 2:
            users[node.input[0]].append(node)
    if not users:
        raise R3NetError("--int8 speeds up only a transformer, and this backbone is none. Leave it out.")
    for (name, nodes), peak in zip(users.items(), _peaks(model, list(users), images), strict=True):
        matrices = [numpy_helper.to_array(weights[node.input[1]]) for node in nodes]
        scale = (peak + 1e-4) ** SMOOTHING / (np.abs(np.hstack(matrices)).max(1) + 1e-4) ** (1 - SMOOTHING)
        graph.initializer.append(numpy_helper.from_array(1 / scale, f"{name}/scale"))
        place = next(place for place, node in enumerate(graph.node) if node is nodes[0])
        graph.node.insert(place, helper.make_node("Mul", [name, f"{name}/scale"], [f"{name}/smooth"]))
        for node, matrix in zip(nodes, matrices, strict=True):
            weights[node.input[1]].CopyFrom(numpy_helper.from_array(matrix * scale[:, None], node.input[1]))
            node.input[0] = f"{name}/smooth"
    del graph.value_info[:]  # the quantiser infers them again
    with quiet():
        quantize_dynamic(model, file, ["MatMul"], per_channel=True, weight_type=QuantType.QInt8)
