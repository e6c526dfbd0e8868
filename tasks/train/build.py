"""Trains what the labels allow: the caption network, the region network, or both."""

import shutil
from dataclasses import asdict, replace
from functools import partial

from r3net.artifacts.bundle import read_bundle, read_part, write_bundle
from r3net.artifacts.cache import Build, Cache
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.history import LOG, TENSORBOARD, read_history, write_history
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.vocabulary import read_vocabulary
from r3net.runtime.job import Job
from r3net.tasks.train.captions import new_bundle, train_captions
from r3net.tasks.train.regions import train_regions
from r3net.tasks.train.settings import regions_recipe
from r3net.training.distributed import assist_distributed, run_distributed
from r3net.training.loop import Progress


def _has_captions(job: Job) -> bool:
    return read_vocabulary(job.source("vocabulary")).has_words


def _train_regions(job: Job, wait: bool) -> None:
    own = replace(job, recipe=regions_recipe(job.recipe))
    Cache(job.workdir).build(own.recipe, partial(train_regions, own), wait)


def _add_regions(job: Job, build: Build) -> None:
    recipe = regions_recipe(job.recipe)
    entry = Cache(job.workdir).find(recipe)
    assert entry
    write_bundle(build.out, replace(read_bundle(build.out), parts={"regions": read_part(entry.path, "regions")}))
    write_history(build.out, read_history(build.out) | {"regions": read_history(entry.path)["regions"]})
    shutil.copytree(entry.path / TENSORBOARD, build.out / TENSORBOARD, dirs_exist_ok=True)
    with (build.out / LOG).open("a") as log:
        log.write((entry.path / LOG).read_text())
    notes = entry.manifest["notes"]
    of_captions = {name: build.notes[name] for name in notes["speed"] if name in build.notes}
    networks = ({"captions": of_captions} if of_captions else {}) | {"regions": notes["speed"]}
    build.notes.update({name: value for name, value in notes.items() if name != "speed"} | build.notes)
    build.notes.update(max(networks.values(), key=lambda one: one["seconds"]), networks=networks, regions=recipe.key)


def build(job: Job, build: Build) -> None:
    """The region network is a cache entry of its own, so that all variants and all their settings share it."""
    has_regions = any(pair.is_marked for pair in read_pairs(job.source("ingest")).split("train"))
    if learns_regions := has_regions and job.recipe.settings["region_steps"] != 0:
        _train_regions(job, wait=False)  # if another worker is at it, this one trains its captions meanwhile
    if _has_captions(job):
        build.notes.update(run_distributed(train_captions, job, build))
    elif learns_regions:
        write_bundle(build.out, new_bundle(job, {}))
        write_history(build.out, asdict(Progress()))
    else:
        raise R3NetError(
            "There is nothing to learn: no training caption tells of a change. "
            + ("Leave --region-steps 0 out." if has_regions else "Nor does a mask or a box mark one. Label some.")
        )
    if learns_regions:
        _train_regions(job, wait=True)
        _add_regions(job, build)


def assist(job: Job) -> None:
    if _has_captions(job):
        assist_distributed(train_captions, job)
