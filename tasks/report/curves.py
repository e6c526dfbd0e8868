"""Lays training curves out for an SVG of 100 × 100 units."""

from typing import Any

import numpy as np

MOST_POINTS = 150
TITLES = {"loss/caption": "Caption loss", "loss/skeleton": "Skeleton loss", "validation/CIDEr": "Validation CIDEr"}


def curves(history: dict[str, Any]) -> list[dict[str, Any]]:
    drawn = []
    for name, title in TITLES.items():
        rows = np.array([(row["step"], row[name]) for row in history["losses"] + history["validations"] if name in row])
        steps, values = np.array([part.mean(0) for part in np.array_split(rows, min(MOST_POINTS, len(rows)))]).T
        if name == "loss/skeleton" and not values.any():
            continue
        top = float(values.max()) or 1.0
        points = " ".join(
            f"{100 * x / history['step']:.1f},{100 - 100 * y / top:.1f}" for x, y in zip(steps, values, strict=True)
        )
        drawn.append({"title": title, "points": points, "top": top, "last": float(values[-1])})
    return drawn
