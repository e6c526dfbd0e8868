"""Carries on from the trained model, and writes whichever weights do best on validation: perhaps still those."""

from dataclasses import asdict, replace

import torch
from safetensors.torch import save

from artifacts.bundle import read_bundle, write_bundle
from artifacts.history import write_history
from artifacts.jobs import Build, Job
from model.settings import DROPOUTS
from tasks.reinforce.objective import SelfCritical
from tasks.reinforce.settings import ReinforceSettings
from tasks.shared.devices import device_notes
from tasks.shared.inference import load_network
from tasks.train.learner import Learner
from tasks.train.lessons import prepare
from tasks.train.loop import Training
from tasks.train.settings import TrainSettings
from tasks.train.team import Member, assist_team, run_in_team


def reinforce(job: Job, build: Build, member: Member) -> dict[str, object]:
    own = job.settings(ReinforceSettings)
    schedule = {"steps": own.cider_steps, "learning_rate": own.cider_learning_rate, "decay_at": (), "weight_decay": 0}
    settings = replace(job.settings(TrainSettings), **schedule)  # type: ignore[arg-type]
    vocabulary, batches, validation, source = prepare(job, settings, member.device)
    trained = read_bundle(job.source("train"))
    # Dropout would make the policy that is scored differ from the one that was sampled.
    steady = replace(trained, model=trained.model | dict.fromkeys(DROPOUTS, 0.0))
    torch.manual_seed(settings.seed)
    network = load_network(steady, member.device).train()

    learner = Learner(SelfCritical(network, batches, vocabulary.words), source, settings, member)
    training = Training(learner, batches, validation, build, "reinforce")
    if member.rank == 0 and not training.progress.validations:
        training.validate()
    training.run(job.runtime.checkpoint_seconds)
    if member.rank == 0:
        write_bundle(build.out, replace(trained, weights=save(training.best)))
        write_history(build.out, asdict(training.progress))
    return device_notes(member.device, learner.precision) | {"processes": member.size}


def build(job: Job, build: Build) -> None:
    build.notes.update(run_in_team(reinforce, job, build))


def assist(job: Job) -> None:
    assist_team(reinforce, job)
