"""Writes feature shards, and their index."""

import math
import multiprocessing
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from tqdm import tqdm

from artifacts.digests import digest_file
from artifacts.errors import R3NetError
from artifacts.feature_index import shard_recipes, write_index
from artifacts.features import write_shard
from artifacts.jobs import Build, Job
from artifacts.pairs import read_pairs
from tasks.features.extractor import Extractor
from tasks.features.settings import FeatureSettings
from tasks.shared.devices import claim_device, device_notes, share_cores
from tasks.shared.images import load_pixels
from tasks.shared.prefetch import batched, prefetched

RESNET_SHARE = 0.6  # of float16, a little more than their features take; DINOv2's have no zeros, and hardly shrink


def check_space(workdir: str, settings: FeatureSettings, images: int) -> None:
    share = RESNET_SHARE if settings.backbone.startswith("resnet") else 1
    needed, free = images * math.prod(settings.shape) * 2 * share, shutil.disk_usage(workdir).free
    need = f"{images:,} images need about {tqdm.format_sizeof(needed, 'B')}"
    have = f"{tqdm.format_sizeof(free, 'B')} is free"
    if needed > free:
        raise R3NetError(f"The features of {need}, and {have} in {workdir}. Free some space, or change --workdir.")
    print(f"features: {need}; {have}", file=sys.stderr)


@contextmanager
def shard_writer(job: Job, lane: int, total: int) -> Iterator[Callable[[list[str], Build], None]]:
    """Gives the function that makes a shard. `total` counts the images still to do."""
    settings = job.settings(FeatureSettings)
    device = claim_device(job.runtime.device, lane)
    if multiprocessing.parent_process():
        share_cores(job.runtime.devices)
    if lane == 0:
        check_space(job.workdir, settings, total)
    paths = {digest: job.source("data") / path for path, digest in read_pairs(job.source("ingest")).images.items()}

    @cache
    def extractor() -> Extractor:
        loaded = Extractor(settings, job.source("weights"), device)
        if digest_file(job.source("weights")) != job.recipe.inputs["weights"]:
            raise R3NetError(f"{job.source('weights')} changed during this run. Repeat the command.")
        print(f"features: {settings.backbone} on {device} in {loaded.precision}", file=sys.stderr)
        return loaded

    def load(image: str) -> np.ndarray:
        return load_pixels(paths[image], settings.pixels, digest=image)

    def write(images: list[str], build: Build) -> None:
        extract = extractor()
        features = torch.empty(len(images), *settings.shape, dtype=torch.float16)
        threads = 1 if device.type == "cpu" else min(16, os.cpu_count() or 1)
        pixels = prefetched(load, images, ahead=2 * extract.batch, threads=threads)
        for rows, batch in zip(features.split(extract.batch), batched(pixels, extract.batch), strict=True):
            rows.copy_(extract(batch))
            progress.update(len(batch))
        write_shard(build.out, images, features.numpy())
        build.notes.update(device_notes(device, extract.precision))

    with tqdm(desc="features", total=total, unit="image", position=lane, disable=None) as progress:
        yield write


def build(job: Job, build: Build) -> None:
    shards = shard_recipes(job.recipe, read_pairs(job.source("ingest")).images.values())
    write_index(build.out, {recipe.key: images for recipe, images in shards})
