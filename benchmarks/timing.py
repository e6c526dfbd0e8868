"""Clocks and counters."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Any

import torch

ROUNDS = 5


@dataclass(frozen=True)
class Result:
    unit: str
    plain: list[float]  # per second, in each round
    ours: list[float]
    flops: float = 0.0  # of our matrix products and convolutions, per unit
    note: str = ""

    def __str__(self) -> str:
        ratios = [ours / plain for plain, ours in zip(self.plain, self.ours, strict=True)]
        return f"{self.unit}/s: baseline {spread(self.plain)}, r3net {spread(self.ours)}, ratio {spread(ratios, 2)}"


def spread(values: Sequence[float], decimals: int = 1) -> str:
    """The median, and the range."""
    return "{:,.{n}f} ({:,.{n}f} to {:,.{n}f})".format(median(values), min(values), max(values), n=decimals)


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


def race(*rivals: tuple[float, Callable[[], object]], rounds: int = ROUNDS, warm: bool = False) -> list[list[float]]:
    """Each rival is an amount, and the work that does it. Gives each one's rate in each round.

    They take turns, so that a slow spell hits all. With `warm`, each turn starts with a run that is not timed.
    """
    rates: list[list[float]] = [[] for _ in rivals]
    for _ in range(rounds):
        for own, (amount, work) in zip(rates, rivals, strict=True):
            if warm:
                work()
            own.append(amount / seconds(work))
    return rates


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
