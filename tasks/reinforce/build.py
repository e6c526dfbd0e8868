"""Carries on from the trained model, and writes whichever weights do best on validation: perhaps still those."""

from dataclasses import asdict, replace

import torch
from safetensors.torch import save

from r3net.artifacts.bundle import read_bundle, write_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.history import write_history
from r3net.predictors.trained.networks import load_network
from r3net.registry.variants import variant_of
from r3net.runtime.devices import device_notes
from r3net.runtime.job import Job
from r3net.tasks.reinforce.objective import SelfCritical
from r3net.tasks.reinforce.settings import ReinforceSettings
from r3net.training.captions import CaptionBatches
from r3net.training.data import load_training_data
from r3net.training.distributed import Replica, assist_distributed, run_distributed
from r3net.training.loop import TrainingLoop, Wording
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer


def reinforce(job: Job, build: Build, replica: Replica) -> dict[str, object]:
    own = job.settings(ReinforceSettings)
    schedule = {"steps": own.cider_steps, "learning_rate": own.cider_learning_rate, "decay_at": (), "weight_decay": 0}
    settings = replace(job.settings(TrainSettings), **schedule)  # type: ignore[arg-type]
    vocabulary, sampler, _, source = data = load_training_data(job, settings, replica.device)
    trained = read_bundle(job.source("train"))
    torch.manual_seed(settings.seed)
    network = load_network(trained, replica.device, variant_of(job))

    trainer = Trainer(SelfCritical(network, sampler, vocabulary.words), settings, replica)
    batches = CaptionBatches(sampler, source, network, replica)
    training = TrainingLoop(trainer, batches, data.validate, build, Wording("reinforce", "--cider-learning-rate"))
    if replica.rank == 0 and not training.progress.validations:
        training.validate()
    speed = training.run(job.runtime.checkpoint_seconds)
    if replica.rank == 0:
        write_bundle(build.out, replace(trained, weights=save(training.best)))
        write_history(build.out, asdict(training.progress))
    return device_notes(replica.device, trainer.precision) | {"processes": replica.world_size} | speed


def build(job: Job, build: Build) -> None:
    if not read_bundle(job.source("train")).vocabulary.has_words:
        raise R3NetError("--cider-steps needs captions to learn from, and no training pair has one. Leave it out.")
    build.notes.update(run_distributed(reinforce, job, build))


def assist(job: Job) -> None:
    assist_distributed(reinforce, job)
