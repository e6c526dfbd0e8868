"""Reads, decodes and digests images on all the cores. Free of torch, so that a process for it starts quickly."""

from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

from r3net.artifacts.pixels import digest_pixels
from r3net.io.pictures.images import load_pixels
from r3net.runtime.processes import exit_with_parent

Loaded = list[tuple[np.ndarray, str]]  # each image's pixels, and their digest
MANY_CORES, MANY_IMAGES, MOST_DECODERS = 6, 2000, 32


def load(files: list[tuple[Path, str]], size: int, resampling: str) -> Loaded:
    """Each file comes with the digest that it must have."""
    images = (load_pixels(path, size, digest, resampling) for path, digest in files)
    return [(pixels, digest_pixels(pixels)) for pixels in images]


def decoders(cores: int, images: int, feeds_gpu: bool) -> Executor:
    """Many threads would keep Python's lock from the one that launches the GPU's work, so they become processes."""
    if feeds_gpu and cores >= MANY_CORES and images >= MANY_IMAGES:
        return ProcessPoolExecutor(min(cores - 1, MOST_DECODERS), get_context("spawn"), exit_with_parent)
    return ThreadPoolExecutor(min(cores, MOST_DECODERS))
