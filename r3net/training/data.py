"""What a model learns from, and is checked against."""

import os
from typing import NamedTuple

import torch

from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.vocabulary import Vocab, read_labels, read_vocabulary
from r3net.model.interface import CaptionModel
from r3net.runtime.job import Job
from r3net.training.feature_source import FeatureSource
from r3net.training.sampler import Sampler
from r3net.training.settings import TrainSettings
from r3net.training.validation import Validation


class TrainingData(NamedTuple):
    vocabulary: Vocab
    sampler: Sampler
    validation: Validation
    source: FeatureSource

    def validate(self, network: CaptionModel) -> tuple[float, list[str]]:
        return self.validation(network, self.source)


def set_determinism(settings: TrainSettings) -> None:
    if settings.deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # cuBLAS is deterministic only with a fixed workspace
    torch.use_deterministic_algorithms(settings.deterministic)


def load_training_data(job: Job, settings: TrainSettings, device: torch.device) -> TrainingData:
    set_determinism(settings)
    dataset, vocabulary = read_pairs(job.source("ingest")), read_vocabulary(job.source("vocabulary"))
    sampler = Sampler(dataset, vocabulary, read_labels(job.source("vocabulary")), settings)
    validation = Validation(dataset, vocabulary.words, settings.max_words)
    source = FeatureSource(FeatureStore(job.source("features")), device)
    images = (image for pair in sampler.images + validation.images for image in pair)
    source.keep_if_they_fit(images, job.runtime.feature_cache_gb)
    return TrainingData(vocabulary, sampler, validation, source)
