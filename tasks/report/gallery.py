"""The gallery's data: a line for each test pair, and their pictures in scripts that the page loads on demand."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps
from tqdm import tqdm

from r3net.artifacts.pairs import Dataset, Pair
from r3net.artifacts.predictions import Predictions
from r3net.artifacts.runs import PICTURES
from r3net.io.pictures.images import load_image
from r3net.outputs.figure import data_url, overlays
from r3net.regions.matching import f_score
from r3net.runtime.prefetch import batched, prefetched
from r3net.tasks.report.grading import WORST_FIRST, Grade

PAGE_BYTES = 9_000_000  # pictures go into the page until it has this size, and then into a folder beside it
SCRIPT_PAIRS = 20
THUMBNAIL, ENLARGED = (300, 300), (1280, 1280)
ENLARGED_PAIRS = 300  # the worst ones also get large pictures, in the folder
REFERENCES, SKELETON_WORDS, MOST_OUTLINES = 10, 6, 200
LEAST_SPREAD = 0.1  # words' weights that differ by less tell nothing
SIDES: tuple[str, ...] = ("before", "after")
KINDS = {True: "found", False: "false", None: "unscored"}
Picture = tuple[str, str | None]  # a thumbnail, and the name of a file that shows more


def merit(verdict: dict[str, Any]) -> float | None:
    """A pair's CIDEr or, if it has no captions, the F-score of its boxes."""
    if "CIDEr" in verdict:
        return round(float(verdict["CIDEr"]), 1)
    hits, missed = verdict.get("hits", []), len(verdict.get("missed", []))
    found, false = hits.count(True), hits.count(False)
    return round(f_score(found, found + false, found + missed), 1) if found + false + missed else None


def _outlines(finding: dict[str, Any], verdict: dict[str, Any]) -> dict[str, Any]:
    """All are counted. Where there are too many to draw, the mistakes come first."""
    kinds = [KINDS[hit] for hit in verdict.get("hits", [])] or ["said"] * len(finding["regions"])
    drawn = [{"box": box[:4], "label": box[4], "kind": "missed"} for box in verdict.get("missed", [])]
    drawn += [
        {"box": region["box"], "label": region["label"], "score": region["score"], "kind": kind}
        for region, kind in zip(finding["regions"], kinds, strict=True)
    ]
    drawn.sort(key=lambda one: one["kind"] == "found")
    kinds = [one["kind"] for one in drawn]
    return {"outlines": drawn[:MOST_OUTLINES], "counts": {kind: kinds.count(kind) for kind in dict.fromkeys(kinds)}}


def _word_weights(beta: np.ndarray) -> list[list[int]]:
    """(words, 3), or nothing where every word has much the same."""
    written = beta[beta.any(1)]
    tells = len(written) and np.ptp(written, 0).max() >= LEAST_SPREAD
    return np.round(100 * beta).astype(int).tolist() if tells else []


def _as_json(value: Any) -> str:
    return str(htmlsafe_json_dumps(value, separators=(",", ":")))


def _picture(path: Path, digest: str, enlarged: Path | None) -> Picture:
    image = load_image(path, digest)
    if enlarged := enlarged if max(image.size) > max(THUMBNAIL) else None:
        image.thumbnail(ENLARGED)
        enlarged.parent.mkdir(exist_ok=True)
        image.save(enlarged, quality=85)
    image.thumbnail(THUMBNAIL)
    return data_url(image, "jpeg", quality=72), enlarged.name if enlarged else None


@dataclass(frozen=True)
class Gallery:
    dataset: Dataset
    data: Path
    predictions: Predictions
    judged: list[dict[str, Any]]
    grades: list[Grade]
    sides: tuple[str, ...]  # with normal images, only the after image
    out: Path

    @cached_property
    def pairs(self) -> list[Pair]:
        return self.dataset.split("test")

    def lines(self, weightless: list[str]) -> str:
        """What can be searched and sorted. A pair shows no CIDEr where its group has none."""

        def line(pair: Pair, caption: str, verdict: dict[str, Any], grade: Grade) -> list[Any]:
            groups = {
                "all",
                *(["unchanged"] if pair.unchanged else ["changed", f"type: {pair.type}"] if pair.type else []),
            }
            measure = "F1" if "CIDEr" not in verdict else "" if groups & set(weightless) else "CIDEr"
            return [pair.id, pair.type or "", caption, *grade, measure, merit(verdict), pair.captions[:REFERENCES]]

        return _as_json(list(map(line, self.pairs, self.predictions.captions, self.judged, self.grades)))

    def _picture(self, path: str, name: str | None) -> Picture:
        return _picture(self.data / path, self.dataset.images[path], self.out / PICTURES / name if name else None)

    def _detail(self, row: int, is_enlarged: bool) -> dict[str, Any]:
        said, pair = self.predictions, self.pairs[row]
        finding, attention = said.findings[row], said.attention[row]
        skeleton = sorted(zip(said.skeleton[row].tolist(), said.skeleton_words, strict=True), reverse=True)
        sides = {side: getattr(pair, side) for side in self.sides}
        return {
            "pictures": [
                self._picture(path, f"{row}-{side}.jpg" if is_enlarged else None) for side, path in sides.items()
            ],
            "maps": [data_url(layer, "png") for layer in overlays(attention)[-len(sides) :]]
            if np.ptp(attention)
            else [],
            "size": finding["mask"]["size"],
            **_outlines(finding, self.judged[row]),
            "weights": _word_weights(said.beta[row, : len(said.captions[row].split())]),
            "skeleton": [
                (word, round(p, 2)) for p, word in skeleton[:SKELETON_WORDS] if p >= 0.5 and finding["changed"]
            ],
            **{key: finding.get(key) for key in ("changed", "score", "change_probability", "unfamiliar", "warnings")},
        }

    def _details(self) -> Iterator[dict[str, Any]]:
        rows = range(len(self.pairs))
        worst = sorted(rows, key=lambda row: (WORST_FIRST.index(self.grades[row].name), merit(self.judged[row]) or 0))
        enlarged = set(worst[:ENLARGED_PAIRS])
        made = prefetched(lambda row: self._detail(row, row in enlarged), rows, ahead=8, threads=2)
        return iter(tqdm(made, "report", len(rows), unit="pair", delay=2, disable=None))

    def scripts(self, used: int) -> list[str]:
        """Gives the scripts that fit into a page which has `used` bytes. It writes the others into the folder."""
        embedded = []
        for number, details in enumerate(batched(self._details(), SCRIPT_PAIRS)):
            script = f"pictures({number},{_as_json(details)})"
            if (used := used + len(script)) <= PAGE_BYTES:
                embedded.append(script)
            else:
                (self.out / PICTURES).mkdir(exist_ok=True)
                (self.out / PICTURES / f"{number}.js").write_text(script, encoding="ascii")
        return embedded
