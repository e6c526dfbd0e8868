"""Lays curves out for an SVG of 100 × 100 units."""

import math
from typing import Any

import numpy as np

MOST_POINTS, MOST_TICKS = 150, 5
TITLES = {"loss/caption": "Caption loss", "loss/skeleton": "Skeleton loss", "validation/CIDEr": "Validation CIDEr"}
TITLES |= {"loss/regions": "Region loss"}
SWEPT = {"pairs": "Pairs called changed", "boxes": "Regions", "pixels": "Pixels"}


def ticks(top: float, least_step: float = 0) -> list[tuple[float, str]]:
    """Round values from 0 up to `top`, each with its place from 0 to 100."""
    power = 10 ** math.floor(math.log10(top / MOST_TICKS))
    step = max(least_step, next(power * times for times in (1, 2, 5, 10) if power * times * MOST_TICKS >= top))
    return [(round(100 * n * step / top, 1), f"{n * step:,g}") for n in range(int(top / step + 1e-9) + 1)]


def curves(history: dict[str, Any]) -> list[dict[str, Any]]:
    drawn = []
    for name, title in TITLES.items():
        part = history.get("regions", {}) if name == "loss/regions" else history
        rows = [(row["step"], row[name]) for row in part.get("losses", []) + part.get("validations", []) if name in row]
        if not rows or (name == "loss/skeleton" and not any(value for _, value in rows)):
            continue
        steps, values = np.array([some.mean(0) for some in np.array_split(rows, min(MOST_POINTS, len(rows)))]).T
        top, last = float(values.max()) or 1.0, part["step"]
        points = " ".join(f"{100 * x / last:.1f},{100 - 100 * y / top:.1f}" for x, y in zip(steps, values, strict=True))
        points += f" {points}" * (len(rows) == 1)  # a line of one point is not drawn
        kept = part.get("best_step", last)
        drawn.append(
            {
                "title": title,
                "points": points,
                "y": ticks(top),
                "x": ticks(last, 1),
                "last": float(values[-1]),
                "kept": 100 * kept / last,
                "kept_step": kept,
            }
        )
    return drawn


def sensitivity_curves(scores: dict[str, Any]) -> list[dict[str, Any]]:
    """Precision and recall against sensitivity, for each of pairs, boxes and pixels that the data can judge."""
    drawn = []
    for kind, title in SWEPT.items():
        if not (
            rows := [
                {"sensitivity": row["sensitivity"], **row[kind]} for row in scores.get("sensitivity") or [] if row[kind]
            ]
        ):
            continue
        lines = {
            name: [
                (round(100 * row["sensitivity"], 1), round(100 - row[name], 1)) for row in rows if row[name] is not None
            ]
            for name in ("precision", "recall")
        }
        drawn.append({"kind": kind, "title": title, "rows": rows, "lines": lines})
    return drawn
