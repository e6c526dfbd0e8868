"""The options of `Evaluate`, most of which the model decides."""

from dataclasses import fields, replace

from pipeline.flags import Flag, dashed
from pipeline.options import Options, resolve
from r3net.artifacts.bundle import read_bundle, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.artifacts.runs import RUN, read_run
from r3net.backbones.settings import FeatureSettings
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.settings import ModelSettings
from r3net.model_folder import find_model
from r3net.runtime import Runtime
from r3net.scenes.settings import SceneSettings
from r3net.tasks.ingest.settings import EvaluatedSplit

MODEL = Flag("model", str, "A model folder, such as runs/demo/model, or a Hugging Face repo. Required.")
SPLIT = Flag("split", EvaluatedSplit, "Which pairs to score: test, val, train or all. Default: test.")
FLAGS = {"dataset", "data_dir", "data_url", "scenes", "limit", "name", "workdir", "weights", "metrics"}
FLAGS |= {field.name for kind in (DecodeSettings, SceneSettings, Runtime) for field in fields(kind)}


def evaluation_options(model: str, split: str, configured: dict[str, str], given: dict[str, str]) -> Options:
    if not model:
        raise R3NetError("Evaluate needs --model, a model folder such as runs/demo/model.")
    if extra := sorted(given.keys() - FLAGS):
        raise R3NetError(f"Evaluate trains nothing, and the model decides the rest. Leave {dashed(extra[0])} out.")
    folder = find_model(model)
    bundle = read_bundle(folder)
    texts = {name: text for name, text in configured.items() if name in FLAGS - {"name"}} | given
    options = resolve({"name": f"{texts.get('dataset', '').lower()}-evaluation"} | texts)
    is_trained_run = (options.run_dir / RUN).exists() and "train" in read_run(options.run_dir)["stages"]
    if is_trained_run or folder.resolve().is_relative_to(options.run_dir.resolve()):
        raise R3NetError(f"This would replace the model in {options.run_dir}. Give the evaluation another --name.")
    typed = {name: value for name, value in options.settings.items() if name in texts}
    settings = read_run_settings(folder) | typed
    try:
        return replace(
            options,
            data=replace(
                options.data, evaluated=SPLIT.parse(split or "test"), **vars(restore(SceneSettings, settings))
            ),
            run=replace(options.run, trained_model=str(folder.absolute())),
            features=restore(FeatureSettings, bundle.backbone),
            model=restore(ModelSettings, bundle.model),
            decode=restore(DecodeSettings, settings),
        )
    except ValueError as error:
        raise R3NetError(f"The model in {folder} can't be used: {error}.") from None
