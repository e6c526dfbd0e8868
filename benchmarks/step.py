"""Counts the operations in one training step as a GPU would get them. It needs no GPU.

The step runs on torch's meta device, which has shapes and no values. So anything that would wait for a GPU fails.
"""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any
from unittest.mock import patch

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from r3net.model.additions.region_loss import RegionTargets, region_loss
from r3net.model.additions.region_net import RegionNet
from r3net.model.additions.region_shape import RegionShape
from r3net.model.interface import ImagePairs, Targets
from r3net.model.paper import decoder
from r3net.model.paper.fused import fused_lstm_update
from r3net.model.settings import DataShape
from r3net.registry.variants import Variant
from r3net.training.captions import CaptionObjective, MicroBatch
from r3net.training.objective import Objective

META = torch.device("meta")


class OperationCounter(TorchDispatchMode):
    """Views launch nothing, and are left out."""

    count = 0

    def __torch_dispatch__(self, operation: Any, types: Any, arguments: Sequence = (), options: Any = None) -> Any:
        self.count += not (operation.is_view or "view" in operation.__name__)
        return operation(*arguments, **options or {})


def operations(objective: Objective, part: Any, lstm_update: Callable = fused_lstm_update) -> int:
    """Of the forward and the backward pass, which is what a CUDA graph holds."""
    no_autocast = patch.object(torch, "autocast", lambda *_, **__: nullcontext())  # the meta device has none
    with patch.object(decoder, "lstm_update", lstm_update), no_autocast, OperationCounter() as counter:
        objective(part)[0].backward()
    return counter.count


def caption_step(variant: str, pairs: int = 64, words: int = 32) -> tuple[Objective, MicroBatch]:
    network = Variant(variant).build({}, DataShape(1024, 14, 14, 1200, 50)).to(META)
    with META:
        sides, tokens = torch.zeros(2, pairs, dtype=torch.long), torch.zeros(pairs, 1, words + 1, dtype=torch.long)
        images = ImagePairs(torch.zeros(2 * pairs, 196, 1024, dtype=torch.half), *sides)
        share = torch.zeros(pairs)
        targets = Targets(tokens, None, torch.zeros(pairs, 1), share, torch.zeros(pairs, 50), share, share, share)
        targets = targets._replace(marked=torch.zeros(pairs, 196) if network.reads_marks else None)
    return CaptionObjective(network), MicroBatch([], [images], targets)


def region_operations(shape: RegionShape) -> int:
    """Of the network and its loss, without cutting the crops."""
    network = RegionNet(shape).to(META)
    with META:
        pixels, features = torch.zeros(32, 2, 3, 64, 64), torch.zeros(32, 2, shape.channels, 4, 4, dtype=torch.half)
        label, boxes = torch.zeros(32, 16, 16, dtype=torch.long), torch.zeros(32, 6, 16, 16)
        targets = RegionTargets(torch.zeros(32, 64, 64), label, label.float(), boxes if shape.has_boxes else None)
    with OperationCounter() as counter:
        region_loss(shape, network(pixels, features), targets).backward()
    return counter.count


def main() -> None:
    for name, update in {"written out": decoder.lstm_update, "fused": fused_lstm_update}.items():
        print(f"r3net_ssp, 32 words, LSTM {name}: {operations(*caption_step('r3net_ssp'), update):,} operations")
    masks, boxes = (
        RegionShape(1152, 256, True, False, knows_direction=True),
        RegionShape(1152, 256, False, True, ("a", "b")),
    )
    for name, shape in {"masks": masks, "boxes": boxes}.items():
        print(f"region network, {name}: {region_operations(shape):,} operations")


if __name__ == "__main__":
    main()
