"""An exported model: an ONNX file for each of its networks, what else the model needs, and `export.json`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from r3net.artifacts.bundle import CONFIG, read_run_settings
from r3net.artifacts.digests import digest_bytes, digest_file, digest_value
from r3net.artifacts.errors import MachineError, R3NetError
from r3net.artifacts.files import read_json, read_versioned, write_json

FORMAT = 3  # 1 was always a trained model, with no controls in its settings; up to 2, a decoder was an LSTM
FILE = "export.json"
# A trained model's graphs → their names in an export.
GRAPHS = {
    "backbone": "backbone",
    "pair_encoder": "look",
    "summarise": "summarise",
    "step": "step",
    "region_head": "mark",
}
DINO, SIGLIP, HEAD, WORDS = "dino.onnx", "siglip.onnx", "head.safetensors", "words.safetensors"  # of the general one
ZONES = "zones"  # a folder: copies of the files that --ignore and --only named
CHECKED = (".onnx", ".onnx_data", ".safetensors")
Kind = Literal["trained", "general", "normal"]


class Export(NamedTuple):
    """The description of a trained model, beside its model folder's files."""

    graphs: dict[str, str]  # name → the digest of its file
    side: int  # of the backbone's images
    resampling: str
    precision: str  # of the backbone: fp32 or int8


class GeneralExport(NamedTuple):
    """The description of the general model, with or without normal images."""

    kind: str
    files: dict[str, str]  # name → digest
    precision: str


def is_exported(folder: Path) -> bool:
    return (folder / FILE).is_file()


def _edited(folder: Path) -> R3NetError:
    return MachineError(f"The files in {folder} are edited, or come from different models. Export the model again.")


def kind_of(folder: Path) -> Kind:
    """Gives the kind of any model folder, exported or not."""
    kind = read_versioned(folder / FILE, FORMAT).get("kind", "trained") if is_exported(folder) else "trained"
    if kind not in get_args(Kind):
        raise _edited(folder)
    return kind  # type: ignore[return-value]


def default_settings(folder: Path) -> dict[str, Any]:
    """Gives the settings of any model folder: its run's settings, and the controls that an export was given."""
    settings = read_run_settings(folder)
    for name in ("ignore", "only"):
        if isinstance(zones := settings.get(name), list):
            settings[name] = [str(folder.absolute() / z) if str(z).startswith(f"{ZONES}/") else z for z in zones]
    return settings


def graph_file(folder: Path, name: str) -> Path:
    return folder / f"{GRAPHS.get(name, name)}.onnx"


def weights_file(graph: Path) -> Path:
    return graph.with_suffix(".onnx_data")


def _damaged(file: Path) -> R3NetError:
    return MachineError(f"{file} is missing or damaged. Copy the folder again.")


def check_file(file: Path, digest: str | None) -> None:
    if not file.is_file() or digest_file(file) != digest:
        raise _damaged(file)


def read_checked(file: Path, digest: str | None) -> bytes:
    content = file.read_bytes() if file.is_file() else b""
    if digest_bytes(content) != digest:
        raise _damaged(file)
    return content


def _checksum(folder: Path, export: Export) -> str:
    """It ties the graphs to the model whose words they write."""
    return digest_value([export, read_json(folder / CONFIG)])


def write_export(folder: Path, side: int, resampling: str, precision: str) -> None:
    graphs = {name: digest_file(file) for name in GRAPHS.values() if (file := graph_file(folder, name)).exists()}
    export = Export(graphs, side, resampling, precision)
    about = {"format": FORMAT, "kind": "trained", **export._asdict(), "checksum": _checksum(folder, export)}
    write_json(folder / FILE, about)


def read_export(folder: Path) -> Export:
    content = read_versioned(folder / FILE, FORMAT)
    export = Export._make(map(content.get, Export._fields))
    if content.get("checksum") != _checksum(folder, export) or not export.graphs.keys() <= set(GRAPHS.values()):
        raise _edited(folder)
    return export


def with_whole_state(look: Callable[..., list[Any]], folder: Path) -> Callable[..., list[Any]]:
    """Up to format 2, the graph `look` ended with an LSTM's gates, and left out its four states, which start at 0."""
    import numpy as np

    def completed(*arrays: Any) -> list[Any]:
        outputs = look(*arrays)
        pairs, gates = outputs[-1].shape
        return [*outputs, *[np.zeros((pairs, gates // 4), np.float32)] * 4]

    return completed if read_versioned(folder / FILE, FORMAT)["format"] <= 2 else look


def write_general_export(folder: Path, kind: Kind, precision: str) -> None:
    files = {file.name: digest_file(file) for file in sorted(folder.iterdir()) if file.suffix in CHECKED}
    export = GeneralExport(kind, files, precision)
    write_json(folder / FILE, {"format": FORMAT, **export._asdict(), "checksum": digest_value(export)})


def read_general_export(folder: Path) -> GeneralExport:
    content = read_versioned(folder / FILE, FORMAT)
    export = GeneralExport._make(map(content.get, GeneralExport._fields))
    if content.get("checksum") != digest_value(export) or not isinstance(export.files, dict):
        raise _edited(folder)
    return export
