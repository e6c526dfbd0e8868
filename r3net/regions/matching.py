"""Which found boxes are true ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LEAST_IOU = 0.33  # small boxes are drawn loosely, so inspection benchmarks ask for this and not for a half


def overlaps(found: Sequence[Sequence[Any]], true: Sequence[Sequence[Any]]) -> np.ndarray:
    """(found, true): intersection over union."""
    a, b = (np.array([box[:4] for box in boxes], float).reshape(-1, 4) for boxes in (found, true))
    shared = (np.minimum(a[:, None, 2:], b[:, 2:]) - np.maximum(a[:, None, :2], b[:, :2])).clip(min=0).prod(2)
    return shared / ((a[:, 2:] - a[:, :2]).prod(1)[:, None] + (b[:, 2:] - b[:, :2]).prod(1) - shared)


def match(found: Sequence[Sequence[Any]], true: Sequence[Sequence[Any]], by_label: bool = True) -> list[int | None]:
    """Gives, for each found box, best first, the free true box that it overlaps most.

    A true box with no label fits any.
    """
    free = overlaps(found, true)
    if by_label and free.size:
        free *= [[other[4] in (None, box[4]) for other in true] for box in found]
    partners: list[int | None] = []
    for row in free:
        partners.append(int(row.argmax()) if len(row) and row.max() >= LEAST_IOU else None)
        if partners[-1] is not None:
            free[:, partners[-1]] = 0
    return partners


def f_score(hits: float, found: float, true: float) -> float:
    return 200 * hits / (found + true) if found + true else 0.0
