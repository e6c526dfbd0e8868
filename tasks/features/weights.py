"""Finds the backbone's weights on the Hugging Face hub."""

from pathlib import Path

from artifacts.errors import R3NetError

REPOSITORIES = {
    "resnet101": "timm/resnet101.tv_in1k",
    "resnet50": "timm/resnet50.a1_in1k",
    "resnet18": "timm/resnet18.a1_in1k",
    "dinov2_small": "facebook/dinov2-small",
}
FILE = "model.safetensors"


def downloaded_weights(backbone: str) -> Path | None:
    """Follows the hub's documented cache layout, since importing its client would slow every cached run."""
    from huggingface_hub.constants import HF_HUB_CACHE

    repository = Path(HF_HUB_CACHE, f"models--{REPOSITORIES[backbone].replace('/', '--')}")
    reference = repository / "refs/main"
    path = repository / "snapshots" / reference.read_text().strip() / FILE if reference.is_file() else None
    return path if path and path.is_file() else None


def fetch_weights(backbone: str) -> Path:
    if path := downloaded_weights(backbone):
        return path
    from huggingface_hub import hf_hub_download

    try:
        fetched = hf_hub_download(REPOSITORIES[backbone], FILE)
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise R3NetError(
            f"The {backbone} weights could not be downloaded from https://huggingface.co/{REPOSITORIES[backbone]} "
            f"({type(error).__name__}). Name a local file with --weights, or choose another --backbone."
        ) from error
    if not (path := downloaded_weights(backbone)):
        raise R3NetError(f"The hub's client put the weights in an unexpected place. Add --weights {fetched}")
    return path
