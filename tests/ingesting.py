"""Runs the ingest stage's work alone, which is much quicker than planning a run."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from types import SimpleNamespace

from r3net.artifacts.cache import Cache
from r3net.artifacts.label_summary import read_label_summary
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.recipe import Recipe
from r3net.regions.labels import load_labelled
from r3net.runtime.job import Job
from r3net.runtime.settings import Runtime
from r3net.tasks.ingest.build import build
from r3net.tasks.ingest.scan import scan
from r3net.tasks.ingest.settings import DataSettings


class Ingested:
    def __init__(self, folder, out):
        self.folder, self.out, self.dataset = folder, out, read_pairs(out)
        self.warnings = "\n".join(read_label_summary(out)["warnings"])

    def pair(self, name):
        return next(pair for pair in self.dataset.pairs if pair.id == name)

    def labels(self, name):
        return load_labelled(self.dataset, self.folder, self.pair(name))


def ingest(folder, dataset="custom", within=None, **flags):
    settings, out = DataSettings(dataset, **flags), Path(tempfile.mkdtemp(dir=within or folder.parent))
    recipe = Recipe("ingest", asdict(settings), scan(settings, folder, Cache(out).digests).digests, {})
    build(Job(recipe, str(out), {"data": str(folder)}, Runtime()), SimpleNamespace(out=out))
    return Ingested(folder, out)
