"""Scores the test pairs' captions and regions, each beside a baseline."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from r3net.artifacts.cache import Build
from r3net.artifacts.pairs import PREPARED, Dataset, read_pairs
from r3net.artifacts.predictions import Predictions, decode_mask, read_predictions, read_validation
from r3net.artifacts.scores import S_STAR, write_coco, write_scores
from r3net.regions.labels import Labelled, load_labelled
from r3net.regions.region import Region
from r3net.runtime.job import Job
from r3net.tasks.score.blind import blind_caption
from r3net.tasks.score.cider import cider_by_pair
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.detection import detection, verdict_rates
from r3net.tasks.score.diagnostics import diagnostics, judge_pairs, percent
from r3net.tasks.score.differencing import Differencing, difference, tune
from r3net.tasks.score.grounding import agreement, extent_of, judge_words, shuffled_cider
from r3net.tasks.score.jars import java_version
from r3net.tasks.score.localisation import Localisation
from r3net.tasks.score.metrics import IN_JAVA, as_scores, groups_by_type, s_star, score_groups
from r3net.tasks.score.regions import Marked, RegionScores
from r3net.tasks.score.statistics import bootstrap_interval, reliability
from r3net.text.no_change import is_changed

Verdicts = list[dict[str, Any]]  # one for each test pair; scoring adds to them


def _caption_scores(
    dataset: Dataset, said: list[str], verdicts: Verdicts, settings: dict[str, Any]
) -> tuple[dict, dict]:
    """Each group's scores, and diagnostics."""
    pairs, metrics = dataset.split("test"), settings["metrics"]
    if not (rows := [row for row, pair in enumerate(pairs) if pair.captions]):
        return {}, dict.fromkeys(("cider_interval", "blind", "lead_interval", "shuffled_cider")) | {"weightless": []}
    print(f"score: {', '.join(metrics) or 'no metric'} on {len(rows):,} pairs", file=sys.stderr)
    blind, count = blind_caption(dataset), len(rows)
    captions, references = [said[row] for row in rows], [pairs[row].captions for row in rows]
    groups = groups_by_type([pairs[row].type for row in rows]) | {"blind": list(range(count, 2 * count))}
    corpus = Corpus.of(captions + [blind] * count, references * 2, groups)
    corpus = corpus.numbered() if settings["by_number"] else corpus
    scores, cider = score_groups(corpus, metrics), corpus.pair_ciders
    for row, value in zip(rows, cider.tolist(), strict=True):
        verdicts[row]["CIDEr"] = value
    changed = [place for place, row in enumerate(rows) if verdicts[row]["changed"]]
    return scores, {
        "cider_interval": bootstrap_interval(cider) if "cider" in metrics else None,
        "weightless": [name for name in groups if corpus.is_weightless(name)],
        "blind": {"caption": blind, **scores["blind"]},
        "lead_interval": bootstrap_interval(cider - cider_by_pair(*corpus.group("blind"))),
        "shuffled_cider": shuffled_cider([captions[n] for n in changed], [references[n] for n in changed]),
    }


def _found(finding: dict[str, Any], has_own_names: bool) -> Marked:
    """The general model has names of its own, so only its places are judged."""
    outlines = finding.get("outlines") or [None] * len(finding["regions"])
    regions = [
        Region(
            tuple(one["box"]),
            None if has_own_names else one["label"],
            one["score"],
            one["area"],
            pixels=pixels and decode_mask(pixels),
        )
        for one, pixels in zip(finding["regions"], outlines, strict=True)
    ]
    return Marked(regions, decode_mask(finding["mask"]))


def _unnamed(truth: Labelled) -> Labelled:
    return replace(truth, boxes=[(*box[:4], None) for box in truth.boxes], classes=None)


def _baseline(dataset: Dataset, folder: Path) -> Differencing:
    """An evaluation reads no validation images. Tuning on the scored pairs can only flatter the baseline."""
    val = [pair for pair in dataset.split("val") if pair.has_regions and (pair.originals or PREPARED in pair.after)]
    return tune(dataset, folder, val or [pair for pair in dataset.split("test") if pair.has_regions])


def _region_scores(
    job: Job, dataset: Dataset, predictions: Predictions, verdicts: Verdicts, sweep: list[RegionScores]
) -> dict[str, Any] | None:
    """Also fills `sweep`, which has a place for each sensitivity."""
    pairs, folder, has_own_names = (
        dataset.split("test"),
        job.source("data"),
        job.recipe.settings.get("is_general", False),
    )
    if not (rows := [row for row, pair in enumerate(pairs) if pair.has_regions]):
        return None
    is_by_normal = job.recipe.settings.get("is_by_normal")  # then there is no before image to subtract
    baseline = None if is_by_normal else _baseline(dataset, folder)
    ours, theirs, extents, judged = RegionScores(), RegionScores(), {}, []
    heat = Localisation()
    for row in rows:
        pair, finding, verdict = pairs[row], predictions.findings[row], verdicts[row]
        truth, has_mask = load_labelled(dataset, folder, pair), pair.mask is not None
        truth = _unnamed(truth) if has_own_names else truth
        judged.append(ours.add(_found(finding, has_own_names), truth, has_mask))
        for scores, level in zip(sweep, finding.get("sweep", []), strict=True):
            scores.add(_found(level, has_own_names), truth, has_mask)
        if is_by_normal:
            heat.add(predictions.attention[row, 1], truth.mask)
        if baseline:
            theirs.add(baseline(difference(dataset, folder, pair)), replace(truth, classes=None), has_mask)
        if truth.known is not None and not truth.boxes and not pair.unchanged:  # its change may lie in the rest
            verdict |= {"changed": None, "detected": None}
        if truth.boxes:
            verdict["words"] = judge_words(predictions.captions[row], truth) if truth.known is None else {}
        if truth.boxes and pair.captions and verdict["changed"] and truth.known is None:
            extents[row] = extent_of(truth)
    for row, true, partners, are_judged in zip(rows, ours.true, ours.partners(), judged, strict=True):
        hits = (partner is not None for partner in partners)
        verdicts[row]["hits"] = [next(hits) if is_judged else None for is_judged in are_judged]
        verdicts[row]["missed"] = [box for place, box in enumerate(true) if place not in partners]
    said = ([predictions.captions[row] for row in extents], [pairs[row].captions for row in extents])
    words = agreement(*said, list(extents.values())) if extents else None
    return ours.scores() | {
        "heat_map": heat.scores(),
        "differencing": baseline and theirs.scores() | baseline._asdict(),
        "words": words,
    }


def _by_sensitivity(
    findings: list[dict[str, Any]], changed: list[bool | None], sweep: list[RegionScores]
) -> list[dict[str, Any]] | None:
    rows = [
        {"sensitivity": levels[0]["sensitivity"], "pairs": verdict_rates([one["changed"] for one in levels], changed)}
        | (scores.brief() if scores.true else {"boxes": None, "pixels": None})
        for scores, *levels in zip(sweep, *(finding.get("sweep", []) for finding in findings), strict=True)
    ]
    return rows if any(row["pairs"] or row["boxes"] for row in rows) else None


def _doubt(predictions: Predictions, changed: list[bool | None]) -> dict[str, Any]:
    both = [(finding["change_probability"], kind) for finding, kind in zip(predictions.findings, changed, strict=True)]
    known = np.array([row for row in both if None not in row], float)
    return {
        "calibration": reliability(*known.T) if len(known) else None,
        "unfamiliar": percent(finding["unfamiliar"] for finding in predictions.findings),
    }


def _validation_scores(dataset: Dataset, decoded: Path) -> dict[str, float] | None:
    """The first is the one to choose settings by."""
    if not (validation := read_validation(decoded)):
        return None
    pairs, rows = dataset.split("val"), validation["rows"]
    corpus = Corpus.of(validation["captions"], [pairs[row].captions for row in rows], {"all": list(range(len(rows)))})
    return ({"CIDEr": float(corpus.pair_ciders.mean())} if rows else {}) | validation["scores"]


def build(job: Job, build: Build) -> None:
    dataset, metrics = read_pairs(job.source("ingest")), job.recipe.settings["metrics"]
    pairs, predictions = dataset.split("test"), read_predictions(job.source("decode"))
    verdicts = judge_pairs(pairs, list(map(is_changed, pairs)), predictions)
    sweep = [RegionScores() for _ in predictions.findings[0].get("sweep", [])]
    regions = _region_scores(job, dataset, predictions, verdicts, sweep)
    changed = [verdict["changed"] for verdict in verdicts]
    groups, checks = _caption_scores(dataset, predictions.captions, verdicts, job.recipe.settings)
    checks |= diagnostics(pairs, predictions, verdicts) | _doubt(predictions, changed)
    verdict_scores = {
        "detection": detection(predictions.findings, changed, job.recipe.settings.get("false_alarms")),
        "sensitivity": _by_sensitivity(predictions.findings, changed, sweep),
    }

    ids = [pair.id for pair in pairs]
    scores = as_scores(groups, job.recipe.inputs["unavailable"] if groups else {})
    scores[S_STAR] = s_star(scores["all"]) if job.recipe.settings["is_remote_sensing"] else None
    scores |= {"regions": regions, **verdict_scores, "diagnostics": checks}
    scores["validation"] = _validation_scores(dataset, job.source("decode"))
    write_scores(build.out, scores, dict(zip(ids, verdicts, strict=True)))
    references = {pair.id: pair.captions for pair in pairs if pair.captions}
    captions = dict(zip(ids, predictions.captions, strict=True))
    write_coco(build.out, {id: captions[id] for id in references or captions}, references)
    if groups and IN_JAVA.keys() & metrics:
        build.notes["java"] = java_version()
