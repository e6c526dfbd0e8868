"""What each stage reads, and so its key. Planning imports neither torch nor spaCy, and writes nothing.

ingest ─┬─ features ───┬─ train ── (reinforce) ── decode ── score ── report
        └─ vocabulary ─┘
"""

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from artifacts import bundle, history, predictions, vocabulary
from artifacts.cache import MANIFEST, Cache, Entry
from artifacts.code import ROOT, code_digests
from artifacts.digests import digest_value
from artifacts.errors import R3NetError
from artifacts.feature_index import shard_recipes
from artifacts.files import files_in
from artifacts.jobs import Job, Recipe
from artifacts.pairs import Dataset
from pipeline.options import Options
from tasks.decode.task import DecodeStage
from tasks.features.task import FeaturesStage
from tasks.features.weights import downloaded_weights
from tasks.ingest.scan import scan
from tasks.ingest.task import IngestStage
from tasks.reinforce.task import ReinforceStage
from tasks.report.task import ReportStage
from tasks.score.jars import obstacles, scorer_files, unavailable
from tasks.score.task import ScoreStage
from tasks.stage import Stage
from tasks.train.task import TrainStage
from tasks.vocabulary.tagger import TAGGING_FILES, find_tagger
from tasks.vocabulary.task import VocabularyStage

STAGES: dict[str, type[Stage]] = {
    task.stage: task
    for task in (
        IngestStage,
        FeaturesStage,
        VocabularyStage,
        TrainStage,
        ReinforceStage,
        DecodeStage,
        ScoreStage,
        ReportStage,
    )
}
# As loaded, not as on disk later: a module that is already imported must not run under the key of its edited file.
CODE = {name: code_digests(task.work_module()) for name, task in STAGES.items()}


def stages_up_to(goal: str) -> list[str]:
    needed = {goal}.union(*map(stages_up_to, STAGES[goal].needs))
    return [name for name in STAGES if name in needed]


@dataclass(frozen=True)
class Absent:
    """An input that does not exist yet: an earlier stage's output, "data", "weights" or "tagger"."""

    what: str


class Reads(NamedTuple):
    settings: dict[str, Any]
    inputs: dict[str, Any]
    sources: dict[str, Path | None]  # besides the stages that it needs


@dataclass(frozen=True)
class Step:
    job: Job  # without its absent inputs
    absent: list[str]
    entry: Entry | None


class Plan:
    def __init__(self, options: Options, goal: str = "report") -> None:
        self.options, self.cache = options, Cache(options.workdir)
        self.steps: dict[str, Step] = {}
        self.last_teacher = "reinforce" if options.reinforce.cider_steps else "train"
        for stage in stages_up_to(goal):
            if stage != "reinforce" or options.reinforce.cider_steps:
                self.steps[stage] = self._step(stage, getattr(self, f"_{stage}")())

    def _ingest(self) -> Reads:
        inputs = self.dataset.digests if self.dataset else {"data": Absent("data")}
        return Reads(asdict(self.options.data), inputs, {"data": self.options.data_dir})

    def _features(self) -> Reads:
        images = digest_value(sorted(set(self.dataset.images.values()))) if self.dataset else Absent("data")
        inputs = {"images": images, "weights": self.cache.digests(self.weights) if self.weights else Absent("weights")}
        return Reads(asdict(self.options.features), inputs, {"data": self.options.data_dir, "weights": self.weights})

    def _vocabulary(self) -> Reads:
        tagger = find_tagger()
        inputs = self._data("train captions")
        inputs["tagger"] = self._files([tagger / name for name in TAGGING_FILES]) if tagger else Absent("tagger")
        return Reads(asdict(self.options.vocabulary), inputs, {"tagger": tagger})

    def _lessons(self) -> dict[str, Any]:
        return self._data("train images", "train captions", "train unchanged", "val images", "val captions") | {
            "backbone": self.backbone,
            "vocabulary": self._output("vocabulary", vocabulary.FILE, vocabulary.LABELS),
        }

    def _train(self) -> Reads:
        inputs = self._lessons()
        if self.first_model:
            inputs["first model"] = self._files([self.first_model / name for name in bundle.FILES])
        return Reads(asdict(self.options.model) | asdict(self.options.train), inputs, {"first model": self.first_model})

    def _reinforce(self) -> Reads:
        inputs = self._lessons() | {"model": self._output("train", *bundle.FILES)}
        return Reads(asdict(self.options.train) | asdict(self.options.reinforce), inputs, {})

    def _decode(self) -> Reads:
        inputs = self._data("test images") | {"backbone": self.backbone}
        inputs["model"] = self._output(self.last_teacher, *bundle.FILES)
        return Reads(asdict(self.options.decode), inputs, {"model": self._folder(self.last_teacher)})

    def _score(self) -> Reads:
        asked = self.options.score.metrics
        metrics = [metric for metric in asked if metric not in obstacles(asked)]
        inputs = self._data("test ids", "test captions", "test types")
        inputs["predictions"] = self._output("decode", *predictions.FILES)
        inputs["blind caption"] = self._output("train", history.BLIND)
        inputs["scorers"] = {metric: self._files(scorer_files(metric)) for metric in metrics}
        inputs["unavailable"] = unavailable(asked)
        return Reads({"metrics": metrics}, inputs, {})

    def _report(self) -> Reads:
        inputs = {stage: self._output(stage) for stage in ("ingest", "vocabulary", "decode", "score")}
        inputs |= {stage: self._output(stage, *bundle.FILES, history.FILE) for stage in ("train", self.last_teacher)}
        inputs["templates"] = self._files(files_in(ROOT / "tasks/report/templates"))
        own_weights = self.weights if self.options.run.weights else None
        settings = self.options.settings | {"own_weights": bool(own_weights), "fine_tuned": bool(self.first_model)}
        return Reads(
            settings,
            inputs,
            {"data": self.options.data_dir, "weights": own_weights, "model": self._folder(self.last_teacher)},
        )

    @cached_property
    def dataset(self) -> Dataset | None:
        options = self.options
        return scan(options.data, options.data_dir, self.cache.digests) if options.data_dir.exists() else None

    @cached_property
    def weights(self) -> Path | None:
        if not (named := self.options.run.weights):
            return downloaded_weights(self.options.features.backbone)
        if not Path(named).expanduser().is_file():
            raise R3NetError(f"--weights {named} is not a file. Check the path.")
        return Path(named).expanduser().absolute()

    @property
    def backbone(self) -> dict[str, Any] | Absent:
        """With an image's content, this names its features, whichever shard holds them."""
        if not self.weights:
            return Absent("weights")
        return asdict(self.options.features) | {
            "weights": self.cache.digests(self.weights),
            "code": digest_value(CODE["features"]),
        }

    @cached_property
    def first_model(self) -> Path | None:
        if not (named := self.options.run.init_from):
            return None
        folder = Path(named).expanduser().absolute()
        if self.weights and bundle.read_bundle(folder).backbone["weights"] != self.cache.digests(self.weights):
            raise R3NetError(f"The model in {named} was trained on other backbone weights. Name those with --weights.")
        return folder

    @cached_property
    def shards(self) -> list[Recipe]:
        step = self.steps.get("features")
        if not step or step.absent or not self.dataset:
            return []
        return [recipe for recipe, _ in shard_recipes(step.job.recipe, self.dataset.images.values())]

    @cached_property
    def missing_shards(self) -> list[Recipe]:
        return [recipe for recipe in self.shards if not self.cache.find(recipe)]

    def _data(self, *parts: str) -> dict[str, Any]:
        return {part: self.dataset.digests[part] if self.dataset else Absent("data") for part in parts}

    def _files(self, paths: list[Path]) -> str:
        return digest_value([self.cache.digests(path) for path in paths])

    def _output(self, stage: str, *names: str) -> str | Absent:
        """The content of the named files of an earlier stage, or of all."""
        entry = self.steps[stage].entry
        return entry.digests(*names or entry.manifest["outputs"]) if entry else Absent(stage)

    def _folder(self, stage: str) -> Path:
        return self.cache.path(self.steps[stage].job.recipe)

    def _needs(self, stage: str) -> list[str]:
        return [name for name in STAGES[stage].needs if name in self.steps]

    def _step(self, stage: str, reads: Reads) -> Step:
        absent = list(dict.fromkeys(value.what for value in reads.inputs.values() if isinstance(value, Absent)))
        inputs = {name: value for name, value in reads.inputs.items() if not isinstance(value, Absent)}
        recipe = Recipe(stage, json.loads(json.dumps(reads.settings)), inputs, CODE[stage])
        sources = {name: self._folder(name) for name in self._needs(stage)} | reads.sources
        paths = {name: str(path) for name, path in sources.items() if path}
        job = Job(recipe, str(self.options.workdir), paths, self.options.runtime)
        return Step(job, absent, None if absent else self.cache.find(recipe))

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
        return [self.cache.path(recipe) for recipe in recipes + self.shards]
