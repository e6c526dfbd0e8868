"""CUDA graphs. A step is thousands of small kernels, which Python launches more slowly than a GPU runs them."""

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from r3net.artifacts.errors import describe, tamed

Input = TypeVar("Input", bound=tuple)
MOST_GRAPHS = 32  # each keeps a copy of its input; further shapes run as usual
WAITED = "called a synchronizing CUDA operation"  # torch's warning


def tensors_in(value: object) -> list[Tensor]:
    if isinstance(value, tuple | list):
        return [tensor for item in value for tensor in tensors_in(item)]
    return [value] if isinstance(value, Tensor) else []


class Capture(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


@contextmanager
def _noting_waits() -> Iterator[list[str]]:
    """Gives a list that, afterwards, has each place in the code that waited for the GPU."""
    places: list[str] = []
    mode = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True, action="always") as caught:
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield places
        finally:
            torch.cuda.set_sync_debug_mode(mode)
    places += [f"{one.filename}, line {one.lineno}" for one in caught if WAITED in str(one.message)]


class Replayed(Generic[Input]):
    """Calls `work`, or replays it for shapes that it has met before. If it can't be captured, it is always called."""

    def __init__(self, work: Callable[[Input], Tensor]) -> None:
        self.work, self.is_capturable = work, True
        self.met: set[tuple[torch.Size, ...]] = set()
        self.recordings: dict[tuple[torch.Size, ...], Capture] = {}
        self.pool = torch.cuda.graph_pool_handle()

    def _give_up(self, reason: str) -> None:
        self.is_capturable = False
        self.recordings.clear()
        print(tamed(f"train: the step can't be a CUDA graph, so it trains without one: {reason}"), file=sys.stderr)

    def _record(self, value: Input) -> Capture:
        graph = torch.cuda.CUDAGraph()
        # Other threads go on loading batches. A capture that fails leaves its stream in use, so ours is put back.
        with (
            torch.cuda.stream(torch.cuda.current_stream()),
            torch.cuda.graph(graph, self.pool, capture_error_mode="thread_local"),
        ):
            output = self.work(value)
        return Capture(graph, tensors_in(value), output)

    def _rehearse(self, value: Input) -> Tensor:
        """The first call for a shape sets up the libraries, which a recording can't. It also shows what would fail."""
        with _noting_waits() as places:
            output = self.work(value)
        if places:
            self._give_up(f"{places[0]} waits for the GPU.")
        return output

    def __call__(self, value: Input) -> Tensor:
        """It may keep `value`'s tensors, and overwrite them later."""
        tensors = tensors_in(value)
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.recordings and self.is_capturable and len(self.recordings) < MOST_GRAPHS:
            if shapes not in self.met:
                self.met.add(shapes)
                return self._rehearse(value)
            try:
                self.recordings[shapes] = self._record(value)
            except RuntimeError as error:  # a capture runs no kernel, so the gradients are as they were
                self._give_up(describe(error))
        if shapes not in self.recordings:
            return self.work(value)
        graph, inputs, output = self.recordings[shapes]
        for target, tensor in zip(inputs, tensors, strict=True):
            target.copy_(tensor)
        graph.replay()
        return output.clone()
