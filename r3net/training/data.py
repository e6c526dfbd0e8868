"""What a model learns from, and is checked against."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image

from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import Dataset, Pair, read_pairs
from r3net.artifacts.vocabulary import Vocab, read_labels, read_vocabulary
from r3net.model.interface import CaptionModel
from r3net.regions.labels import load_labelled
from r3net.runtime.job import Job
from r3net.text.no_change import is_changed
from r3net.training.feature_source import FeatureSource
from r3net.training.sampler import Sampler
from r3net.training.settings import TrainSettings
from r3net.training.validation import Validation


def _marked_cells(dataset: Dataset, folder: Path, pair: Pair, grid: tuple[int, int]) -> np.ndarray:
    """Gives 1 where at least half of a cell changed, and -1 where that is not known."""
    if not pair.has_regions:
        return np.full(grid[::-1], 0 if is_changed(pair) is False else -1)
    truth = load_labelled(dataset, folder, pair)
    marked, known = (
        np.asarray(Image.fromarray(mask.astype(np.float32)).resize(grid, Image.Resampling.BOX))
        for mask in (truth.mask, np.ones_like(truth.mask) if truth.known is None else truth.known)
    )
    return np.where(known > 0.5, (2 * marked).clip(max=1), -1)


class TrainingData(NamedTuple):
    dataset: Dataset
    vocabulary: Vocab
    sampler: Sampler
    validation: Validation
    source: FeatureSource

    def validate(self, network: CaptionModel) -> tuple[float, list[str]]:
        return self.validation(network, self.source)

    def add_marks(self, job: Job, network: CaptionModel) -> None:
        """Lets a network that asks for it learn from masks and boxes which cells changed."""
        pairs, grid = self.sampler.pairs, (network.shape.columns, network.shape.rows)
        if network.reads_marks and job.recipe.settings["region_steps"] != 0 and any(pair.is_marked for pair in pairs):
            marks = (_marked_cells(self.dataset, job.source("data"), pair, grid) for pair in pairs)
            self.sampler.marks = torch.from_numpy(np.stack([one.astype(np.float16).ravel() for one in marks]))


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
    return TrainingData(dataset, vocabulary, sampler, validation, source)
