"""Chooses the pairs that the report shows, and makes their cards."""

import base64
import io
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from r3net.artifacts.pairs import Dataset, Pair
from r3net.artifacts.predictions import Predictions
from r3net.figure import overlays
from r3net.images import load_image
from r3net.matching import f_score

MOST_CARDS, MOST_BYTES = 240, 8_000_000  # the page stays under 10 MB
THUMBNAIL = (300, 300)
REFERENCES, SKELETON_WORDS, MOST_OUTLINES = 10, 6, 200
BYTES_PER_WORD, BYTES_PER_CHARACTER = 250, 6  # at most, with markup and escapes


def merit(verdict: dict[str, Any]) -> float:
    """A pair's CIDEr or, if it has no captions, the F-score of its boxes."""
    if "CIDEr" in verdict:
        return float(verdict["CIDEr"])
    hits, missed = verdict["hits"], verdict["missed"]
    return f_score(sum(hits), len(hits), sum(hits) + len(missed)) if hits or missed else 100.0


def _outlines(finding: dict[str, Any], verdict: dict[str, Any]) -> list[dict[str, Any]]:
    kinds = ["found" if hit else "false" for hit in verdict.get("hits", [])] or ["said"] * len(finding["regions"])
    drawn = [region | {"kind": kind} for region, kind in zip(finding["regions"], kinds, strict=True)]
    return (drawn + [{"box": box[:4], "label": box[4], "kind": "missed"} for box in verdict.get("missed", [])])[
        :MOST_OUTLINES
    ]


def choose(pairs: list[Pair], merits: list[float]) -> list[int]:
    """Rows from each type in turn, evenly spaced from its worst caption to its best."""
    by_type: dict[str | None, list[int]] = {}
    for row in sorted(range(len(pairs)), key=merits.__getitem__):
        by_type.setdefault(pairs[row].type, []).append(row)
    share = -(-MOST_CARDS // len(by_type))
    picks = [
        [rows[place] for place in np.linspace(0, len(rows) - 1, min(share, len(rows))).round().astype(int)]
        for rows in by_type.values()
    ]
    return [row for row in chain.from_iterable(zip_longest(*picks)) if row is not None][:MOST_CARDS]


def _data_url(image: Image.Image, kind: str) -> str:
    file = io.BytesIO()
    image.save(file, kind, quality=72)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"


def _thumbnail(path: Path, digest: str) -> str:
    image = load_image(path, digest)
    image.thumbnail(THUMBNAIL)
    return _data_url(image, "jpeg")


def cards(
    dataset: Dataset, folder: Path, predictions: Predictions, by_pair: dict[str, dict[str, Any]]
) -> list[dict[str, Any]]:
    pairs = dataset.split("test")
    made, size = {}, 0
    for row in choose(pairs, [merit(by_pair[pair.id]) for pair in pairs]):
        pair, words = pairs[row], predictions.captions[row].split()
        images = [_thumbnail(folder / path, dataset.images[path]) for path in (pair.before, pair.after)]
        maps = [
            _data_url(layer, "png")
            for layer in overlays(predictions.attention[row] * predictions.findings[row]["changed"])
        ]
        skeleton = sorted(
            zip(predictions.skeleton_words, predictions.skeleton[row].tolist(), strict=True), key=lambda w: -w[1]
        )
        references = pair.captions[:REFERENCES]
        finding = predictions.findings[row]
        outlines = _outlines(finding, by_pair[pair.id])
        size += BYTES_PER_WORD * len(outlines)
        text = "".join(
            [*(outline["label"] or "" for outline in outlines), pair.id, *[pair.type or ""] * 3, *words, *references]
        )
        size += sum(map(len, images + maps)) + BYTES_PER_WORD * len(words) + BYTES_PER_CHARACTER * len(text)
        if size > MOST_BYTES:
            break
        made[row] = {
            "id": pair.id,
            "type": pair.type,
            "images": list(zip(("before", "after"), images, maps, strict=True)),
            "words": list(zip(words, chain(predictions.beta[row].tolist(), repeat([0])), strict=False)),
            "references": references,
            "skeleton": skeleton[:SKELETON_WORDS],
            "scores": by_pair[pair.id],
            "merit": merit(by_pair[pair.id]),
            "finding": finding,
            "outlines": outlines,
        }
    return [made[row] for row in sorted(made)]
