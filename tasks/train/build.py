"""Sets training up, and writes the best model."""

from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save

from r3net.artifacts.bundle import FILES, Bundle, read_bundle, write_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.digests import digest_file, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.history import write_history
from r3net.devices import device_notes
from r3net.job import Job
from r3net.model.settings import DataShape, ModelSettings
from r3net.model.variants import build_network
from r3net.tasks.train.transfer import carry_over
from r3net.training.data import load_training_data
from r3net.training.distributed import Replica, assist_distributed, run_distributed
from r3net.training.loop import TrainingLoop
from r3net.training.objective import Objective
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer

CALIBRATION_CELLS = 256 * 196  # 256 pairs, or fewer of larger grids, whose matrices are large


def _first_model(folder: Path, digest: str) -> Bundle:
    bundle = read_bundle(folder)
    if digest_value([digest_file(folder / name) for name in FILES]) != digest:
        raise R3NetError(f"{folder} changed during this run. Repeat the command.")
    return bundle


def train(job: Job, build: Build, replica: Replica) -> dict[str, object]:
    settings, model_settings = job.settings(TrainSettings), job.settings(ModelSettings)
    vocabulary, sampler, validation, source = load_training_data(job, settings, replica.device)
    torch.manual_seed(settings.seed)
    channels, rows, columns = source.store.shape
    shape = DataShape(channels, rows, columns, len(vocabulary.words), len(vocabulary.skeleton))
    network = build_network(model_settings, shape).to(replica.device)
    if "first model" in job.sources:
        carry_over(network, vocabulary, _first_model(job.source("first model"), job.recipe.inputs["first model"]))
    else:
        network.calibrate(lambda: source.load(sampler.sample(CALIBRATION_CELLS // max(rows * columns, 196))))

    trainer = Trainer(Objective(network), source, settings, replica, job.runtime.cuda_graphs)
    training = TrainingLoop(trainer, sampler, validation, build, "train", "--learning-rate")
    training.run(job.runtime.checkpoint_seconds)
    if replica.rank == 0:
        model = asdict(model_settings) | asdict(shape)
        bundle = Bundle(model, job.recipe.inputs["backbone"], settings.max_words, vocabulary, save(training.best))
        write_bundle(build.out, bundle)
        write_history(build.out, asdict(training.progress))
    return device_notes(replica.device, trainer.precision) | {"processes": replica.world_size}


def build(job: Job, build: Build) -> None:
    build.notes.update(run_distributed(train, job, build))


def assist(job: Job) -> None:
    assist_distributed(train, job)
