"""Decodes the test split, in float32."""

import numpy as np
import torch
from tqdm import tqdm

from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.cache import Build
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import Predictions, encode_mask, write_predictions
from r3net.describe import Describer
from r3net.devices import claim_device, device_notes
from r3net.feature_source import FeatureSource
from r3net.inference import observations
from r3net.job import Job
from r3net.model.decoding.settings import DecodeSettings


@torch.no_grad()
def build(job: Job, build: Build) -> None:
    device, dataset = claim_device(job.runtime.device), read_pairs(job.source("ingest"))
    describe = Describer(read_bundle(job.source("model")), device, job.settings(DecodeSettings))
    source, pairs = FeatureSource(FeatureStore(job.source("features")), device), dataset.split("test")
    texts: list[str] = []
    skeletons, attention, betas, findings = [], [], [], []
    with tqdm(desc="decode", total=len(pairs), unit="pair", disable=None) as progress:
        for seen in observations(describe.observe, source, dataset, job.source("data"), pairs):
            sizes = [dataset.size(pair) for pair in pairs[len(texts) : len(texts) + len(seen.looks)]]
            for caption, changed, beta in describe(seen, sizes):
                texts.append(caption.text)
                skeletons.append([caption.skeleton[word] for word in describe.skeleton_words])
                attention.append([caption.attention_before, caption.attention_after])
                betas.append(beta)
                findings.append({"changed": changed, **caption.findings(), "mask": encode_mask(caption.mask)})
                progress.update()
    arrays = np.array(skeletons, np.float32), np.array(attention), np.array(betas)
    write_predictions(build.out, Predictions(texts, describe.skeleton_words, *arrays, findings))
    build.notes.update(device_notes(device, "fp32"))
