"""Decodes the test split, in float32."""

import torch
from tqdm import tqdm

from artifacts.bundle import read_bundle
from artifacts.features import FeatureStore
from artifacts.jobs import Build, Job
from artifacts.pairs import read_pairs
from artifacts.predictions import write_predictions
from tasks.decode.describe import describe, joined
from tasks.decode.settings import DecodeSettings
from tasks.shared.devices import claim_device, device_notes
from tasks.shared.feature_source import FeatureSource
from tasks.shared.inference import changes, load_network


@torch.no_grad()
def build(job: Job, build: Build) -> None:
    device, bundle = claim_device(job.runtime.device), read_bundle(job.source("model"))
    network = load_network(bundle, device)
    dataset = read_pairs(job.source("ingest"))
    pairs = dataset.image_digests(dataset.split("test"))
    parts = []
    with tqdm(desc="decode", total=len(pairs), unit="pair", disable=None) as progress:
        for change in changes(network, FeatureSource(FeatureStore(job.source("features")), device), pairs):
            parts.append(describe(network, bundle, change, job.settings(DecodeSettings).beam_size))
            progress.update(len(change.views))
    write_predictions(build.out, joined(parts))
    build.notes.update(device_notes(device, "fp32"))
