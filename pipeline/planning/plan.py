"""Which stages are cached, and which can run now. Planning imports neither torch nor spaCy, and writes nothing."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pipeline.dag import CODE, STAGES, stages_up_to
from pipeline.flags.fields import dashed
from pipeline.flags.options import Options
from pipeline.planning.inputs import Absent, Inputs, Reads
from pipeline.planning.reads import PlannedStage, StageReads
from r3net.artifacts.cache import MANIFEST, Cache, Entry
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.feature_index import shard_recipes
from r3net.artifacts.pairs import Dataset
from r3net.artifacts.recipe import Recipe
from r3net.runtime.job import Job
from r3net.tasks.train.settings import regions_recipe
from r3net.text.no_change import needs_no_words
from r3net.training.settings import FITTED, steps_for


def _as_stored(values: dict) -> dict:
    """Tuples become lists, so that a recipe equals its manifest."""
    return dict(json.loads(json.dumps(values)))


def fitted_to(options: Options, dataset: Dataset | None) -> Options:
    """Fills in the settings that follow from the data."""
    if not dataset or options.run.trained_model or options.run.from_images:
        return options
    pairs = dataset.split("train")
    if options.train.steps == FITTED:
        options = replace(options, train=replace(options.train, steps=steps_for(sum(bool(p.captions) for p in pairs))))
    if needs_no_words(pairs):
        for name in ("cider_steps", "consensus_teaching"):
            if name in options.run.typed and getattr(options.reinforce, name):
                raise R3NetError(
                    f"{dashed(name)} needs captions to learn from, and no training pair has one. Leave it out."
                )
        options = replace(options, reinforce=replace(options.reinforce, consensus_teaching=0.0))
    return options


class Plan:
    def __init__(self, options: Options, goal: str = "report") -> None:
        self.options, self.cache = options, Cache(options.workdir)
        self.inputs = Inputs(options, self.cache.digests)
        self.steps: dict[str, PlannedStage] = {}
        self.steps["ingest"] = self._step("ingest", StageReads(self.inputs, self.cache, self.steps).ingest())
        if entry := self.steps["ingest"].entry:
            self.inputs.take_prepared(entry.path)  # tiles have other pairs, and no captions
        self.options = self.inputs.options = fitted_to(options, self.inputs.dataset)
        reads = StageReads(self.inputs, self.cache, self.steps)
        for stage in stages_up_to(goal, self.options)[1:]:
            self.steps[stage] = self._step(stage, getattr(reads, stage)())

    def _needs(self, stage: str) -> list[str]:
        return [name for name in STAGES[stage].needs if name in self.steps]

    def _step(self, stage: str, reads: Reads) -> PlannedStage:
        absent = list(dict.fromkeys(value.what for value in reads.inputs.values() if isinstance(value, Absent)))
        inputs = {name: value for name, value in reads.inputs.items() if not isinstance(value, Absent)}
        recipe = Recipe(stage, _as_stored(reads.settings), _as_stored(inputs), CODE[stage])
        sources = {name: self.cache.path(self.steps[name].job.recipe) for name in self._needs(stage)} | reads.sources
        paths = {name: str(path) for name, path in sources.items() if path}
        job = Job(recipe, str(self.options.workdir), paths, self.options.runtime)
        return PlannedStage(job, absent, None if absent else self.cache.find(recipe))

    @cached_property
    def shards(self) -> list[Recipe]:
        step = self.steps.get("features")
        if not step or step.absent or not self.inputs.dataset:
            return []
        return [recipe for recipe, _ in shard_recipes(step.job.recipe, self.inputs.dataset.images.values())]

    @cached_property
    def missing_shards(self) -> list[Recipe]:
        return [recipe for recipe in self.shards if not self.cache.find(recipe)]

    def is_done(self, stage: str) -> bool:
        return bool(self.steps[stage].entry) and not (stage == "features" and self.missing_shards)

    @property
    def pending(self) -> list[str]:
        return [stage for stage in self.steps if not self.is_done(stage)]

    @property
    def ready(self) -> list[str]:
        return [stage for stage in self.pending if all(map(self.is_done, self._needs(stage)))]

    @property
    def entries(self) -> dict[str, Entry]:
        return {stage: step.entry for stage, step in self.steps.items() if step.entry}

    def has_lost_entries(self) -> bool:
        missing = {recipe.key for recipe in self.missing_shards}
        shards = [self.cache.path(recipe) for recipe in self.shards if recipe.key not in missing]
        return not all((folder / MANIFEST).exists() for folder in shards + [e.path for e in self.entries.values()])

    @property
    def folders(self) -> list[Path]:
        """The cache entries that this run uses, or will make."""
        recipes = [step.job.recipe for step in self.steps.values() if not step.absent]
        recipes += [regions_recipe(recipe) for recipe in recipes if recipe.stage == "train"]
        return [self.cache.path(recipe) for recipe in recipes + self.shards]
