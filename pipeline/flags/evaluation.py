"""The options of `Evaluate`, most of which the model decides."""

from collections.abc import Iterable
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pipeline.flags.controls import resolve_controls
from pipeline.flags.fields import Flag, dashed, flags_of
from pipeline.flags.options import Options, resolve, short_name
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import default_settings, is_exported, kind_of
from r3net.artifacts.recipe import restore
from r3net.artifacts.runs import RUN, read_run
from r3net.backbones.settings import FeatureSettings
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.settings import ModelSettings
from r3net.predictors.general.settings import GeneralSettings
from r3net.predictors.trained.folder import find_model, read_model
from r3net.registry.names import LSTM_VARIANTS
from r3net.registry.variants import VariantSettings, stored_variant
from r3net.runtime.settings import Runtime
from r3net.tasks.ingest.settings import EvaluatedSplit
from r3net.tiling.settings import SceneSettings

MODEL = Flag(
    "model", str, "A model folder, such as runs/demo/model, or a Hugging Face repo. Default: the general model."
)
LOOK_FOR = flags_of(GeneralSettings)["look_for"]
FOR_TRAINED = {"weights", "variant", *(field.name for field in fields(DecodeSettings))}
SPLIT = Flag("split", EvaluatedSplit, "Which pairs to score: test, val, train or all. Default: test.")
FLAGS = {"dataset", "data_dir", "data_url", "scenes", "limit", "name", "workdir", "weights", "metrics"}
FLAGS |= {"mask_classes", "class_field", "variant", "protocol", "empty_images"}
FLAGS |= {field.name for kind in (DecodeSettings, SceneSettings, Runtime) for field in fields(kind)}


def inherited(configured: dict[str, str]) -> dict[str, str]:
    """Gives those of RunAll's flags in `luigi.cfg` that an evaluation takes too."""
    return {name: text for name, text in configured.items() if name in FLAGS - {"name", "variant"}}


def check_model_flags(folder: Path | None, look_for: str, given: Iterable[str], normal: bool) -> None:
    """Each flag either acts or is refused."""
    if folder and kind_of(folder) == "trained":
        if look_for:
            raise R3NetError("--look-for is for the general model: a trained one has its own labels. Leave one out.")
        if normal:
            raise R3NetError("--normal is for the general model: a trained one needs a before image. Leave one out.")
    elif extra := sorted(FOR_TRAINED.intersection(given)):
        raise R3NetError(f"{dashed(extra[0])} is for a trained model. Add --model, or leave it out.")


def needs_before_image(folder: Path | None, controls: dict[str, Any]) -> bool:
    return "normal" not in controls and not (folder and kind_of(folder) == "normal")


def variant_address(folder: Path | None, given: str | None) -> str:
    """Finds the code that a model needs. Only a trained one that writes captions, and is not exported, needs any."""
    if not folder or is_exported(folder):
        return ""
    variant = stored_variant(read_model(folder), folder, given)
    return variant.source.address if variant else ""


def _of_model(options: Options, folder: Path | None, settings: dict[str, Any], variant: str | None) -> Options:
    run = replace(options.run, trained_model=str(folder.absolute()) if folder else "")
    options = replace(options, data=replace(options.data, **vars(restore(SceneSettings, settings))))
    if not folder or kind_of(folder) != "trained":
        names = restore(GeneralSettings, settings).look_for
        return replace(options, run=replace(run, from_images=True, look_for=names, weights="", variant_address=""))
    bundle = read_model(folder)
    name, own = bundle.model["variant"], bundle.model["options"]
    return replace(
        options,
        run=replace(run, from_images=is_exported(folder), variant_address=variant_address(folder, variant)),
        features=restore(FeatureSettings, bundle.backbone),
        variant=VariantSettings(name, own),
        model=restore(ModelSettings, own if name in LSTM_VARIANTS else {}),
        decode=restore(DecodeSettings, settings),
    )


def check_holds_no_model(run_dir: Path, folder: Path | None) -> None:
    is_trained_run = (run_dir / RUN).exists() and "train" in read_run(run_dir)["stages"]
    if is_trained_run or (folder and folder.resolve().is_relative_to(run_dir.resolve())):
        raise R3NetError(f"This would replace the model in {run_dir}. Give this run another --name.")


def evaluation_options(
    model: str, split: str, look_for: str, controls: dict[str, Any], configured: dict[str, str], given: dict[str, str]
) -> Options:
    if extra := sorted(given.keys() - FLAGS):
        raise R3NetError(f"Evaluate trains nothing, and the model decides the rest. Leave {dashed(extra[0])} out.")
    folder = find_model(model) if model else None
    check_model_flags(folder, look_for, given, "normal" in controls)
    texts = inherited(configured) | given
    options = resolve(
        {"name": f"{short_name(texts.get('dataset', '')).lower()}-{'evaluation' if model else 'general'}"} | texts
    )
    check_holds_no_model(options.run_dir, folder)
    settings = default_settings(folder) if folder else {}
    settings |= {name: value for name, value in options.settings.items() if name in texts}
    settings |= {"look_for": LOOK_FOR.parse(look_for)} if look_for else {}
    chosen = resolve_controls(controls, settings, needs_before := needs_before_image(folder, controls))
    data = replace(options.data, evaluated=SPLIT.parse(split or "test"), needs_before=needs_before)
    try:
        return _of_model(replace(options, data=data, controls=chosen), folder, settings, given.get("variant"))
    except ValueError as error:
        raise R3NetError(f"The model in {folder} can't be used: {error}." if folder else f"{error}.") from None
