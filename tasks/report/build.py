"""Writes the report, and gathers the scores and the model beside it."""

import shutil
from pathlib import Path

from artifacts import bundle, scores
from artifacts.digests import digest_file
from artifacts.errors import R3NetError
from artifacts.history import read_history
from artifacts.jobs import Build, Job
from artifacts.pairs import SPLITS, read_pairs
from artifacts.predictions import read_predictions
from artifacts.runs import MODEL, REPORT
from artifacts.vocabulary import read_statistics
from tasks.report.curves import curves
from tasks.report.gallery import cards
from tasks.report.pages import render
from tasks.report.published import published_scores


def _include_backbone(weights: Path, backbone: str, digest: str, folder: Path) -> None:
    """Weights from a local file can't be fetched again, so the model folder carries the layers that it uses."""
    from safetensors.torch import save

    from model.backbone import used_weights
    from tasks.shared.weight_files import read_weights

    tensors = used_weights(read_weights(weights)) if backbone.startswith("resnet") else read_weights(weights)
    tensors = {name: value.contiguous() for name, value in tensors.items()}
    if digest_file(weights) != digest:
        raise R3NetError(f"{weights} changed during this run. Repeat the command.")
    bundle.write_backbone(folder, save(tensors), digest)


def build(job: Job, build: Build) -> None:
    settings, dataset = job.recipe.settings, read_pairs(job.source("ingest"))
    results, history = scores.read_scores(job.source("score")), read_history(job.source("train"))
    sizes = {split: len(dataset.split(split)) for split in SPLITS}
    backbone = bundle.read_bundle(job.source("train")).backbone
    facts = {
        "settings": settings,
        "sizes": sizes,
        "scores": results,
        "groups": scores.groups_of(results),
        "history": history,
        "reinforced": read_history(job.source("reinforce")) if "reinforce" in job.sources else None,
        "vocabulary": read_statistics(job.source("vocabulary")),
        "backbone": backbone,
    }
    gallery = cards(
        dataset,
        job.source("data"),
        read_predictions(job.source("decode")),
        scores.read_pair_scores(job.source("score")),
    )
    published = published_scores(settings["dataset"], settings["variant"], sizes)
    page = render("report.html", cards=gallery, curves=curves(history), published=published, **facts)
    (build.out / REPORT).write_text(page, encoding="utf-8")
    for name in scores.FILES:
        shutil.copy(job.source("score") / name, build.out)

    model = build.out / MODEL
    model.mkdir()
    for name in bundle.FILES:
        shutil.copy(job.source("model") / name, model)
    bundle.write_run_settings(model, settings)
    (model / bundle.CARD).write_text(render("card.md", **facts), encoding="utf-8")
    if settings["own_weights"]:
        _include_backbone(job.source("weights"), backbone["backbone"], backbone["weights"], model)
