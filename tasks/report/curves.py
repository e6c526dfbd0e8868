"""Lays training curves out for an SVG of 100 × 100 units."""

from typing import Any

import numpy as np

MOST_POINTS = 150
TITLES = {"loss/caption": "Caption loss", "loss/skeleton": "Skeleton loss", "validation/CIDEr": "Validation CIDEr"}
TITLES |= {"loss/regions": "Region loss"}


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
        kept = 100 * part.get("best_step", last) / last
        drawn.append(
            {"title": title, "points": points, "top": top, "last": float(values[-1]), "steps": last, "kept": kept}
        )
    return drawn
