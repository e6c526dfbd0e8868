"""Sets the region network up, and trains it on a dataset's masks and boxes."""

import math
import sys
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load

from r3net.artifacts.bundle import Bundle, Part, write_part
from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.history import write_history
from r3net.artifacts.pairs import Dataset, Pair, read_pairs
from r3net.model.additions.region_net import RegionNet
from r3net.model.additions.region_shape import COARSE, RegionShape
from r3net.model.additions.scaling import take_statistics
from r3net.predictors.trained.networks import as_part
from r3net.regions.labels import VALIDATION_PAIRS, labels_of, load_labelled, load_spectra
from r3net.runtime.devices import claim_device, device_notes
from r3net.runtime.job import Job
from r3net.runtime.prefetch import prefetched
from r3net.tasks.train.captions import first_model
from r3net.tasks.train.crop_store import READERS, CropStore
from r3net.tasks.train.crops import CropSampler
from r3net.tasks.train.region_batches import RegionObjective, region_batches
from r3net.tasks.train.settings import RegionSettings
from r3net.text.no_change import labelled_pairs
from r3net.training.data import set_determinism
from r3net.training.distributed import Replica
from r3net.training.feature_source import room
from r3net.training.loop import TrainingLoop, Wording
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer

SMALL_SHARE, SMALL_SIDE = 0.05, 12  # all but this share of the regions keep a shorter side of so many pixels
LEAST_SIDE, LARGEST_SIDE = 256, 1024
MASK_STEPS, BOX_STEPS, MOST_STEPS = 110, 150, 4000  # the first two are times the root of the number of pairs
WEIGHT_DECAY = 0.05
SAMPLED_PAIRS, SAMPLED_PIXELS = 64, 4096  # for the statistics of features and bands
BAND_TAIL, BAND_MARGIN = 0.005, 0.2  # a band's range leaves out this share at each end, and then grows by this share
WORDING = Wording("regions", "--region-learning-rate", "crops")


def _survey(dataset: Dataset, pairs: list[Pair], data: Path) -> tuple[int, float]:
    """The side that the small regions need, and the share of its image that a small one's box takes."""
    sides, areas = [], []
    for pair, labelled in zip(
        pairs, prefetched(partial(load_labelled, dataset, data), pairs, READERS, READERS), strict=True
    ):
        size = dataset.size(pair)
        for left, top, right, bottom, _ in labelled.boxes:
            sides.append(min(right - left, bottom - top) / max(size))
            areas.append((right - left) * (bottom - top) / math.prod(size))
    whole = np.median([max(dataset.size(pair)) for pair in pairs])
    side = min(np.clip(SMALL_SIDE / np.quantile(sides, SMALL_SHARE), LEAST_SIDE, LARGEST_SIDE), whole)
    return max(2, math.ceil(side / COARSE)) * COARSE, float(np.quantile(areas, SMALL_SHARE))


def _band_ranges(pairs: list[Pair], data: Path) -> dict[str, tuple[float, ...]]:
    """Fixed at training, so that a value means the same in every tile and scene."""
    if not any(pair.spectra for pair in pairs):
        return {}
    samples = []
    for pair in pairs[:: max(1, len(pairs) // SAMPLED_PAIRS)]:
        if (spectra := load_spectra(data, pair)) is not None:
            values = spectra.swapaxes(0, 1).reshape(spectra.shape[1], -1)
            values = values[:, np.isfinite(values).all(0)]
            samples.append(values[:, :: max(1, values.shape[1] // SAMPLED_PIXELS)].copy())
    if len({len(values) for values in samples}) != 1 or not all(pair.spectra for pair in pairs):
        raise R3NetError("With --bands all, every pair must be two rasters with the same bands. Or name three bands.")
    low, high = np.quantile(np.hstack(samples).astype(float), [BAND_TAIL, 1 - BAND_TAIL], 1)
    margin = np.where(high > low, BAND_MARGIN * (high - low), 1 + np.abs(low))
    return {"band_lows": tuple((low - margin).tolist()), "band_highs": tuple((high + margin).tolist())}


def _shape(settings: RegionSettings, channels: int, side: int, pairs: list[Pair], data: Path) -> RegionShape:
    has_masks, has_boxes, labels = any(p.mask for p in pairs), any(p.boxes for p in pairs), labels_of(pairs)
    # A box can't show whether its label names a thing, or what happened: a board's "open" is no "open" backwards.
    swaps = settings.swap == "always" or (settings.swap == "auto" and (has_masks or len(labels) < 2))
    shape = RegionShape(channels, settings.region_size or side, has_masks, has_boxes, labels, knows_direction=swaps)
    return replace(shape, **_band_ranges(pairs, data))  # type: ignore[arg-type]


def _carry_over(network: RegionNet, part: Part) -> None:
    """What has the same meaning in both networks: not the heads of other labels, nor the inputs of other bands."""
    old, same_labels = load(part.tensors), tuple(part.config["labels"]) == network.shape.labels
    for name, tensor in network.state_dict().items():
        if name.startswith("out."):
            heads = min(len(tensor), len(old[name])) if same_labels else sum(network.heads[:4])
            tensor[:heads] = old[name][:heads]
        elif tensor.shape == old[name].shape:
            tensor.copy_(old[name])


def _start(store: CropStore, first: Bundle | None) -> RegionNet:
    network, pairs = RegionNet(store.shape), store.features.unflatten(0, (len(store.sizes), -1))
    take_statistics(pairs[:: max(1, len(pairs) // SAMPLED_PAIRS)], network.mean, network.deviation)
    if first and (part := first.parts.get("regions")):
        _carry_over(network, part)
    return network


def _schedule(job: Job, shape: RegionShape, pairs: int) -> TrainSettings:
    own, common = job.settings(RegionSettings), job.settings(TrainSettings)
    steps = own.region_steps or min(MOST_STEPS, round((BOX_STEPS if shape.has_boxes else MASK_STEPS) * pairs**0.5))
    return TrainSettings(
        common.precision,
        steps=steps,
        learning_rate=own.region_learning_rate,
        rate_schedule="cosine",
        weight_decay=WEIGHT_DECAY,
        seed=common.seed,
        deterministic=common.deterministic,
    )


def train_regions(job: Job, build: Build) -> None:
    device, first = claim_device(job.runtime.device), first_model(job)
    set_determinism(job.settings(TrainSettings))
    settings, dataset, data = job.settings(RegionSettings), read_pairs(job.source("ingest")), job.source("data")
    pairs, features = labelled_pairs(dataset, "train"), FeatureStore(job.source("features"))
    side, least_area = _survey(dataset, pairs, data)
    shape = _shape(settings, features.shape[0], side, pairs, data)
    schedule = _schedule(job, shape, len(pairs))
    print(
        f"train: regions from {len(pairs):,} pairs{', both ways round' * shape.knows_direction}, "
        f"seen at {shape.side} pixels, for {schedule.steps:,} steps",
        file=sys.stderr,
    )

    def stored(pairs: list[Pair], name: str) -> CropStore:
        return CropStore(shape, dataset, pairs, data, features, build.scratch / name, settings.swap == "always")

    store, val = stored(pairs, "train"), labelled_pairs(dataset, "val")[:VALIDATION_PAIRS]
    torch.manual_seed(schedule.seed)
    network, held_out = _start(store, first).to(device), None
    if shape.has_boxes and not first and any(pair.is_marked for pair in val):
        held_out = RegionObjective(network, CropSampler(stored(val, "val")))
        network.feature_share.fill_(0.5)
    if device.type == "cuda":
        store.move_if_it_fits(device, room(device, job.runtime.feature_cache_gb))
    objective = RegionObjective(network, CropSampler(store, settings.region_batch_size))
    trainer = Trainer(objective, schedule, Replica(device), job.runtime.cuda_graphs)
    training = TrainingLoop(trainer, partial(region_batches, objective, held_out, schedule.seed), None, build, WORDING)
    speed = training.run(job.runtime.checkpoint_seconds)
    history: dict[str, Any] = {
        "side": shape.side,
        "uses_features": bool(network.feature_share),
        "both_ways": shape.knows_direction,
    }
    history |= {"step": schedule.steps, "losses": training.progress.losses}
    write_part(build.out, "regions", as_part(network.state_dict(), **asdict(shape), small_area=least_area))
    write_history(build.out, {"regions": history})
    build.notes.update(device_notes(device, trainer.precision), processes=1, speed=speed)
