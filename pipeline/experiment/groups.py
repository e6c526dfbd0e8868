"""Runs that differ only in their seed, taken as one model. `Experiment` and `r3net compare` both use these."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.experiment.table import Score
from r3net.artifacts.runs import read_provenance
from r3net.artifacts.scores import HEADLINE, S_STAR, read_pair_scores, read_scores, region_rows
from r3net.tasks.score.statistics import Significance, difference


def over_seeds(values: Sequence[float | None]) -> Score | None:
    known = [value for value in values if value is not None]
    if len(known) < len(values):
        return None
    return Score(statistics.fmean(known), statistics.stdev(known) if len(known) > 1 else None)


def _test_scores(scores: dict[str, Any]) -> dict[str, float | None]:
    columns = {name: (scores["all"] or {}).get(name) for name in HEADLINE}
    columns |= {S_STAR: scores[S_STAR]} if scores.get(S_STAR) else {}
    if scores["changed"] and scores["unchanged"]:
        columns["CIDEr, changed"] = scores["changed"]["CIDEr"]
    regions = dict(region_rows(scores))
    return columns | {f"F1, {kind}": regions[kind]["F1"] for kind in ("pixels", "boxes") if kind in regions}


@dataclass(frozen=True)
class RunGroup:
    name: str
    folders: list[Path]  # one for each seed

    @cached_property
    def scores(self) -> list[dict[str, Any]]:
        return list(map(read_scores, self.folders))

    @cached_property
    def test_split(self) -> tuple[str | None, ...]:
        """Scores compare only where this is the same."""
        inputs = read_provenance(self.folders[0])["stages"]["score"]["inputs"]
        return inputs["test ids"], inputs["test captions"]

    @property
    def measure(self) -> str | None:
        """Names the validation score: CIDEr or, with no captions, an F-score. An evaluation has none."""
        return next(iter(self.scores[0].get("validation") or {}), None)

    @property
    def validation(self) -> Score | None:
        return over_seeds([(one.get("validation") or {}).get(self.measure) for one in self.scores])

    @property
    def test(self) -> dict[str, Score]:
        by_seed = list(map(_test_scores, self.scores))
        columns = {name: over_seeds([one.get(name) for one in by_seed]) for name in by_seed[0]}
        return {name: score for name, score in columns.items() if score}

    @cached_property
    def pair_ciders(self) -> np.ndarray:
        """(seeds, captioned test pairs)."""
        by_seed = (read_pair_scores(folder).values() for folder in self.folders)
        return np.array([[pair["CIDEr"] for pair in pairs if "CIDEr" in pair] for pairs in by_seed])

    def against(self, other: "RunGroup") -> Significance | None:
        return difference(self.pair_ciders, other.pair_ciders)


def best_on_validation(groups: Sequence[RunGroup]) -> RunGroup:
    """Gives the first, if there is a tie or their validation scores do not compare."""
    if len({group.measure for group in groups}) > 1:
        return groups[0]
    return max(groups, key=lambda group: group.validation.mean if group.validation else 0)
