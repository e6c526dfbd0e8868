"""A model folder: weights as safetensors, and everything else as JSON."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from r3net.artifacts.digests import digest_bytes, digest_file, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_versioned, write_json
from r3net.artifacts.vocabulary import Vocab

FORMAT = 1
CONFIG_FORMAT = 4  # 1 had no parts, 2 no directions, bands or ground size, and 3 no plug-ins
PARTS = ("regions", "phrases", "calibration", "familiarity")
CONFIG, WORDS, WEIGHTS = FILES = ("config.json", "vocabulary.json", "model.safetensors")
# The report adds these to a run's copy.
RUN_SETTINGS, CARD = "settings.json", "README.md"
BACKBONE, BACKBONE_ORIGIN = "backbone.safetensors", "backbone.json"
STORED_TENSORS = {"shrinkage": "excused"}  # a field of a part → its name in the file, where that differs


class Part(NamedTuple):
    """Something learned beside the caption network, in a file of its own."""

    config: dict[str, Any]
    tensors: bytes


@dataclass(frozen=True)
class Bundle:
    model: dict[str, Any]  # its "variant", the digest of that one's "code", its "options", and a `DataShape`
    backbone: dict[str, Any]  # the extraction settings, and the digest of the backbone's file as "weights"
    max_words: int
    vocabulary: Vocab
    weights: bytes  # no tensors, if it was trained without captions
    parts: dict[str, Part] = field(default_factory=dict)
    no_change: tuple[str, ...] = ()  # the training captions that say so, the most typical first
    side: int | None = None  # the usual longer side of the training images, in pixels
    metres_per_pixel: float | None = None  # of the training images, at that side
    caption_direction: str | None = None  # "appeared" or "gone", if the training captions hardly tell of the other


def bundle_files(folder: Path) -> list[Path]:
    """`FILES` hold the digests of the others."""
    return [folder / name for name in FILES] + [path for name in PARTS if (path := _part_file(folder, name)).exists()]


def _part_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.safetensors"


def write_bundle(folder: Path, bundle: Bundle) -> None:
    (folder / WEIGHTS).write_bytes(bundle.weights)
    for name, part in bundle.parts.items():
        _part_file(folder, name).write_bytes(part.tensors)
    config = {
        "format": CONFIG_FORMAT,
        "model": bundle.model,
        "backbone": bundle.backbone,
        "max_words": bundle.max_words,
    }
    config |= {"no_change": bundle.no_change, "side": bundle.side}
    config |= {"metres_per_pixel": bundle.metres_per_pixel, "caption_direction": bundle.caption_direction}
    config["parts"] = {
        name: part.config | {"sha256": digest_bytes(part.tensors)} for name, part in bundle.parts.items()
    }
    config |= {
        "weights_sha256": digest_bytes(bundle.weights),
        "vocabulary_sha256": digest_value(vars(bundle.vocabulary)),
    }
    write_json(folder / CONFIG, config)
    write_json(folder / WORDS, {"format": FORMAT, **vars(bundle.vocabulary)})


def _model_in(config: dict[str, Any]) -> dict[str, Any]:
    """Up to format 3, the options lay among the other keys, and the code was not recorded."""
    model = dict(config["model"])
    if config["format"] > 3:
        return model
    others = ("variant", "channels", "rows", "columns", "words", "skeleton_words")
    options = {name: model.pop(name) for name in list(model) if name not in others}
    return model | {"options": options, "code": None, "steps": config["max_words"] + 1}


def read_bundle(folder: Path) -> Bundle:
    if missing := [name for name in FILES if not (folder / name).is_file()]:
        raise R3NetError(f"{folder} is not a whole model folder: it lacks {', '.join(missing)}. Name a run's model/.")
    config, words = read_versioned(folder / CONFIG, CONFIG_FORMAT), read_versioned(folder / WORDS, FORMAT)
    weights = (folder / WEIGHTS).read_bytes()
    try:
        vocabulary = Vocab(words["words"], words["skeleton"])
        sound = digest_bytes(weights) == config["weights_sha256"] and len(vocabulary.words) == config["model"]["words"]
        sound &= len(vocabulary.skeleton) == config["model"]["skeleton_words"] and isinstance(config["backbone"], dict)
        sound &= all(isinstance(word, str) for word in vocabulary.words + vocabulary.skeleton)
        sound &= config.get("vocabulary_sha256") in (None, digest_value(vars(vocabulary)))  # format 1 has none
        listed = {name: config["parts"][name] for name in PARTS if name in config.get("parts", {})}
        parts = {name: Part(about, _part_file(folder, name).read_bytes()) for name, about in listed.items()}
        sound &= all(digest_bytes(part.tensors) == part.config.pop("sha256") for part in parts.values())
        later: dict[str, Any] = {name: config.get(name) for name in ("side", "metres_per_pixel", "caption_direction")}
        later["no_change"] = tuple(config.get("no_change", ()))
        bundle = Bundle(_model_in(config), config["backbone"], config["max_words"], vocabulary, weights, parts, **later)
    except (KeyError, TypeError, ValueError, AttributeError, FileNotFoundError):
        sound = False
    if not sound:
        raise R3NetError(
            f"The files in {folder} are damaged or edited, or come from different models. Copy the folder again."
        )
    return bundle


def tells_changes(bundle: Bundle) -> bool:
    """Whether its regions have a `change`. Those of release 0.2's models stay as they were, with none."""
    return "regions" in bundle.parts and "knows_direction" in bundle.parts["regions"].config


def write_part(folder: Path, name: str, part: Part) -> None:
    """Writes one on its own, in the cache."""
    _part_file(folder, name).write_bytes(part.tensors)
    write_json(folder / f"{name}.json", {"format": FORMAT, "config": part.config})


def read_part(folder: Path, name: str) -> Part:
    return Part(read_versioned(folder / f"{name}.json", FORMAT)["config"], _part_file(folder, name).read_bytes())


def write_run_settings(folder: Path, settings: dict[str, Any]) -> None:
    write_json(folder / RUN_SETTINGS, {"format": FORMAT, "settings": settings})


def read_run_settings(folder: Path) -> dict[str, Any]:
    """Empty for a bundle taken straight from the cache."""
    path = folder / RUN_SETTINGS
    settings = read_versioned(path, FORMAT).get("settings") if path.exists() else {}
    if not isinstance(settings, dict):
        raise R3NetError(f"{path} has no settings. Copy the folder again.")
    return settings


def write_backbone(folder: Path, tensors: bytes, origin: str) -> None:
    """`origin` is the digest of the file that the tensors came from."""
    (folder / BACKBONE).write_bytes(tensors)
    write_json(folder / BACKBONE_ORIGIN, {"format": FORMAT, "origin": origin, "sha256": digest_bytes(tensors)})


def included_backbone(folder: Path) -> tuple[Path, str] | None:
    """The folder's own backbone weights, if it has any, and the digest that names them."""
    if not (folder / BACKBONE_ORIGIN).exists():
        return None
    about, path = read_versioned(folder / BACKBONE_ORIGIN, FORMAT), folder / BACKBONE
    if not path.is_file() or digest_file(path) != about.get("sha256"):
        raise R3NetError(f"{path} is missing, or not the weights that the model was trained on. Copy the folder again.")
    return path, str(about.get("origin"))
