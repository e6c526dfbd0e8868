"""Checks that every image decodes and every label fits. Then prepares them, and tells what it understood."""

import os
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from r3net.artifacts.cache import Build, Cache, Entry
from r3net.artifacts.errors import R3NetError, listing, skippable, tamed
from r3net.artifacts.files import write_atomically
from r3net.artifacts.label_summary import SHEET, write_label_summary
from r3net.artifacts.pairs import SPLITS, Dataset, read_pairs, write_pairs
from r3net.io.opening import open_image
from r3net.io.pictures.picture import Picture
from r3net.runtime.job import Job
from r3net.runtime.prefetch import prefetched
from r3net.tasks.ingest.labels.reader import LabelReader
from r3net.tasks.ingest.prepare import Preparer
from r3net.tasks.ingest.scan import UNREADABLE, scan
from r3net.tasks.ingest.settings import DATASETS, DataSettings
from r3net.tasks.ingest.sheet import contact_sheet
from r3net.tasks.ingest.sources import where_to_get
from r3net.tasks.ingest.summary import count_split, split_warnings

QUICK_CHECK = 5000  # with more images than this to decode, missing files are reported first
SHOWN = 30
EARLIER_ENTRIES = 5


def _earlier(cache: Cache, job: Job) -> list[Entry]:
    """What this same code has lately made. Its images were found sound."""
    alike = [manifest["key"] for manifest in cache.manifests("ingest") if manifest["code"] == job.recipe.code]
    return list(filter(None, (cache.verified(cache.root / "ingest" / key) for key in alike[:EARLIER_ENTRIES])))


def _size_or_problem(path: Path) -> list[int] | str:
    try:
        with closing(open_image(path, [1])) as image:
            if not isinstance(image, Picture):  # its header alone would not show that it is cut short
                image.read((0, 0, *image.size), image.sample_size)
            return list(image.size)
    except R3NetError as error:
        return str(skippable(error))


def _refuse(problems: list[str], what: str, job: Job) -> None:
    if problems:
        message = f"{len(problems):,} of the {what} can't be used. Mend them, or remove their pairs:"
        message += listing(problems, SHOWN)
        if len(problems) > SHOWN:
            full_list = Cache(job.workdir).root / "unusable-images.txt"
            write_atomically(full_list, "".join(f"{problem}\n" for problem in problems).encode())
            message += f"\nAll are listed in {full_list}."
        raise R3NetError(message)


def _check_images_are_there(dataset: Dataset, name: str, folder: Path) -> None:
    """Annotations are often published apart from their images."""
    if any(digest != UNREADABLE or (folder / path).exists() for path, digest in dataset.images.items()):
        return
    lines = [
        f"{folder} has none of the {len(dataset.images):,} images that its pairs name, such as {min(dataset.images)}."
    ]
    lines += where_to_get(name)
    lines += ["Unpack them into that folder." if lines[1:] else "Put them there, or mend their paths."]
    raise R3NetError("\n".join(lines))


def _sizes(dataset: Dataset, known: dict[str, list[int]], job: Job) -> dict[str, list[int]]:
    paths = [path for path, digest in dataset.images.items() if digest not in known]
    if len(paths) > QUICK_CHECK:
        paths = [path for path in paths if dataset.images[path] == UNREADABLE] or paths
    threads = min(8, os.cpu_count() or 1)
    loaded = prefetched(_size_or_problem, (job.source("data") / path for path in paths), 4 * threads, threads)
    results = dict(zip(paths, tqdm(loaded, "ingest", len(paths), unit="image", disable=None), strict=True))
    _refuse([result for result in results.values() if isinstance(result, str)], "images", job)
    known = known | {dataset.images[path]: size for path, size in results.items() if isinstance(size, list)}
    return {digest: known[digest] for digest in dataset.images.values()}


def _tell(dataset: Dataset, job: Job, out: Path) -> list[str]:
    """Writes the summary and the contact sheet, and gives all warnings."""
    settings, folder = job.settings(DataSettings), job.source("data")
    names = ["test"] if settings.evaluated else list(SPLITS)
    splits = {name: count_split(dataset, folder, dataset.split(name)) for name in names}
    others = len(dataset.pairs) - splits["test"]["pairs"]
    warnings = [*dataset.warnings, *split_warnings(splits, settings, others), *dataset.leaks]
    write_label_summary(out, splits, warnings)
    contact_sheet(dataset, folder, [pair for pair in dataset.pairs if pair.split in names]).save(
        out / SHEET, quality=90
    )
    if regions := sum(split["regions"] for split in splits.values()):
        pairs, sheet = sum(split["pairs"] for split in splits.values()), Cache(job.workdir).path(job.recipe) / SHEET
        print(tamed(f"ingest: {regions:,} regions in {pairs:,} pairs; a few are drawn in {sheet}"), file=sys.stderr)
    return warnings


def build(job: Job, build: Build) -> None:
    cache, folder, settings = Cache(job.workdir), job.source("data"), job.settings(DataSettings)
    dataset = scan(settings, folder, cache.digests)
    _check_images_are_there(dataset, settings.dataset, folder)
    earlier = _earlier(cache, job)
    known = {digest: size for entry in earlier for digest, size in read_pairs(entry.path).sizes.items()}
    dataset = replace(dataset, sizes=_sizes(dataset, known, job))
    labels = LabelReader(dataset, settings, folder)
    labelled = [pair for pair in dataset.pairs if pair.has_regions and (pair.split == "test" or not settings.evaluated)]
    checked = tqdm(labelled, "ingest: labels", unit="pair", delay=2, disable=None)
    faults = [fault for pair in checked for fault in labels.faults(pair)]
    _refuse(faults or labels.misplaced(labelled), "masks and boxes", job)
    warnings = [*dataset.warnings, *labels.warnings()]
    if dataset.digests != job.recipe.inputs or UNREADABLE in [*dataset.images.values(), *dataset.masks.values()]:
        doubt = "" if settings.dataset in DATASETS else f", or {settings.dataset} gives other pairs each time"
        raise R3NetError(f"{folder} changed during this run{doubt}. Repeat the command.")
    preparer = Preparer(labels, build.out, next(iter(earlier), None))
    prepared = preparer.prepared(tqdm(dataset.pairs, "ingest: prepare", unit="pair", delay=2, disable=None))
    if empty := [split for split in SPLITS if dataset.split(split) and not prepared.split(split)]:
        raise R3NetError(
            f"{folder}: no pair in {empty[0]} has data in both images and its mask. Check their nodata values."
        )
    write_pairs(build.out, replace(prepared, warnings=warnings + prepared.warnings))
    for warning in _tell(read_pairs(build.out), job, build.out):
        print(tamed(f"WARNING: {warning}"), file=sys.stderr)
