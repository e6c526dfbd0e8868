"""Writes the report, and gathers the scores and the model beside it."""

import shutil
from pathlib import Path
from typing import Any

from r3net.artifacts import bundle, scores
from r3net.artifacts.cache import Build
from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import kind_of
from r3net.artifacts.history import read_history
from r3net.artifacts.pairs import SPLITS, Dataset, read_pairs
from r3net.artifacts.predictions import read_predictions
from r3net.artifacts.runs import MODEL, REPORT
from r3net.artifacts.vocabulary import read_statistics
from r3net.predictors.trained.folder import blueprint_of
from r3net.registry.names import LSTM_VARIANTS, PAPER_VARIANTS, VARIANTS
from r3net.runtime.job import Job
from r3net.tasks.report.curves import curves, sensitivity_curves
from r3net.tasks.report.gallery import SCRIPT_PAIRS, SIDES, Gallery
from r3net.tasks.report.grading import GRADES, WORST_FIRST, grade
from r3net.tasks.report.pages import render
from r3net.tasks.report.published import published_scores
from r3net.tasks.report.terms import terms
from r3net.tasks.report.verdict import verdict
from r3net.tasks.report.warnings import warnings


def _include_backbone(weights: Path, backbone: dict[str, Any], folder: Path) -> None:
    """Weights from a local file can't be fetched again, so the model folder carries the layers that it uses."""
    from safetensors.torch import save

    from r3net.backbones.weight_files import read_weights
    from r3net.model.backbones.timm_network import used_weights

    tensors, blueprint, digest = read_weights(weights), blueprint_of(backbone), backbone["weights"]
    if blueprint.library == "timm":
        tensors = used_weights(blueprint.config, tensors)
    tensors = {name: value.contiguous() for name, value in tensors.items()}
    if digest_file(weights) != digest:
        raise R3NetError(f"{weights} changed during this run. Repeat the command.")
    bundle.write_backbone(folder, save(tensors), digest)


def build(job: Job, build: Build) -> None:
    settings, dataset = job.recipe.settings, read_pairs(job.source("ingest"))
    results, is_trained_here = scores.read_scores(job.source("score")), "train" in job.sources
    history = read_history(job.source("train")) if is_trained_here else None
    if history and "regions" in history:
        history["regions"] |= read_history(job.source("calibrate"))
    sizes = {split: len(dataset.split(split)) for split in SPLITS}
    is_trained = "model" in job.sources and kind_of(job.source("model")) == "trained"
    model = bundle.read_bundle(job.source("model")) if is_trained else None
    facts: dict[str, Any] = {
        "settings": settings,
        "sizes": sizes,
        "scores": results,
        "groups": scores.groups_of(results),
        "history": history,
        "reinforced": read_history(job.source("reinforce")) if "reinforce" in job.sources else None,
        "backbone": model and model.backbone,
        "region_rows": scores.region_rows(results),
        "warnings": warnings(dataset, model, results, history),
    }
    scores.write_warnings(build.out, facts["warnings"])
    _write_page(job, build.out, dataset, bool(model and model.vocabulary.has_words), facts)
    for name in scores.FILES:
        shutil.copy(job.source("score") / name, build.out)
    if is_trained_here:
        _write_model(job, build.out / MODEL, facts)


def _tells_directions(finding: dict[str, Any]) -> bool:
    """No label checks whether a thing came or went."""
    return any(region.get("change") in ("appeared", "gone") for region in finding["regions"])


def _write_page(job: Job, out: Path, dataset: Dataset, writes: bool, facts: dict[str, Any]) -> None:
    pairs, predictions, results = dataset.split("test"), read_predictions(job.source("decode")), facts["scores"]
    by_id, settings = scores.read_pair_scores(job.source("score")), facts["settings"]
    judged = [by_id[pair.id] for pair in pairs]
    graded = [
        grade(pair, caption, one, tells_regions=bool(facts["backbone"]) and not (writes or _tells_directions(finding)))
        for pair, caption, one, finding in zip(pairs, predictions.captions, judged, predictions.findings, strict=True)
    ]
    grades, sides = [one.name for one in graded], SIDES[not settings.get("needs_before", True) :]
    gallery = Gallery(dataset, job.source("data"), predictions, judged, graded, sides, out)
    lines = gallery.lines(results["diagnostics"]["weightless"])
    page = render(
        "report.html",
        verdict=verdict(results, writes, pairs, judged, grades),
        grades={name: grades.count(name) for name in GRADES if name in grades},
        worst_first=WORST_FIRST,
        types=sorted({pair.type for pair in pairs if pair.type}),
        lines=lines,
        sides=sides,
        scripts=gallery.scripts(used=len(lines)),
        script_pairs=SCRIPT_PAIRS,
        curves=curves(facts["history"]) if facts["history"] else [],
        sweeps=sensitivity_curves(results),
        published=published_scores(settings, facts["sizes"]),
        **facts,
    )
    (out / REPORT).write_text(page, encoding="utf-8")


def _lineage(variant: str) -> str:
    if variant in PAPER_VARIANTS:
        return "It is R3Net (Tu et al., EMNLP 2021) or a variant of its ablation, trained with r3net."
    if variant in LSTM_VARIANTS:
        return "It has the decoder of R3Net (Tu et al., EMNLP 2021) and an encoder of r3net's own."
    return "It was trained with r3net." + " Its code is not in this folder, and is needed to load it." * (
        variant not in VARIANTS
    )


def _write_model(job: Job, model: Path, facts: dict[str, Any]) -> None:
    settings = job.recipe.settings
    model.mkdir()
    for path in bundle.bundle_files(job.source("model")):
        shutil.copy(path, model)
    bundle.write_run_settings(model, settings)
    known, stated = terms(settings["dataset"], job.source("data"))
    vocabulary = read_statistics(job.source("vocabulary"))
    card = render(
        "card.md",
        vocabulary=vocabulary,
        terms=known,
        stated_terms=stated,
        lineage=_lineage(settings["variant"]),
        **facts,
    )
    (model / bundle.CARD).write_text(card, encoding="utf-8")
    if settings["own_weights"]:
        _include_backbone(job.source("weights"), facts["backbone"], model)
