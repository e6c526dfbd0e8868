"""What each stage reads, and so its key."""

from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.dag import CODE
from pipeline.planning.inputs import Absent, Inputs, Reads, control_reads, digest_model
from r3net.artifacts import bundle, history, vocabulary
from r3net.artifacts.cache import Cache, Entry
from r3net.artifacts.code import LINKS, package_folders
from r3net.artifacts.digests import digest_value
from r3net.artifacts.feature_index import backbone_inputs, read_origins
from r3net.artifacts.files import files_in
from r3net.runtime.job import Job
from r3net.tasks.ingest.settings import REMOTE_SENSING
from r3net.tasks.report.terms import terms_files
from r3net.tasks.score.jars import obstacles, scorer_files, unavailable
from r3net.tasks.train.settings import without_captions
from r3net.tasks.vocabulary.tagger import TAGGING_FILES, find_tagger
from r3net.text.no_change import needs_no_words

LEARNED_FROM = ("images", "captions", "unchanged", "regions")


class PlannedStage(NamedTuple):
    job: Job  # without its absent inputs
    absent: list[str]
    entry: Entry | None


class StageReads:
    """One method for each stage. `steps` has the stages before it."""

    def __init__(self, outside: Inputs, cache: Cache, steps: dict[str, PlannedStage]) -> None:
        self.outside, self.options, self.cache, self.steps = outside, outside.options, cache, steps
        self.last_training = "reinforce" if self.options.reinforce.is_wanted else "train"

    def ingest(self) -> Reads:
        dataset = self.outside.dataset
        inputs = dataset.digests if dataset else {"data": Absent("data")}
        return Reads(asdict(self.options.data), inputs, {"data": self.options.data_dir})

    def features(self) -> Reads:
        dataset = self.outside.dataset
        images = digest_value(sorted(set(dataset.images.values()))) if dataset else Absent("data")
        sources = {"data": self.options.data_dir, "weights": self.outside.weights}
        return Reads(asdict(self.options.features), {"images": images} | self.outside.backbone, sources)

    def vocabulary(self) -> Reads:
        tagger, inputs, dataset = find_tagger(), self.outside.data("train captions"), self.outside.dataset
        if dataset and needs_no_words(dataset.split("train")):
            return Reads(asdict(self.options.vocabulary), inputs, {})
        inputs["tagger"] = self.outside.files([tagger / name for name in TAGGING_FILES]) if tagger else Absent("tagger")
        return Reads(asdict(self.options.vocabulary), inputs, {"tagger": tagger})

    def train(self) -> Reads:
        inputs, first = self._training_data(), self.outside.first_model
        inputs["regions code"] = CODE["regions"][LINKS]
        if first:
            inputs["first model"] = self.outside.files([first / name for name in bundle.FILES])
        options, dataset = self.options, self.outside.dataset
        settings = options.model_settings | asdict(options.train) | asdict(options.regions)
        if dataset and needs_no_words(dataset.split("train")):
            settings = without_captions(options.model_settings, options.train, options.regions, options.run.typed)
        return Reads(settings, inputs, {"first model": first, "data": self.options.data_dir}).plus(self.outside.variant)

    def reinforce(self) -> Reads:
        inputs = self._training_data() | {"model": self._output("train", *bundle.FILES)}
        settings = asdict(self.options.train) | asdict(self.options.reinforce)
        settings["region_steps"] = self.options.regions.region_steps
        return Reads(settings, inputs, {"data": self.options.data_dir}).plus(self.outside.variant)

    def calibrate(self) -> Reads:
        inputs = self._training_data() | {"model": self._output(self.last_training, *bundle.FILES)}
        trained = self.cache.path(self.steps[self.last_training].job.recipe)
        return Reads(asdict(self.options.calibrate), inputs, {"model": trained, "data": self.options.data_dir}).plus(
            self.outside.variant
        )

    def decode(self) -> Reads:
        folder, digest = self._model()
        inputs, run = self.outside.data("test images", "test originals") | {"model": digest}, self.options.run
        inputs |= {} if run.from_images else self._features_of("test")
        settings = {"look_for": run.look_for} if self.options.is_general else asdict(self.options.decode)
        settings |= {"tile": self.options.data.tile, "bands": self.options.data.bands}
        sources = {"model": folder, "data": self.options.data_dir, "weights": self.outside.weights}
        if "calibrate" in self.steps:  # then validation pairs are decoded too
            inputs |= self.outside.data("val images", "val captioned") | self._features_of("val", "test")
            inputs["validation"] = self._output("calibrate", history.FILE)
        controls = control_reads(self.options.controls, self.outside.digests)
        return Reads(settings, inputs, sources).plus(controls).plus(self.outside.variant)

    def score(self) -> Reads:
        asked = self.options.score.metrics
        metrics = [metric for metric in asked if metric not in obstacles(asked)]
        inputs = self.outside.data("test ids", "test captions", "test types", "train captions", "val captions")
        if self.outside.dataset and any(pair.has_regions for pair in self.outside.dataset.split("test")):
            inputs |= self.outside.data("test regions", "test images", "val regions", "val images")
        inputs["predictions"] = self._output("decode")
        inputs["scorers"] = {metric: self.outside.files(scorer_files(metric)) for metric in metrics}
        inputs["unavailable"] = unavailable(asked)
        controls = self.options.controls
        is_by_normal = not self.options.data.needs_before
        false_alarms = controls.false_alarms if is_by_normal and not (controls.threshold or controls.defects) else None
        settings = {"metrics": metrics, "false_alarms": false_alarms, "is_general": self.options.is_general}
        data, settings["is_by_normal"] = self.options.data, is_by_normal
        settings |= {"by_number": data.protocol == "published", "is_remote_sensing": data.dataset in REMOTE_SENSING}
        return Reads(settings, inputs, {"data": self.options.data_dir})

    def report(self) -> Reads:
        folder, digest = self._model()
        whole = (stage for stage in ("ingest", "vocabulary", "decode", "score") if stage in self.steps)
        inputs: dict[str, Any] = {"model": digest}
        inputs |= {stage: self._output(stage) for stage in whole}
        learned = (stage for stage in ("train", "reinforce", "calibrate") if stage in self.steps)
        inputs |= {stage: self._output(stage, history.FILE) for stage in learned}
        inputs["templates"] = self.outside.files(files_in(package_folders()["r3net.tasks"] / "report/templates"))
        inputs["terms"] = {path.name: self.outside.files([path]) for path in terms_files(self.options.data_dir)}
        weights, is_local = self.outside.weights, bool(self.options.run.weights)
        settings = self.options.settings | {"own_weights": is_local, "fine_tuned": bool(self.outside.first_model)}
        if weights and not is_local and not self.outside.trained_model:
            settings["backbone_revision"] = weights.parent.name  # the hub's cache names a snapshot by its commit
        return Reads(settings, inputs, {"data": self.options.data_dir, "weights": weights, "model": folder})

    def _training_data(self) -> dict[str, Any]:
        inputs = self.outside.data(*(f"{split} {part}" for split in ("train", "val") for part in LEARNED_FROM))
        inputs["vocabulary"] = self._output("vocabulary", vocabulary.FILE, vocabulary.LABELS)
        return inputs | self._features_of("train", "val")

    def _model(self) -> tuple[Path | None, str | Absent]:
        if self.outside.trained_model or self.options.run.from_images:
            return self.outside.trained_model, digest_model(self.outside.trained_model, self.outside.digests)
        return self.cache.path(self.steps["calibrate"].job.recipe), self._output("calibrate", *bundle.FILES)

    @cached_property
    def _origins(self) -> dict[str, str]:
        """Until the features are there, those of other sets of images tell what most will be."""
        step = self.steps["features"]
        if step.entry:
            return read_origins(step.entry.path)
        recipe = step.job.recipe
        origins: dict[str, str] = {}
        for other in reversed(self.cache.manifests("features")):
            made_with = (other["settings"], other["code"], backbone_inputs(other["inputs"]))
            is_alike = "images" in other["inputs"] and made_with == (
                recipe.settings,
                recipe.code,
                backbone_inputs(recipe.inputs),
            )
            if is_alike and (index := self.cache.verified(self.cache.root / "features" / other["key"])):
                origins |= read_origins(index.path)
        return origins

    def _features_of(self, *splits: str) -> dict[str, Any]:
        """With the images' content, this names their features, whichever shards hold them."""
        dataset, backbone = self.outside.dataset, self.outside.backbone
        if not dataset or any(isinstance(part, Absent) for part in backbone.values()):
            return {"backbone": Absent("weights" if dataset else "data")}
        known, pairs = self._origins, (pair for pair in dataset.pairs if pair.split in splits)
        origins = [known.get(dataset.images[path]) for pair in pairs for path in (pair.before, pair.after)]
        features = Absent("features") if None in origins else digest_value(origins)
        return {"backbone": asdict(self.options.features) | backbone, "features": features}

    def _output(self, stage: str, *names: str) -> str | Absent:
        """The content of the named files of an earlier stage, or of all."""
        entry = self.steps[stage].entry
        return entry.digests(*names or entry.manifest["outputs"]) if entry else Absent(stage)
