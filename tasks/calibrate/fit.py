"""Fits what follows from trained networks in closed form: phrases, the probability of change, and familiarity."""

from collections.abc import Iterable
from dataclasses import replace
from statistics import median_low

import numpy as np
import torch

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import Dataset, Pair, read_pairs
from r3net.predictors.trained.calibration import Calibration, OodDetector
from r3net.predictors.trained.networks import torch_graphs
from r3net.predictors.trained.observer import OTHER_WAY, Observation, Observer
from r3net.predictors.trained.parts import part_of
from r3net.registry.variants import variant_of
from r3net.runtime.job import Job
from r3net.runtime.prefetch import batched
from r3net.tasks.calibrate.settings import CalibrateSettings
from r3net.text.no_change import is_changed
from r3net.training.feature_source import FeatureSource
from r3net.training.inference import observations
from r3net.training.phrases import MOST_PAIRS, fit_phrases, no_change_captions, references_of

MOST_PAIRS_WITHOUT_CAPTIONS = 200  # of each split
BATCH = 16
FEW = 0.15  # times as many


def _sample(dataset: Dataset, name: str, count: int) -> list[Pair]:
    pairs = dataset.split(name)
    pairs = [pair for pair in pairs if is_changed(pair) is not None] or pairs
    rows = sorted(np.random.default_rng(0).permutation(len(pairs)), key=lambda row: not pairs[row].captions)
    return [pairs[row] for row in sorted(rows[:count])]


class _Split:
    """What the networks see in some pairs."""

    def __init__(self, pairs: list[Pair], seen: Iterable[Observation], observer: Observer) -> None:
        self.pairs, self.changed = pairs, np.array([bool(is_changed(pair)) for pair in pairs])
        parts = ((observer.evidence(one), one.summaries, one.embeddings, one.directions) for one in seen)
        self.evidence, self.summaries, self.embeddings, self.directions = map(np.concatenate, zip(*parts, strict=True))

    def caption_direction(self) -> str | None:
        """The way that captioned pairs change, if too few go the other way to teach the words for it."""
        shares = [one for one, pair in zip(self.directions, self.pairs, strict=True) if one and references_of(pair)]
        counts = {way: sum(one[way] > 0.5 for one in shares) for way in OTHER_WAY}
        return next((way for way, other in OTHER_WAY.items() if counts[other] < FEW * counts[way]), None)

    def captioned(self, changed_only: bool) -> tuple[list[Pair], np.ndarray]:
        rows = [
            row
            for row, pair in enumerate(self.pairs)
            if references_of(pair) and (self.changed[row] or not changed_only)
        ]
        return [self.pairs[row] for row in rows], self.summaries[rows]


def _metres_per_pixel(dataset: Dataset, side: int) -> float | None:
    """Gives the ground size of the usual training image, once its longer side is `side`.

    None unless most have a georeference.
    """
    pairs = dataset.split("train")
    widths = [pair.resolution * max(dataset.size(pair)) for pair in pairs if pair.resolution]
    return median_low(widths) / side if 2 * len(widths) > len(pairs) else None


def calibrated(bundle: Bundle, job: Job, device: torch.device) -> Bundle:
    dataset, source = read_pairs(job.source("ingest")), FeatureSource(FeatureStore(job.source("features")), device)
    parts = {name: part for name, part in bundle.parts.items() if name == "regions"}
    bundle = replace(bundle, parts=parts, no_change=no_change_captions(dataset.split("train")))
    observer = Observer(bundle, torch_graphs(bundle, device, variant_of(job)), summarises=True)
    count = MOST_PAIRS if observer.writes else MOST_PAIRS_WITHOUT_CAPTIONS
    known, held_out = _sample(dataset, "train", count), _sample(dataset, "val", count)

    def observed(pairs: list[Pair]) -> _Split:
        return _Split(pairs, observations(observer, source, dataset, job.source("data"), pairs), observer)

    # Training pairs make the networks look surer than they are, so they calibrate only if validation lacks a kind.
    # Otherwise the unchanged ones teach nothing here, and are spared the networks.
    has_both, val = len({bool(is_changed(pair)) for pair in held_out}) == 2, observed(held_out)
    changed_pairs = [pair for pair in known if is_changed(pair)]
    train = observed(changed_pairs if has_both and any(pair.captions for pair in changed_pairs) else known)
    if 0 < len(changed_pairs) < len(known):
        splits = [val] if has_both else [val, train]
        evidence, changed = np.vstack([one.evidence for one in splits]), np.hstack([one.changed for one in splits])
        parts["calibration"] = part_of(Calibration.fit(evidence, changed))
    images = source.ahead(source.load, batched(dataset.image_digests(known), BATCH))
    embeddings = torch.cat([torch.stack(one.sides(one.cells.float().mean(1)), 1) for one in images])
    parts["familiarity"] = part_of(OodDetector.fit(embeddings.cpu().numpy(), val.embeddings))
    changed_only = bool(train.captioned(changed_only=True)[0])
    if observer.writes and train.captioned(changed_only)[0]:
        parts["phrases"] = part_of(fit_phrases(bundle, [train.captioned(changed_only), val.captioned(changed_only)]))
    side = median_low(max(dataset.size(pair)) for pair in dataset.split("train"))
    metres = job.settings(CalibrateSettings).metres_per_pixel or _metres_per_pixel(dataset, side)
    return replace(bundle, parts=parts, side=side, metres_per_pixel=metres, caption_direction=train.caption_direction())
