"""Captions the test split as `r3net caption` would. Stored features spare the backbone where they can."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, islice
from typing import Any

import numpy as np
from tqdm import tqdm

from r3net.artifacts.bundle import CONFIG, Bundle, read_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import kind_of
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.history import read_history
from r3net.artifacts.pairs import PREPARED, Dataset, Pair, read_pairs
from r3net.artifacts.predictions import Predictions, encode_mask, write_predictions, write_validation
from r3net.artifacts.recipe import restore
from r3net.caption import Caption
from r3net.captioner import Captioner
from r3net.controls import Controls
from r3net.model.decoding.settings import DecodeSettings
from r3net.predictors.base import MUCH_LARGER
from r3net.predictors.normal.predictor import NormalPredictor
from r3net.predictors.postprocess import PostProcessor
from r3net.predictors.trained.describe import Describer
from r3net.predictors.trained.ground import SAME_SIZE
from r3net.predictors.trained.networks import torch_graphs
from r3net.regions.region import resized
from r3net.registry.variants import variant_of
from r3net.runner import finished
from r3net.runtime.devices import claim_device, device_notes
from r3net.runtime.job import Job
from r3net.tasks.controls import settings_of
from r3net.training.feature_source import FeatureSource
from r3net.training.inference import observations

HEAT_GRID = (48, 48)  # an inspection's heat map is scored against masks
GRID = (16, 16)  # for the attention of a model whose grid follows each image's shape
SWEEP = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
MOST_SWEPT = 500  # pairs, where there are only captions to score
MOST_VALIDATED = 2000  # pairs


def _is_stored(settings: dict[str, Any], bundle: Bundle, dataset: Dataset, pair: Pair) -> bool:
    """Whether the `Captioner` would take the very pictures that the features are of, and take them whole."""
    if settings["ignore"] or settings["only"] or pair.originals not in (None, (pair.before, pair.after)):
        return False
    if bundle.metres_per_pixel and bundle.side and pair.resolution:
        ground = max(dataset.size(pair)) * pair.resolution / (bundle.side * bundle.metres_per_pixel)
        if not 1 / SAME_SIZE <= ground <= SAME_SIZE:
            return False
    return max(dataset.size(pair)) <= (settings.get("tile") or MUCH_LARGER * (bundle.side or np.inf))


def _from_features(
    job: Job, build: Build, bundle: Bundle, dataset: Dataset, pairs: list[Pair], levels: list[float]
) -> Iterator[list[Caption]]:
    device, controls = claim_device(job.runtime.device), restore(Controls, settings_of(job))
    describe = Describer(
        bundle,
        torch_graphs(bundle, device, variant_of(job) if "variant" in job.sources else None),
        job.settings(DecodeSettings),
    )
    source, sizes = FeatureSource(FeatureStore(job.source("features")), device), map(dataset.size, pairs)
    build.notes.update(device_notes(device, "fp32"))
    seen = observations(describe.observe, source, dataset, job.source("data"), pairs)
    predictions = (one for part in seen for one in describe(part, list(islice(sizes, len(part.embeddings)))))
    for pair, prediction in zip(pairs, predictions, strict=True):
        try:
            post = PostProcessor.of(controls, pair.resolution and pair.resolution**2)
        except R3NetError as error:
            raise R3NetError(f"Pair {pair.id}: {error}") from None
        yield [finished(replace(post, sensitivity=level)(prediction)) for level in levels]


def _from_images(job: Job, build: Build, pairs: list[Pair], levels: list[float]) -> Iterator[list[Caption]]:
    folder = job.source("model") if "model" in job.sources else None
    weights = job.sources.get("weights") if "features" in job.sources else None
    captioner = Captioner.from_settings(
        folder, settings_of(job), weights, job.runtime.device, job.sources.get("variant")
    )
    data = job.source("data")
    if isinstance(captioner.predict, NormalPredictor):
        captioner.predict.holds_out = True  # a good part is not scored against itself
    if any(pair.originals is None and PREPARED in pair.after for pair in pairs):
        captioner.scenes = replace(captioner.scenes, bands=())  # ingest chose them as it cut the tiles
    names = (pair.originals or (pair.before, pair.after) for pair in pairs)
    images = ((data / old if captioner.predict.needs_before else None, data / new) for old, new in names)
    for pair, said in zip(pairs, captioner.run_pairs(images, levels), strict=True):
        if isinstance(said, R3NetError):
            raise R3NetError(f"Pair {pair.id}: {said}")
        build.notes.update(captioner.predict.notes)
        yield said


def _findings(said: Caption, swept: list[Caption]) -> dict[str, Any]:
    findings: dict[str, Any] = said.findings() | {"mask": encode_mask(said.mask)}
    findings["outlines"] = [encode_mask(region.outline.pixels) for region in said.regions]
    if said.skipped is not None:
        findings["skipped"] = encode_mask(said.skipped)
    for level, one in zip(SWEEP, swept, strict=False):
        kept = {"changed": one.changed, "regions": [region.as_json() for region in one.regions]}
        findings.setdefault("sweep", []).append({"sensitivity": level, **kept, "mask": encode_mask(one.mask)})
    return findings


def _validation(job: Job, build: Build, bundle: Bundle, dataset: Dataset) -> dict[str, Any]:
    """Decodes validation pairs as the test pairs were, so that a setting can be chosen without those."""
    pairs = dataset.split("val")
    rows = [row for row, pair in enumerate(pairs) if pair.captions and bundle.vocabulary.has_words]
    rows = rows[:: max(1, math.ceil(len(rows) / MOST_VALIDATED))]
    said = _from_features(job, build, bundle, dataset, [pairs[row] for row in rows], [Controls.sensitivity])
    captions = [caption.text for [caption] in tqdm(said, "decode: validation", len(rows), unit="pair", disable=None)]
    reached = read_history(job.source("model"))  # by the region network, at its thresholds
    scores = {
        name.removeprefix("validation/"): value for name, value in reached.items() if name.startswith("validation/")
    }
    return {"rows": rows, "captions": captions, "scores": scores}


def build(job: Job, build: Build) -> None:
    dataset, settings = read_pairs(job.source("ingest")), settings_of(job)
    pairs, is_trained = dataset.split("test"), "model" in job.sources and (job.source("model") / CONFIG).exists()
    bundle = read_bundle(job.source("model")) if is_trained else None
    is_swept = (
        len(pairs) <= MOST_SWEPT or not (bundle and bundle.vocabulary.has_words) or any(p.has_regions for p in pairs)
    )
    levels = [restore(Controls, settings).sensitivity, *SWEEP * is_swept]
    stored = [bool(bundle and "features" in job.sources and _is_stored(settings, bundle, dataset, p)) for p in pairs]
    routes = {False: _from_images(job, build, list(compress(pairs, np.logical_not(stored))), levels)}
    if bundle:
        routes[True] = _from_features(job, build, bundle, dataset, list(compress(pairs, stored)), levels)
    grid, steps = ((bundle.model["columns"], bundle.model["rows"]), bundle.max_words + 1) if bundle else (GRID, 0)
    grid = (
        HEAT_GRID
        if settings["normal"] or ("model" in job.sources and kind_of(job.source("model")) == "normal")
        else grid
    )
    texts, skeletons, attention, betas, findings = [], [], [], [], []
    for is_stored in tqdm(stored, "decode", unit="pair", disable=None):
        said, *swept = next(routes[is_stored])
        texts.append(said.text)
        skeletons.append(said.skeleton)
        attention.append([resized(side, grid) for side in (said.attention_before, said.attention_after)])
        betas.append(np.zeros((steps, 3), np.float16) if said.beta is None else said.beta)
        findings.append(_findings(said, swept))
    if bundle and "calibrate" in job.sources:
        write_validation(build.out, _validation(job, build, bundle, dataset))
    words = bundle.vocabulary.skeleton if bundle and any(skeletons) else []
    probabilities = np.array([[skeleton.get(word, 0) for word in words] for skeleton in skeletons], np.float32)
    write_predictions(
        build.out, Predictions(texts, words, probabilities, np.array(attention), np.array(betas), findings)
    )
