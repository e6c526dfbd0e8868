"""Fits what follows from trained networks in closed form: phrases, the probability of change, and familiarity."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median_low

import numpy as np
import torch

from r3net.artifacts.bundle import Bundle, Part
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import Dataset, Pair, read_pairs
from r3net.model.decoding.phrases import Phrases
from r3net.model.settings import END, PAD
from r3net.predictors.trained.calibration import Calibration, OodDetector
from r3net.predictors.trained.networks import torch_graphs
from r3net.predictors.trained.observer import OTHER_WAY, Observer
from r3net.predictors.trained.parts import part_of
from r3net.registry.variants import variant_of
from r3net.runtime.job import Job
from r3net.tasks.calibrate.settings import CalibrateSettings
from r3net.text.cider import LENGTH_SIGMA, LONGEST_GRAM, Cider, Words
from r3net.text.no_change import is_changed
from r3net.text.tokenizer import tokenize
from r3net.training.feature_source import FeatureSource
from r3net.training.inference import observations

MOST_PAIRS, MOST_PAIRS_WITHOUT_CAPTIONS = 1500, 200  # of each split
FEW = 0.15  # times as many
MOST_PHRASES, MOST_NO_CHANGE_CAPTIONS = 8000, 50


def _references(pair: Pair) -> list[Words]:
    return [words for words in map(tokenize, pair.captions) if words]


def _no_change_captions(pairs: list[Pair]) -> tuple[str, ...]:
    """Those mostly said of unchanged pairs. The first agrees best with all of them, by CIDEr."""
    said = {
        kind: Counter(w for pair in pairs if is_changed(pair) is kind for w in _references(pair))
        for kind in (True, False)
    }
    common = [words for words, count in said[False].most_common(MOST_NO_CHANGE_CAPTIONS) if count > said[True][words]]
    cider = Cider(map(_references, pairs))
    merits = {words: sum(said[False][other] * cider([words], [other])[0] for other in common) for words in common}
    return tuple(" ".join(words) for words in sorted(common, key=lambda words: -merits[words]))


def _fit_phrases(bundle: Bundle, splits: Sequence[tuple[list[Pair], np.ndarray]]) -> Part:
    """Each split is captioned pairs, and their summaries."""
    tokens = {word: token for token, word in enumerate(bundle.vocabulary.words) if token > END}
    cider = Cider(map(_references, splits[0][0]))
    counts = {phrase: n for phrase, n in cider.pairs_with.items() if all(word in tokens for word in phrase)}
    ranked = sorted(counts, key=lambda phrase: (-counts[phrase], phrase))[:MOST_PHRASES]
    places = {phrase: place for place, phrase in enumerate(ranked)}
    lengths = np.arange(bundle.max_words + 2)

    def wanted(pair: Pair) -> np.ndarray:
        row, references = np.zeros(len(places) + len(lengths), np.float32), _references(pair)
        for words in references:
            vector = cider.vector(words)
            for phrase, weight in vector.weights.items():
                if weight and phrase in places:
                    row[places[phrase]] += 10 / LONGEST_GRAM * weight / vector.norms[len(phrase) - 1]
            row[len(places) :] += np.exp(-((lengths - len(words)) ** 2) / (2 * LENGTH_SIGMA**2))
        return row / len(references)

    padded = [[*map(tokens.__getitem__, phrase), *[PAD] * (LONGEST_GRAM - len(phrase))] for phrase in ranked]
    rarity = [math.log(cider.pairs / count) for count in [*map(counts.__getitem__, ranked), 1]]
    width = len(places) + len(lengths)
    train, val = ((x, np.array(list(map(wanted, pairs)), np.float32).reshape(-1, width)) for pairs, x in splits)
    phrases = Phrases.fit(
        np.array(padded, np.int32), np.array(rarity, np.float32), bundle.model["channels"], train, val
    )
    return part_of(phrases)


class _Split:
    """What the networks see in a sample of a split."""

    def __init__(self, observer: Observer, source: FeatureSource, dataset: Dataset, folder: Path, name: str) -> None:
        pairs = dataset.split(name)
        pairs = [pair for pair in pairs if is_changed(pair) is not None] or pairs
        rows = sorted(np.random.default_rng(0).permutation(len(pairs)), key=lambda row: not pairs[row].captions)
        self.pairs = [
            pairs[row] for row in sorted(rows[: MOST_PAIRS if observer.writes else MOST_PAIRS_WITHOUT_CAPTIONS])
        ]
        self.changed = np.array([bool(is_changed(pair)) for pair in self.pairs])
        seen = observations(observer, source, dataset, folder, self.pairs)
        parts = ((observer.evidence(one), one.summaries, one.embeddings, one.directions) for one in seen)
        self.evidence, self.summaries, self.embeddings, self.directions = map(np.concatenate, zip(*parts, strict=True))

    def caption_direction(self) -> str | None:
        """The way that captioned pairs change, if too few go the other way to teach the words for it."""
        shares = [one for one, pair in zip(self.directions, self.pairs, strict=True) if one and _references(pair)]
        counts = {way: sum(one[way] > 0.5 for one in shares) for way in OTHER_WAY}
        return next((way for way, other in OTHER_WAY.items() if counts[other] < FEW * counts[way]), None)

    def captioned(self, changed_only: bool) -> tuple[list[Pair], np.ndarray]:
        rows = [
            row for row, pair in enumerate(self.pairs) if _references(pair) and (self.changed[row] or not changed_only)
        ]
        return [self.pairs[row] for row in rows], self.summaries[rows]


def _metres_per_pixel(dataset: Dataset, side: int) -> float | None:
    """Of the usual training image, once its longer side is `side`. None unless most have a georeference."""
    pairs = dataset.split("train")
    widths = [pair.resolution * max(dataset.size(pair)) for pair in pairs if pair.resolution]
    return median_low(widths) / side if 2 * len(widths) > len(pairs) else None


def calibrated(bundle: Bundle, job: Job, device: torch.device) -> Bundle:
    dataset, source = read_pairs(job.source("ingest")), FeatureSource(FeatureStore(job.source("features")), device)
    parts = {name: part for name, part in bundle.parts.items() if name == "regions"}
    bundle = replace(bundle, parts=parts, no_change=_no_change_captions(dataset.split("train")))
    observer = Observer(bundle, torch_graphs(bundle, device, variant_of(job)), summarises=True)
    train, val = (_Split(observer, source, dataset, job.source("data"), name) for name in ("train", "val"))

    parts["familiarity"] = part_of(OodDetector.fit(train.embeddings, val.embeddings))
    # Training pairs make the networks look surer than they are, so they serve only if validation lacks a kind.
    for splits in ([val], [val, train]):
        evidence, changed = (
            np.concatenate([one.evidence for one in splits]),
            np.concatenate([one.changed for one in splits]),
        )
        if changed.any() and not changed.all() and train.changed.any() and not train.changed.all():
            parts["calibration"] = part_of(Calibration.fit(evidence, changed))
            break
    changed_only = bool(train.captioned(changed_only=True)[0])
    if observer.writes and train.captioned(changed_only)[0]:
        parts["phrases"] = _fit_phrases(bundle, [train.captioned(changed_only), val.captioned(changed_only)])
    side = median_low(max(dataset.size(pair)) for pair in dataset.split("train"))
    metres = job.settings(CalibrateSettings).metres_per_pixel or _metres_per_pixel(dataset, side)
    return replace(bundle, parts=parts, side=side, metres_per_pixel=metres, caption_direction=train.caption_direction())
