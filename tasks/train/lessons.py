"""What a model learns from, and is checked against."""

import os
from typing import NamedTuple

import torch

from artifacts.features import FeatureStore
from artifacts.jobs import Job
from artifacts.pairs import read_pairs
from artifacts.vocabulary import Vocabulary, read_labels, read_vocabulary
from tasks.shared.feature_source import FeatureSource
from tasks.train.batches import Batches
from tasks.train.settings import TrainSettings
from tasks.train.validation import Validation


class Lessons(NamedTuple):
    vocabulary: Vocabulary
    batches: Batches
    validation: Validation
    source: FeatureSource


def prepare(job: Job, settings: TrainSettings, device: torch.device) -> Lessons:
    if settings.deterministic:
        os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # cuBLAS is deterministic only with a fixed workspace
    torch.use_deterministic_algorithms(settings.deterministic)

    dataset, vocabulary = read_pairs(job.source("ingest")), read_vocabulary(job.source("vocabulary"))
    batches = Batches(dataset, vocabulary, read_labels(job.source("vocabulary")), settings)
    validation = Validation(dataset, vocabulary.words, settings.max_words)
    source = FeatureSource(FeatureStore(job.source("features")), device)
    images = (image for pair in batches.images + validation.images for image in pair)
    source.keep_if_they_fit(images, job.runtime.feature_cache_gb)
    return Lessons(vocabulary, batches, validation, source)
