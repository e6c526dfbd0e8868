"""Decodes the test split, in float32."""

import torch
from tqdm import tqdm

from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import write_predictions
from r3net.describe import describe, joined
from r3net.devices import claim_device, device_notes
from r3net.feature_source import FeatureSource
from r3net.inference import changes
from r3net.job import Job
from r3net.model.decoding.settings import DecodeSettings
from r3net.networks import load_network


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
