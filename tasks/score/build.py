"""Scores the test captions, and the image-blind caption beside them."""

import sys

from r3net.artifacts.cache import Build
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import read_predictions
from r3net.artifacts.scores import write_coco, write_scores
from r3net.job import Job
from r3net.tasks.score.blind import blind_caption
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.diagnostics import diagnostics, judge_pairs
from r3net.tasks.score.jars import java_version
from r3net.tasks.score.metrics import IN_JAVA, as_scores, groups_by_type, score_groups
from r3net.tasks.score.statistics import bootstrap_interval


def build(job: Job, build: Build) -> None:
    dataset = read_pairs(job.source("ingest"))
    pairs = dataset.split("test")
    predictions, blind = read_predictions(job.source("decode")), blind_caption(dataset)
    metrics, count = job.recipe.settings["metrics"], len(pairs)
    print(f"score: {', '.join(metrics) or 'no metric'} on {count:,} pairs", file=sys.stderr)

    groups = groups_by_type([pair.type for pair in pairs]) | {"blind": list(range(count, 2 * count))}
    corpus = Corpus.of(predictions.captions + [blind] * count, [pair.captions for pair in pairs] * 2, groups)
    scores = score_groups(corpus, metrics)
    cider = corpus.pair_ciders
    verdicts = judge_pairs(pairs, predictions)
    checks = {
        "cider_interval": bootstrap_interval(cider) if "cider" in metrics else None,
        "blind": {"caption": blind, **scores["blind"]},
        **diagnostics(pairs, predictions, verdicts),
    }

    ids = [pair.id for pair in pairs]
    by_pair = {
        id: {"CIDEr": value, **verdict} for id, value, verdict in zip(ids, cider.tolist(), verdicts, strict=True)
    }
    write_scores(build.out, as_scores(scores, job.recipe.inputs["unavailable"]) | {"diagnostics": checks}, by_pair)
    write_coco(build.out, dict(zip(ids, predictions.captions, strict=True)), {pair.id: pair.captions for pair in pairs})
    if IN_JAVA.keys() & metrics:
        build.notes["java"] = java_version()
