"""From flags, `luigi.cfg` and a preset to checked settings."""

import re
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, Literal

from pipeline.flags.fields import dashed, flags_of
from pipeline.flags.presets import dataset_values, default_preset, preset_values
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.export import kind_of
from r3net.artifacts.recipe import restore
from r3net.backbones.settings import FeatureSettings
from r3net.controls import Controls
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.settings import DROPOUTS, ModelSettings
from r3net.predictors.general.settings import GeneralSettings
from r3net.predictors.trained.folder import read_model
from r3net.registry.names import LSTM_VARIANTS, find_source, variant_source
from r3net.registry.variants import OPTION, VariantSettings, stored_variant
from r3net.runtime.settings import Runtime
from r3net.tasks.calibrate.settings import CalibrateSettings
from r3net.tasks.ingest.settings import DATASETS, DataSettings
from r3net.tasks.reinforce.settings import ReinforceSettings
from r3net.tasks.score.settings import ScoreSettings
from r3net.tasks.train.settings import RegionSettings
from r3net.tasks.vocabulary.settings import VocabularySettings
from r3net.training.settings import TrainSettings


@dataclass(frozen=True)
class RunSettings:
    """Where things are. Keys hold the content found there, never the path."""

    preset: Literal["paper", "photo", "small", "smoke"]
    """The settings to start from. Default: paper for a public dataset, small for the demos, else photo."""
    data_dir: str
    """The dataset's folder, which is only read once it is there. Default: data/<dataset>."""
    name: str
    """This run's folder inside the workdir. Default: the dataset's name."""
    workdir: str = "runs"
    """Where results and the cache go. Default: runs."""
    data_url: str = ""
    """A mirror or a local archive from which to make a missing data folder."""
    scenes: int = 1600
    """Training scenes to render into a missing demo folder. An eighth as many go into val, and into test."""
    weights: str = ""
    """A local file of backbone weights, safetensors or a torch state dict. Default: the hub's."""
    init_from: str = ""
    """A model folder to fine-tune. It sets the backbone, the variant and the sizes."""
    variant_address: str = ""  # finds the code of --variant from any folder

    # Evaluate sets these.
    trained_model: str = ""
    from_images: bool = False  # the general model, or an exported one: it has no features to store
    look_for: tuple[str, ...] = ()
    typed: tuple[str, ...] = ()  # the names of the flags that were given


@dataclass(frozen=True)
class Options:
    data: DataSettings
    run: RunSettings
    features: FeatureSettings
    vocabulary: VocabularySettings
    variant: VariantSettings
    model: ModelSettings
    train: TrainSettings
    regions: RegionSettings
    reinforce: ReinforceSettings
    calibrate: CalibrateSettings
    decode: DecodeSettings
    score: ScoreSettings
    runtime: Runtime
    controls: Controls = Controls()  # only Evaluate has others

    @property
    def is_general(self) -> bool:
        """Whether the model that is evaluated was never trained."""
        folder = self.run.trained_model
        return self.run.from_images and not (folder and kind_of(Path(folder)) == "trained")

    @property
    def data_dir(self) -> Path:
        return Path(self.run.data_dir).expanduser()

    @property
    def workdir(self) -> Path:
        return Path(self.run.workdir).expanduser()

    @property
    def run_dir(self) -> Path:
        return self.workdir / self.run.name

    @property
    def model_settings(self) -> dict[str, Any]:
        """The variant's name, and the settings that act on it."""
        name, own = self.variant.variant, self.variant.options
        if name in LSTM_VARIANTS:
            return {"variant": name} | asdict(self.model)
        return {"variant": name} | {OPTION + option: own[option] for option in sorted(own)}

    @property
    def settings(self) -> dict[str, Any]:
        """All that can shape a result."""
        parts: tuple[Any, ...] = (
            self.data,
            self.features,
            self.vocabulary,
            self.model_settings,
            self.train,
            self.regions,
            self.reinforce,
            self.calibrate,
            self.decode,
            self.score,
        )
        if self.is_general:
            parts = (self.data, GeneralSettings(self.run.look_for), self.controls, self.score)
        elif self.run.trained_model:
            parts = (self.data, self.features, self.model_settings, self.decode, self.controls, self.score)
        return {
            name: value for part in parts for name, value in (part if isinstance(part, dict) else asdict(part)).items()
        }


PARTS: dict[str, Any] = {part.name: part.type for part in fields(Options) if part.type is not Controls}
FLAGS = flags_of(*PARTS.values())
FREE_WHEN_FINE_TUNING = (*DROPOUTS, "skeleton_weight", "attention_weight", "precision", "weights")
MODEL_FLAGS = [field.name for field in fields(ModelSettings)]


def _fixed_by(folder: Path, given: dict[str, Any]) -> dict[str, Any]:
    """Gives the settings that --init-from decides."""
    first_model = read_model(folder)
    name, options = first_model.model["variant"], first_model.model["options"]
    stored = {"layers": FeatureSettings.layers} | first_model.backbone
    if name in LSTM_VARIANTS:
        stored |= {"variant": name} | options
    fixed = {name: value for name, value in stored.items() if name in FLAGS and name not in FREE_WHEN_FINE_TUNING}
    for flag, value in fixed.items():
        if given.get(flag, value) != value:
            raise R3NetError(
                f"The model in --init-from has {flag} {value}, not {given[flag]}. Leave {dashed(flag)} out."
            )
    if name not in LSTM_VARIANTS and (variant := stored_variant(first_model, folder, given.get("variant"))):
        fixed |= {"variant": variant.source.address, "options": options | given.get("options", {})}
    return fixed


def _with_options(values: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """A flag of the model, such as --width, is another way to give the option of that name."""
    source, options = variant_source(values.get("variant", VariantSettings.variant)), given.get("options", {})
    values = values | {"variant": source.name, "variant_address": source.address}
    if source.name not in LSTM_VARIANTS:
        return values | {"options": options | {name: given[name] for name in MODEL_FLAGS if name in given}}
    for name in (name for name in options if name not in MODEL_FLAGS):
        raise R3NetError(f"{source.name} has no setting {name}. {suggestion(name, MODEL_FLAGS)}")
    return values | options | {"options": {}}


def short_name(text: str) -> str:
    """Makes a part of a folder's name from a dataset's or a variant's: mine-Cross from models/mine.py:Cross."""
    return re.sub(r"[^\w.]+", "-", Path(text).name.replace(".py:", ":")).strip(".-")


def check_run_name(name: str) -> None:
    if name.lower() == "cache" or not re.fullmatch(r"[^./\\][^/\\]{0,150}", name):
        raise R3NetError(
            f"--name can't be {name}. Give a folder's name, other than cache, with no slash or leading dot."
        )


def resolve(texts: dict[str, str]) -> Options:
    """`texts` has the flags that were given, as typed."""
    for name in texts.keys() - FLAGS.keys():
        raise R3NetError(f"{name} is not a setting. {suggestion(name, FLAGS)}")
    given = {name: FLAGS[name].parse(text) for name, text in texts.items()}
    if not (dataset := given.get("dataset")):
        raise R3NetError(f"--dataset is required. Choose from: {', '.join(DATASETS)}, or name your own reader.")
    if dataset.lower() in DATASETS:
        dataset = given["dataset"] = dataset.lower()
    else:
        find_source("dataset", dataset, DATASETS)
    if "variant" in given:
        given["variant"] = variant_source(given["variant"]).address
    if "init_from" in given:
        given |= _fixed_by(Path(given["init_from"]).expanduser(), given)
    preset = given.get("preset", default_preset(dataset))
    values = {
        "preset": preset,
        "data_dir": f"data/{short_name(dataset)}",
        "name": short_name(dataset),
        "typed": tuple(sorted(texts)),
    }
    values |= preset_values(preset, dataset, given.get("variant")) | dataset_values(dataset, given.get("protocol", ""))
    values = _with_options(values | given, given)
    check_run_name(values["name"])
    try:
        options = Options(**{name: restore(kind, values) for name, kind in PARTS.items()})
    except ValueError as error:
        raise R3NetError(f"{error}.") from None
    if options.data.protocol == "published" and "spice" in options.score.metrics:
        raise R3NetError(
            "--protocol published scores numbers in place of words, which SPICE can't parse. Leave it out."
        )
    if "init_from" in given and Path(given["init_from"]).expanduser().resolve().is_relative_to(
        options.run_dir.resolve()
    ):
        raise R3NetError(
            f"This run would replace the model in --init-from {given['init_from']}. Give it another --name."
        )
    return options


def configured_flags() -> dict[str, str]:
    """The [RunAll] section of `luigi.cfg`, which serves every goal."""
    from luigi.configuration import get_config

    config = get_config()
    names = config.options("RunAll") if config.has_section("RunAll") else []
    texts = {name.replace("-", "_"): str(config.get("RunAll", name)) for name in names}
    return {name: text for name, text in texts.items() if text}


def workdir_from(flag: str | None) -> Path:
    return Path(flag or configured_flags().get("workdir", RunSettings.workdir)).expanduser()
