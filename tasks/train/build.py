"""Sets training up, and writes the best model."""

from dataclasses import asdict
from pathlib import Path

import torch
from safetensors.torch import save

from artifacts.bundle import FILES, Bundle, read_bundle, write_bundle
from artifacts.digests import digest_file, digest_value
from artifacts.errors import R3NetError
from artifacts.history import write_blind_caption, write_history
from artifacts.jobs import Build, Job
from model.network import R3Net
from model.settings import DataShape, ModelSettings
from tasks.shared.devices import device_notes
from tasks.train.learner import Learner
from tasks.train.lessons import prepare
from tasks.train.loop import Training
from tasks.train.objective import Objective
from tasks.train.settings import TrainSettings
from tasks.train.team import Member, assist_team, run_in_team
from tasks.train.transfer import carry_over

CALIBRATION_CELLS = 256 * 196  # 256 pairs, or fewer of larger grids, whose matrices are large


def _first_model(folder: Path, digest: str) -> Bundle:
    bundle = read_bundle(folder)
    if digest_value([digest_file(folder / name) for name in FILES]) != digest:
        raise R3NetError(f"{folder} changed during this run. Repeat the command.")
    return bundle


def train(job: Job, build: Build, member: Member) -> dict[str, object]:
    settings, model_settings = job.settings(TrainSettings), job.settings(ModelSettings)
    vocabulary, batches, validation, source = prepare(job, settings, member.device)
    torch.manual_seed(settings.seed)
    channels, rows, columns = source.store.shape
    shape = DataShape(channels, rows, columns, len(vocabulary.words), len(vocabulary.skeleton))
    network = R3Net(model_settings, shape).to(member.device)
    if "first model" in job.sources:
        carry_over(network, vocabulary, _first_model(job.source("first model"), job.recipe.inputs["first model"]))
    elif network.compare:
        network.compare.calibrate(*source.load(batches.sample(CALIBRATION_CELLS // max(rows * columns, 196))))

    learner = Learner(Objective(network), source, settings, member, job.runtime.cuda_graphs)
    training = Training(learner, batches, validation, build, "train")
    training.run(job.runtime.checkpoint_seconds)
    if member.rank == 0:
        model = asdict(model_settings) | asdict(shape)
        bundle = Bundle(model, job.recipe.inputs["backbone"], settings.max_words, vocabulary, save(training.best))
        write_bundle(build.out, bundle)
        write_history(build.out, asdict(training.progress))
        write_blind_caption(build.out, validation.blind_caption(batches.captions))
    return device_notes(member.device, learner.precision) | {"processes": member.size}


def build(job: Job, build: Build) -> None:
    build.notes.update(run_in_team(train, job, build))


def assist(job: Job) -> None:
    assist_team(train, job)
