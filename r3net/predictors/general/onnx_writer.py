"""Writes the general model's transformers as ONNX graphs, node by node. Tracing them would take a minute each.

In 8 bits, each output channel of a weight and each token of an activation has its own scale. A transformer also has a
few huge channels, which would leave the others no bits. So each product's inputs are first centred and scaled, and its
weights make up for that (as in SmoothQuant, Xiao et al., 2023).
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor

from r3net.artifacts.export import weights_file
from r3net.predictors.general.networks import Transformer
from r3net.predictors.general.networks_layout import EPSILON, HEAD_WIDTH
from r3net.rendering.trial import trial_images

OPSET, IR_VERSION = 21, 10
CONTRIB = "com.microsoft"  # onnxruntime's own operators
GELU_FLOOR = 0.17  # GELU is never below minus this
GELU_ZERO = 24  # the level that means 0. Most of its outputs are near 0, so that must be exact.

Unbiased = tuple[str, np.ndarray]  # a product, and the bias that the next operator must add


class Affine(NamedTuple):
    weight: np.ndarray  # (outputs, inputs), or a norm's (channels,)
    bias: np.ndarray


class Channels(NamedTuple):
    """The statistics of a product's inputs."""

    mean: np.ndarray
    spread: np.ndarray


class _Watched(Transformer):
    """Notes what each product is given."""

    channels: dict[str, Channels]

    def linear(self, name: str, x: Tensor) -> Tensor:
        tokens = x.flatten(0, 1)
        mean = tokens.mean(0)
        self.channels[name] = Channels(mean.numpy(), (tokens - mean).square().square().mean(0).pow(0.25).numpy())
        return super().linear(name, x)


class _Writer:
    def __init__(self, network: Transformer, channels: dict[str, Channels]) -> None:
        """With no `channels`, it computes in float32, from weights stored in float16."""
        self.network, self.layout, self.channels = network, network.layout, channels
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []

    def node(self, kind: str, *inputs: str | np.ndarray, output: str = "", **attributes: Any) -> str:
        """An array among the inputs becomes a constant."""
        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.constants.append(numpy_helper.from_array(np.asarray(given), f"c{len(self.constants)}"))
            names.append(given if isinstance(given, str) else self.constants[-1].name)
        self.nodes.append(helper.make_node(kind, names, [output or f"x{len(self.nodes)}"], **attributes))
        return str(self.nodes[-1].output[0])

    def array(self, name: str) -> np.ndarray:
        return self.network.tensor(name).numpy()

    def affine(self, name: str, scale: str = "") -> Affine:
        weight, bias = self.array(f"{name}.weight"), self.array(f"{name}.bias")
        return Affine(weight * self.array(scale)[:, None], bias * self.array(scale)) if scale else Affine(weight, bias)

    def norm(self, x: str, affine: Affine, output: str = "") -> str:
        return self.node("LayerNormalization", x, *affine, epsilon=EPSILON, output=output)

    def smoothed(self, name: str, source: Affine, users: Sequence[Affine]) -> tuple[Affine, list[Affine]]:
        """The same function, with even channels between `source` and its users, of which `name` is one."""
        if name not in self.channels:
            return source, list(users)
        mean, spread = self.channels[name]
        scale = np.sqrt((spread + 1e-4) / (np.linalg.norm(np.vstack([user.weight for user in users]), axis=0) + 1e-4))
        evened = Affine((source.weight.T / scale).T, (source.bias - mean) / scale)
        return evened, [Affine(weight * scale, bias + weight @ mean) for weight, bias in users]

    def products(self, name: str, x: str, users: Sequence[Affine], after_gelu: bool = False) -> list[Unbiased]:
        """`x` is (tokens, channels)."""
        if name not in self.channels:
            halves = (self.node("Cast", user.weight.T.astype(np.float16), to=TensorProto.FLOAT) for user in users)
            return [(self.node("MatMul", x, half), user.bias) for half, user in zip(halves, users, strict=True)]
        zero, least = (GELU_ZERO, GELU_FLOOR / GELU_ZERO) if after_gelu else (128, 1e-12)
        peak = self.node("ReduceMax", x if after_gelu else self.node("Abs", x), np.array([1]))
        step = self.node("Max", self.node("Div", peak, np.array(255 - zero, np.float32)), np.array(least, np.float32))
        steps = self.node("Squeeze", step, np.array([1]))
        zeros = self.node("Expand", np.array(zero, np.uint8), self.node("Shape", steps))
        small, outputs = self.node("QuantizeLinear", x, steps, zeros, axis=0), []
        for weight, bias in users:
            # An x86 without VNNI adds neighbouring products in 16 bits. Two weights within 128 can't overflow that.
            scales = np.abs(np.hstack([weight, weight[:, ::2] + weight[:, 1::2]])).max(1) / 127 + 1e-12
            rounded = np.rint(weight / scales[:, None])
            if after_gelu:  # which is not centred, so rounding the weights shifts the output
                bias = bias + (weight - scales[:, None] * rounded) @ self.channels[name].mean
            constants = rounded.T.astype(np.int8), np.array(1, np.float32), scales, np.array(zero, np.uint8)
            product = self.node("MatMulIntegerToFloat", small, *constants, domain=CONTRIB)
            outputs.append((self.node("Mul", product, step), bias))
        return outputs

    def block(self, number: int, x: str) -> str:
        block, first = self.layout.block.numbered(number), np.array([0])
        query, key, value = map(self.affine, (block.query, block.key, block.value))
        # A head's weights sum to 1, so what is done to the values is done to its output.
        value, [output] = self.smoothed(block.output, value, [self.affine(block.output, block.scale1)])
        norm, users = self.smoothed(block.query, self.affine(block.norm1), [query, key, value])
        three = [self.node("Add", *product) for product in self.products(block.query, self.norm(x, norm), users)]
        batched = (self.node("Unsqueeze", one, first) for one in three)
        attended = self.node("MultiHeadAttention", *batched, num_heads=len(query.bias) // HEAD_WIDTH, domain=CONTRIB)
        [product] = self.products(block.output, self.node("Squeeze", attended, first), [output])
        x = self.node("Add", x, self.node("Add", *product))
        norm, users = self.smoothed(block.fc1, self.affine(block.norm2), [self.affine(block.fc1)])
        [product] = self.products(block.fc1, self.norm(x, norm), users)
        hidden = self.node("FastGelu" if self.layout.gelu == "tanh" else "BiasGelu", *product, domain=CONTRIB)
        [product] = self.products(block.fc2, hidden, [self.affine(block.fc2, block.scale2)], after_gelu=True)
        return self.node("Add", x, self.node("Add", *product))

    def embed(self) -> str:
        layout, (weight, bias) = self.layout, self.affine(self.layout.embed)
        mean, deviation = np.array([layout.mean, layout.deviation], np.float32)[:, :, None, None]
        folded = weight / (255 * deviation), bias - (weight * mean / deviation).sum((1, 2, 3))
        image = self.node("Cast", self.node("Transpose", "pixels", perm=[0, 3, 1, 2]), to=TensorProto.FLOAT)
        x = self.node("Conv", image, *folded, strides=[layout.patch] * 2)
        positions = self.array(layout.positions).reshape(-1, len(bias))
        trained = positions[bool(layout.class_token) :].reshape(layout.grid, -1)
        by_row = self.node("Reshape", self.node("MatMul", "rows", trained), np.array([0, layout.grid, -1]))
        fitted = self.node("Flatten", self.node("MatMul", "columns", by_row), axis=2)
        x = self.node("Add", self.node("Transpose", self.node("Flatten", x, axis=2)), fitted)
        if layout.class_token:  # last here, since order means nothing to attention
            x = self.node("Concat", x, self.array(layout.class_token)[0] + positions[0], axis=0)
        return x


def write_transformer(network: Transformer, file: Path, depth: int, int8: bool) -> None:
    """The graph takes one image's bytes (1, height, width, 3), and two matrices that interpolate the positions.
    It gives, for each of its blocks, (tokens, channels) under the final norm, cells first.
    """
    watched = _Watched(network.layout, network.tensors, torch.device("cpu"), torch.float32)
    watched.channels = {}
    if int8:
        watched.see(trial_images(), [depth])  # which show the channels' sizes
    early = {name for number in range(network.layout.exact) for name in network.layout.block.numbered(number)}
    writer = _Writer(watched, {name: one for name, one in watched.channels.items() if name not in early})
    x, outputs = writer.embed(), []
    for number in range(depth):
        x = writer.block(number, x)
        name = writer.norm(x, writer.affine(network.layout.norm), f"layer{number + 1}")
        outputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, ["tokens", "channels"]))
    inputs = [helper.make_tensor_value_info("pixels", TensorProto.UINT8, [1, "height", "width", 3])]
    for name in ("rows", "columns"):
        inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, [name, network.layout.grid]))
    graph = helper.make_graph(writer.nodes, file.stem, inputs, outputs, writer.constants)
    opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
    onnx.save(model, file, save_as_external_data=True, location=weights_file(file).name)  # which is mapped, not parsed
    weights_file(file).chmod(file.stat().st_mode)  # onnx keeps it from other users
