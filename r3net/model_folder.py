"""Finds a trained model's folder, and the backbone that it was trained on."""

from pathlib import Path

from r3net.artifacts.bundle import Bundle, included_backbone, read_run_settings
from r3net.artifacts.digests import digest_file
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.artifacts.runs import MODEL, RUN
from r3net.backbones.hub import fetch_weights
from r3net.model.backbones.catalogue import REPOSITORY, Blueprint, source_of


def find_model(model: str | Path) -> Path:
    folder = Path(model).expanduser()
    if folder.exists():
        return folder / MODEL if (folder / RUN).exists() else folder
    # A mistyped path such as runs/dmeo is not sent to the hub.
    if isinstance(model, Path) or not REPOSITORY.fullmatch(model) or folder.parent.exists():
        raise R3NetError(
            f"{model} does not exist. Name a model folder, such as runs/demo/model, or a Hugging Face repo."
        )
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise R3NetError(
            f"{model} is not a folder, and could not be fetched from the Hugging Face hub ({type(error).__name__})."
        ) from error


def blueprint_of(backbone: dict) -> Blueprint:
    """From a bundle's `backbone`, which has the blueprint of any but a named one."""
    return source_of(backbone["backbone"]).blueprint or restore(Blueprint, backbone["blueprint"])


def backbone_weights(folder: Path, bundle: Bundle, named: str | Path | None) -> Path:
    if named is None and (included := included_backbone(folder)):
        path, digest = included
    else:
        revision = read_run_settings(folder).get("backbone_revision")
        path = fetch_weights(bundle.backbone["backbone"], revision) if named is None else Path(named).expanduser()
        digest = digest_file(path)
    if digest != bundle.backbone["weights"]:
        raise R3NetError(
            f"The model in {folder} was trained on other backbone weights than {path}. "
            f"Name the file with SHA-256 {bundle.backbone['weights']} with --weights."
        )
    return path
