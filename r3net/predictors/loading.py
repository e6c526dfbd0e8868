"""From a model's name to its `Predictor`. Each kind imports only the libraries that it needs."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import is_exported, kind_of
from r3net.artifacts.recipe import restore
from r3net.controls import Controls
from r3net.model.decoding.settings import DecodeSettings
from r3net.predictors.base import Predictor
from r3net.predictors.general.settings import GeneralSettings
from r3net.predictors.trained.folder import backbone_weights, read_model
from r3net.registry.variants import stored_variant

if TYPE_CHECKING:
    from r3net.predictors.trained.predictor import Networks


def _general(folder: Path | None, settings: dict[str, Any], device: str) -> Predictor:
    general, controls = restore(GeneralSettings, settings), restore(Controls, settings)
    from r3net.predictors.general.encoders import load_encoders

    if controls.normal or (folder and kind_of(folder) == "normal"):
        from r3net.predictors.normal.encoding import LAYER
        from r3net.predictors.normal.predictor import load_normal

        encoders = load_encoders(folder, device, LAYER)
        return load_normal(encoders, controls, folder, settings.get("bands") or (), settings.get("tile")).but(
            controls, general.look_for
        )
    from r3net.predictors.general.predictor import GeneralPredictor

    return GeneralPredictor(general, load_encoders(folder, device)).but(controls)


def _networks(folder: Path, bundle: Bundle, weights: str | Path | None, device: str, variant: str | None) -> "Networks":
    if is_exported(folder):
        if weights or device not in ("auto", "cpu"):
            raise R3NetError(f"{folder} has its own backbone, and runs on the CPU. Leave --weights and --device out.")
        from r3net.predictors.trained.exported import onnx_networks

        return onnx_networks(folder)
    from r3net.predictors.trained.networks import graph_modules, load_extractor, networks_of
    from r3net.runtime.devices import choose_device

    modules = graph_modules(bundle, chosen := choose_device(device), stored_variant(bundle, folder, variant))
    return networks_of(modules, load_extractor(bundle, backbone_weights(folder, bundle, weights), chosen))


def load_predictor(
    folder: Path | None, settings: dict[str, Any], weights: str | Path | None, device: str, variant: str | None = None
) -> Predictor:
    """With no folder, the general model's. `variant` is apart from the settings, since a folder gives those."""
    if folder is None or kind_of(folder) != "trained":
        if weights or "beam_size" in settings or variant:
            raise R3NetError(
                "--weights, --variant and --beam-size are for a trained model. Add --model, or leave them out."
            )
        return _general(folder, settings, device)
    for flag, own in (("look_for", "has its own labels"), ("normal", "needs a before image")):
        if settings.get(flag):
            name = flag.replace("_", "-")
            raise R3NetError(f"--{name} is for the general model: a trained one {own}. Leave one of them out.")
    from r3net.predictors.trained.predictor import TrainedPredictor

    bundle, decoding = read_model(folder), restore(DecodeSettings, settings)
    return TrainedPredictor(bundle, _networks(folder, bundle, weights, device, variant), decoding)
