"""Finds a backbone's files on the Hugging Face hub, or in its cache."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from r3net.artifacts.errors import MachineError, R3NetError
from r3net.artifacts.files import read_json
from r3net.model.backbones.catalogue import Blueprint, Source, source_of
from r3net.runtime.downloads import cause_of, is_busy, retried

WEIGHTS, CONFIG, PREPROCESSING = "model.safetensors", "config.json", "preprocessor_config.json"
RESAMPLINGS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")  # as Pillow numbers them


def _downloaded(source: Source, name: str) -> Path | None:
    """Finds the file by the cache's documented layout. The hub's own lookup takes a fifth of a cached run to import."""
    from huggingface_hub import constants

    repository = Path(constants.HF_HUB_CACHE, f"models--{source.repository.replace('/', '--')}")
    branch = repository / "refs" / source.revision
    file = repository / "snapshots" / (branch.read_text().strip() if branch.is_file() else source.revision) / name
    return file if file.is_file() else None


def fetch(source: Source, name: str) -> Path:
    from huggingface_hub import hf_hub_download

    download = partial(hf_hub_download, source.repository, name, revision=source.revision)
    try:  # the client itself resumes after a broken connection
        return _downloaded(source, name) or Path(retried(download, is_busy))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        home = f"https://huggingface.co/{source.repository}"
        places = " or ".join(filter(None, [f"{home}/resolve/{source.revision}/{name}", source.elsewhere]))
        local = f" Or fetch {places} on another machine, and name that file with --weights." if name == WEIGHTS else ""
        raise MachineError(
            f"{name} could not be downloaded from {home} ({cause_of(error)}). "
            f"Check the network, or choose another --backbone.{local}"
        ) from error


def downloaded_weights(backbone: str) -> Path | None:
    return _downloaded(source_of(backbone), WEIGHTS)


def fetch_weights(backbone: str, revision: str | None = None) -> Path:
    source = source_of(backbone)
    return fetch(replace(source, revision=revision or source.revision), WEIGHTS)


def _from_timm(config: dict) -> Blueprint:
    known = config.get("pretrained_cfg", config)
    resampling = known["interpolation"] if known.get("interpolation") in RESAMPLINGS else "bicubic"
    return Blueprint("timm", config, tuple(known["mean"]), tuple(known["std"]), resampling)


def _from_transformers(config: dict, steps: dict) -> Blueprint:
    normalises = steps.get("do_normalize", True)
    mean, deviation = (steps["image_mean"], steps["image_std"]) if normalises else ([0.0] * 3, [1.0] * 3)
    return Blueprint("transformers", config, tuple(mean), tuple(deviation), RESAMPLINGS[steps.get("resample", 2)])


def find_blueprint(backbone: str, download: bool) -> Blueprint | None:
    """None if its files are not on the disk, and are not to be downloaded."""
    source, find = source_of(backbone), fetch if download else _downloaded
    if source.blueprint or not (file := find(source, CONFIG)):
        return source.blueprint
    try:
        if "architecture" in (config := read_json(file)):
            return _from_timm(config)
        steps = find(source, PREPROCESSING)
        return _from_transformers(config, read_json(steps)) if steps else None
    except (KeyError, TypeError, IndexError):
        raise R3NetError(f"{backbone} does not say how to prepare its images. Choose another --backbone.") from None
