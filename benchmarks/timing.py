"""Clocks and counters."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import torch

ROUNDS = 2


@dataclass(frozen=True)
class Result:
    unit: str
    plain: float  # per second
    ours: float
    flops: float = 0.0  # of our matrix products and convolutions, per unit
    note: str = ""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter() - started


class BusyClock:
    """Times what a device does inside `with`, on the device's own clock."""

    def __init__(self, device: torch.device) -> None:
        self.on_gpu = device.type == "cuda"
        self.marks: list[Any] = []
        self._mark()

    def _mark(self, *_: object) -> None:
        self.marks.append(torch.cuda.Event(enable_timing=True) if self.on_gpu else time.perf_counter())
        if self.on_gpu:
            self.marks[-1].record()

    __enter__ = __exit__ = _mark

    def idle_share(self) -> float:
        if self.on_gpu:
            torch.cuda.synchronize()
        spans = [start.elapsed_time(end) if self.on_gpu else end - start for start, end in pairwise(self.marks)]
        return float(sum(spans[::2]) / sum(spans))


def race(
    plain: Callable[[], object], ours: Callable[[], object], rounds: int = ROUNDS, in_a_row: int = 1
) -> tuple[float, float]:
    """Each one's best time. They take turns, so that a machine's slow spell hits both."""
    times = [[min(seconds(work) for _ in range(in_a_row)) for work in (plain, ours)] for _ in range(rounds)]
    return min(time for time, _ in times), min(time for _, time in times)


def count_flops(work: Callable[[], object]) -> float:
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):  # it can't see into the fused kernel
        work()
    return counter.get_total_flops()


def matrix_product_rate(device: torch.device, precision: str) -> float:
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    return 2 * size**3 / min(seconds(lambda: matrix @ matrix) for _ in range(8))
