"""Finds the backbone's weights on the Hugging Face hub."""

from pathlib import Path

from artifacts.errors import R3NetError

REPOSITORIES = {
    "resnet101": "timm/resnet101.tv_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
}
FILE = "model.safetensors"


def downloaded_weights(backbone: str) -> Path | None:
    """Never touches the network."""
    from huggingface_hub import try_to_load_from_cache

    path = try_to_load_from_cache(REPOSITORIES[backbone], FILE)
    return Path(path) if isinstance(path, str) else None


def fetch_weights(backbone: str) -> Path:
    if path := downloaded_weights(backbone):
        return path
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORIES[backbone], FILE))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise R3NetError(
            f"The {backbone} weights could not be downloaded from https://huggingface.co/{REPOSITORIES[backbone]} "
            f"({type(error).__name__}). Name a local file with --weights, or choose another --backbone."
        ) from error
