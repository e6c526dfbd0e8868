"""Carries on from the trained model, and writes whichever weights do best on validation: perhaps still those."""

import math
from dataclasses import asdict, replace

import torch
from safetensors.torch import save

from r3net.artifacts.bundle import read_bundle, write_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.history import write_history
from r3net.predictors.trained.networks import load_network, torch_graphs
from r3net.registry.variants import variant_of
from r3net.runtime.devices import device_notes
from r3net.runtime.job import Job
from r3net.tasks.reinforce.objective import SelfCritical
from r3net.tasks.reinforce.settings import ReinforceSettings
from r3net.tasks.reinforce.teacher import consensus_captions
from r3net.training.captions import CaptionBatches, CaptionObjective
from r3net.training.data import load_training_data
from r3net.training.distributed import Replica, assist_distributed, run_distributed
from r3net.training.loop import TrainingLoop, Wording
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer


def _schedule(job: Job) -> TrainSettings:
    own, usual = job.settings(ReinforceSettings), job.settings(TrainSettings)
    if own.cider_steps:
        rate = own.cider_learning_rate
        return replace(
            usual, steps=own.cider_steps, learning_rate=rate, rate_schedule="steps", decay_at=(), weight_decay=0
        )
    steps = math.ceil(own.consensus_teaching * usual.steps)
    return replace(usual, steps=steps, learning_rate=usual.learning_rate / 2, rate_schedule="cosine")


def reinforce(job: Job, build: Build, replica: Replica) -> dict[str, object]:
    settings, trained, variant = _schedule(job), read_bundle(job.source("train")), variant_of(job)
    _, vocabulary, sampler, _, source = data = load_training_data(job, settings, replica.device)
    torch.manual_seed(settings.seed)
    data.add_marks(job, network := load_network(trained, replica.device, variant))

    if job.settings(ReinforceSettings).cider_steps:
        trainer, flag = (
            Trainer(SelfCritical(network, sampler, vocabulary.words), settings, replica),
            "--cider-learning-rate",
        )
    else:
        graphs = torch_graphs(replace(trained, parts={}), replica.device, variant)
        sampler.taught = consensus_captions(trained, graphs, data, job.source("data"))
        replays = job.runtime.cuda_graphs and network.capturable
        trainer, flag = Trainer(CaptionObjective(network.train()), settings, replica, replays), "--learning-rate"
    batches = CaptionBatches(sampler, source, network, replica, padded=trainer.replays)
    training = TrainingLoop(trainer, batches, data.validate, build, Wording("reinforce", flag))
    if replica.rank == 0 and not training.progress.validations:
        training.validate()
    speed = training.run(job.runtime.checkpoint_seconds)
    if replica.rank == 0:
        write_bundle(build.out, replace(trained, weights=save(training.best)))
        write_history(build.out, asdict(training.progress))
    return device_notes(replica.device, trainer.precision) | {"processes": replica.world_size} | speed


def build(job: Job, build: Build) -> None:
    build.notes.update(run_distributed(reinforce, job, build))


def assist(job: Job) -> None:
    assist_distributed(reinforce, job)
