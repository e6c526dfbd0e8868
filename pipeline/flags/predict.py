"""The flags of `Predict`, checked."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pipeline.flags.controls import resolve_controls
from pipeline.flags.evaluation import LOOK_FOR, MODEL, check_model_flags, needs_before_image, variant_address
from pipeline.flags.fields import flags_of
from pipeline.flags.options import FLAGS, RunSettings, check_run_name
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import default_settings, kind_of
from r3net.artifacts.recipe import restore
from r3net.controls import Controls
from r3net.io.files.paths import with_home
from r3net.model.decoding.settings import DecodeSettings
from r3net.predictors.general.settings import GeneralSettings
from r3net.predictors.trained.folder import find_model
from r3net.runtime.settings import Runtime
from r3net.tasks.predict.settings import PredictSettings
from r3net.tiling.settings import SceneSettings

CONFIGURED = ("workdir", "device")  # from [RunAll] in luigi.cfg
PREDICT_FLAGS = flags_of(PredictSettings) | {"model": MODEL, "look_for": LOOK_FOR}
PREDICT_FLAGS |= {name: FLAGS[name] for name in (*CONFIGURED, "weights", "variant", "beam_size", "tile", "bands")}


@dataclass(frozen=True)
class PredictOptions:
    predict: PredictSettings
    workdir: Path
    model: Path | None
    weights: Path | None
    variant_address: str
    settings: dict[str, Any]  # of the model and its tiles
    controls: Controls
    needs_before: bool
    runtime: Runtime

    @property
    def run_dir(self) -> Path:
        return self.workdir / self.predict.name


def _check_inputs(given: PredictSettings, needs_before: bool) -> None:
    if given.pairs and (given.before or given.after):
        raise R3NetError("--pairs names the images. Leave --before and --after out.")
    if not needs_before and given.before:
        raise R3NetError("The normal images stand in for the before image. Leave --before out.")
    if not given.pairs and not (given.after and (given.before or not needs_before)):
        raise R3NetError(f"Give {'--before and ' * needs_before}--after, or a list of pairs in --pairs.")


def predict_options(texts: dict[str, str], controls: dict[str, Any]) -> PredictOptions:
    given = {name: PREDICT_FLAGS[name].parse(text) for name, text in texts.items()}
    folder = find_model(given["model"]).absolute() if "model" in given else None
    variant = variant_address(folder, given.get("variant"))
    check_model_flags(folder, texts.get("look_for", ""), given, "normal" in controls)
    values = (default_settings(folder) if folder else {}) | given
    is_trained = folder and kind_of(folder) == "trained"
    try:
        kinds: tuple[type, ...] = (SceneSettings, DecodeSettings if is_trained else GeneralSettings)
        settings = {name: value for kind in kinds for name, value in asdict(restore(kind, values)).items()}
        predict, runtime = restore(PredictSettings, given), restore(Runtime, given)
    except ValueError as error:
        raise R3NetError(f"{error}.") from None
    check_run_name(predict.name)
    chosen = resolve_controls(controls, values, needs_before := needs_before_image(folder, controls))
    _check_inputs(predict, needs_before)
    weights = with_home(given["weights"]).absolute() if "weights" in given else None
    if weights and not weights.is_file():
        raise R3NetError(f"--weights {given['weights']} is not a file. Check the path.")
    workdir = with_home(given.get("workdir", RunSettings.workdir))
    return PredictOptions(predict, workdir, folder, weights, variant, settings, chosen, needs_before, runtime)
