"""Trains the caption network, and writes its best weights."""

import sys
from dataclasses import asdict, replace
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor

from r3net.artifacts.bundle import FILES, Bundle, read_bundle, write_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.digests import digest_file, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.history import write_history
from r3net.artifacts.vocabulary import Vocab, read_vocabulary
from r3net.model.settings import DataShape
from r3net.registry.variants import options_in, variant_of
from r3net.runtime.devices import device_notes
from r3net.runtime.job import Job
from r3net.tasks.train.transfer import carry_over
from r3net.training.captions import CaptionBatches, CaptionObjective
from r3net.training.data import load_training_data
from r3net.training.distributed import Replica
from r3net.training.loop import TrainingLoop, Wording
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer

CALIBRATION_CELLS = 256 * 196  # 256 pairs, or fewer of larger grids, whose matrices are large


def first_model(job: Job) -> Bundle | None:
    if "first model" not in job.sources:
        return None
    bundle = read_bundle(folder := job.source("first model"))
    if digest_value([digest_file(folder / name) for name in FILES]) != job.recipe.inputs["first model"]:
        raise R3NetError(f"{folder} changed during this run. Repeat the command.")
    return bundle


def new_bundle(job: Job, weights: dict[str, Tensor]) -> Bundle:
    """The options are stored with their defaults filled in, so that a later edit of those changes no stored model."""
    vocabulary, variant = read_vocabulary(job.source("vocabulary")), variant_of(job)
    model: dict[str, Any] = {"variant": variant.name, "code": variant.own_code()}
    model |= asdict(_shape(job, FeatureStore(job.source("features")), vocabulary))
    model |= {"options": asdict(variant.settings(options_in(job.recipe.settings)))}
    max_words = job.settings(TrainSettings).max_words
    return Bundle(model, job.recipe.inputs["backbone"], max_words, vocabulary, save(weights))


def _shape(job: Job, store: FeatureStore, vocabulary: Vocab) -> DataShape:
    channels, rows, columns = store.shape
    steps = job.settings(TrainSettings).max_words + 1
    return DataShape(channels, rows, columns, len(vocabulary.words), len(vocabulary.skeleton), steps)


def train_captions(job: Job, build: Build, replica: Replica) -> dict[str, object]:
    settings, variant = job.settings(TrainSettings), variant_of(job)
    variant.network_class()  # before the seed is set, since a module may draw random numbers as it is imported
    _, vocabulary, sampler, _, source = data = load_training_data(job, settings, replica.device)
    torch.manual_seed(settings.seed)
    shape = _shape(job, source.store, vocabulary)
    network = variant.build(options_in(job.recipe.settings), shape).to(replica.device)
    if (first := first_model(job)) and first.vocabulary.has_words:
        carry_over(network, vocabulary, first)
    else:
        count = CALIBRATION_CELLS // max(shape.rows * shape.columns, 196)
        with torch.no_grad():
            network.fit_statistics(lambda: source.load(sampler.sample(count)))
    data.add_marks(job, network)
    graphs = job.runtime.cuda_graphs and network.capturable
    if job.runtime.cuda_graphs and not graphs and replica.device.type == "cuda":
        print(f"train: {variant.name} is not capturable, so it trains without a CUDA graph", file=sys.stderr)
    trainer = Trainer(CaptionObjective(network), settings, replica, graphs)
    batches = CaptionBatches(sampler, source, network, replica, padded=trainer.replays)
    draft = new_bundle(job, {})  # now, since the variant's code may be edited while it trains
    training = TrainingLoop(trainer, batches, data.validate, build, Wording("train", "--learning-rate"))
    speed = training.run(job.runtime.checkpoint_seconds)
    if replica.rank == 0:
        write_bundle(build.out, replace(draft, weights=save(training.best)))
        write_history(build.out, asdict(training.progress))
    return device_notes(replica.device, trainer.precision) | {"processes": replica.world_size} | speed
