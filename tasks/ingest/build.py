"""Checks that every image decodes, then writes the pairs."""

import os
from pathlib import Path

from tqdm import tqdm

from r3net.artifacts.cache import Build, Cache
from r3net.artifacts.errors import R3NetError, listing
from r3net.artifacts.pairs import Dataset, read_pairs, write_pairs
from r3net.images import load_image
from r3net.job import Job
from r3net.prefetch import prefetched
from r3net.tasks.ingest.scan import UNREADABLE, scan
from r3net.tasks.ingest.settings import DataSettings

QUICK_CHECK = 5000  # with more images than this to decode, missing files are reported first
SHOWN = 30
EARLIER_ENTRIES = 5


def _checked_before(cache: Cache, job: Job) -> set[str]:
    """Images that this same code has lately found sound."""
    folders = sorted(cache.path(job.recipe).parent.glob("*"), key=os.path.getmtime)[-EARLIER_ENTRIES:]
    entries = [entry for entry in map(cache.verified, folders) if entry and entry.manifest["code"] == job.recipe.code]
    return {digest for entry in entries for digest in read_pairs(entry.path).images.values()}


def _problem(path: Path) -> str | None:
    try:
        load_image(path)
    except R3NetError as error:
        return str(error)
    return None


def _check_images(dataset: Dataset, checked: set[str], job: Job) -> None:
    paths = [path for path, digest in dataset.images.items() if digest not in checked]
    if len(paths) > QUICK_CHECK:
        paths = [path for path in paths if dataset.images[path] == UNREADABLE] or paths
    threads = min(8, os.cpu_count() or 1)
    results = prefetched(_problem, (job.source("data") / path for path in paths), ahead=4 * threads, threads=threads)
    if problems := list(filter(None, tqdm(results, "ingest", len(paths), unit="image", disable=None))):
        message = f"{len(problems):,} of the images can't be used. Mend them, or remove their pairs:"
        message += listing(problems, SHOWN)
        if len(problems) > SHOWN:
            full_list = Path(job.workdir, "unusable-images.txt")
            full_list.write_text("\n".join(problems) + "\n", encoding="utf-8")
            message += f"\nAll are listed in {full_list}."
        raise R3NetError(message)


def build(job: Job, build: Build) -> None:
    cache, folder = Cache(job.workdir), job.source("data")
    dataset = scan(job.settings(DataSettings), folder, cache.digests)
    _check_images(dataset, _checked_before(cache, job), job)
    if dataset.digests != job.recipe.inputs or UNREADABLE in dataset.images.values():
        raise R3NetError(f"{folder} changed during this run. Repeat the command.")
    write_pairs(build.out, dataset)
