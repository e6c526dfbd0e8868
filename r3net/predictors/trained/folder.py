"""Finds a trained model's folder, and the backbone that it was trained on."""

import os
from pathlib import Path

from r3net.artifacts.bundle import CONFIG, Bundle, included_backbone, read_bundle, read_run_settings
from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.artifacts.runs import MODEL, RUN
from r3net.backbones.hub import fetch_weights
from r3net.backbones.settings import FeatureSettings
from r3net.io.files.paths import with_home
from r3net.model.additions.region_shape import RegionShape, Thresholds
from r3net.model.backbones.catalogue import REPOSITORY, Blueprint, source_of
from r3net.model.settings import MOST_WORDS, DataShape, ModelSettings
from r3net.registry.names import LSTM_VARIANTS
from r3net.runtime.downloads import cause_of, is_busy, retried


def find_model(model: str | Path) -> Path:
    folder = with_home(model)
    if os.path.exists(folder):
        return folder / MODEL if (folder / RUN).exists() else folder
    # A mistyped path such as runs/dmeo is not sent to the hub.
    if isinstance(model, Path) or not REPOSITORY.fullmatch(model) or os.path.exists(folder.parent):
        raise R3NetError(
            f"{model} does not exist. Name a model folder, such as runs/demo/model, or a Hugging Face repo."
        )
    from huggingface_hub import snapshot_download

    wanted = ["*.json", "*.safetensors", "*.onnx", "*.onnx_data", "zones/*", "normal.png"]
    try:
        return Path(retried(lambda: snapshot_download(model, allow_patterns=wanted), is_busy))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise R3NetError(
            f"{model} is not a folder, and could not be fetched from the Hugging Face hub ({cause_of(error)})."
        ) from error


def blueprint_of(backbone: dict) -> Blueprint:
    """Makes it from a bundle's `backbone`, which has the blueprint of any but a named one."""
    return source_of(backbone["backbone"]).blueprint or restore(Blueprint, backbone["blueprint"])


def _check_model(folder: Path, bundle: Bundle) -> None:
    """What an edited config.json gets wrong shows here, before any network is built from it."""
    try:
        if not isinstance(bundle.model["variant"], str) or not isinstance(bundle.model["options"], dict):
            raise ValueError("the variant must be text, and its options an object")
        if bundle.model["variant"] in LSTM_VARIANTS:
            restore(ModelSettings, bundle.model["options"])
        restore(FeatureSettings, bundle.backbone), blueprint_of(bundle.backbone)
        shape = restore(DataShape, bundle.model)
        if regions := bundle.parts.get("regions"):
            restore(RegionShape, regions.config), restore(Thresholds, regions.config.get("thresholds", {}))
        limits = [(bundle.max_words, MOST_WORDS), (bundle.side or 1, 10**6), (shape.rows, 1024), (shape.columns, 1024)]
        if not all(
            isinstance(number, int) and 0 < number <= most
            for number, most in [*limits, (shape.channels, 10**5), (shape.steps, MOST_WORDS + 1)]
        ):
            raise ValueError("max_words, side, rows, columns or channels is out of range")
        if not all(isinstance(text, str) for text in (*bundle.no_change, bundle.backbone["weights"])):
            raise ValueError("no_change and the backbone's weights must be text")
        if bundle.metres_per_pixel is not None and not 1e-9 < bundle.metres_per_pixel < 1e9:
            raise ValueError("metres_per_pixel is out of range")
        if bundle.caption_direction not in (None, "appeared", "gone"):
            raise ValueError('caption_direction must be "appeared", "gone" or null')
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        cause = error if isinstance(error, ValueError) else f"a setting is missing ({error})"
        raise R3NetError(f"{folder / CONFIG} can't be used: {cause}. Copy it again, or upgrade r3net.") from None


def read_model(folder: Path) -> Bundle:
    _check_model(folder, bundle := read_bundle(folder))
    return bundle


def backbone_weights(folder: Path, bundle: Bundle, named: str | Path | None) -> Path:
    if named is None and (included := included_backbone(folder)):
        path, digest = included
    else:
        revision = read_run_settings(folder).get("backbone_revision")
        path = fetch_weights(bundle.backbone["backbone"], revision) if named is None else with_home(named)
        if not path.is_file():
            raise R3NetError(f"--weights {named} is not a file. Check the path.")
        digest = digest_file(path)
    if digest != bundle.backbone["weights"]:
        raise R3NetError(
            f"The model in {folder} was trained on other backbone weights than {path}. "
            f"Name the file with SHA-256 {bundle.backbone['weights']} with --weights."
        )
    return path
