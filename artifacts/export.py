"""An exported model: a model folder's files, an ONNX file for each of its graphs, and `export.json`."""

from pathlib import Path
from typing import NamedTuple

from r3net.artifacts.bundle import CONFIG
from r3net.artifacts.digests import digest_file, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import read_json, read_versioned, write_json

FORMAT = 1
FILE = "export.json"
GRAPHS = ("backbone", "look", "summarise", "step", "mark")


class Export(NamedTuple):
    graphs: dict[str, str]  # name → the digest of its file
    side: int  # of the backbone's images
    resampling: str
    precision: str  # of the backbone: fp32 or int8


def is_exported(folder: Path) -> bool:
    return (folder / FILE).is_file()


def graph_file(folder: Path, name: str) -> Path:
    return folder / f"{name}.onnx"


def _checksum(folder: Path, export: Export) -> str:
    """It ties the graphs to the model whose words they write."""
    return digest_value([export, read_json(folder / CONFIG)])


def write_export(folder: Path, side: int, resampling: str, precision: str) -> None:
    graphs = {name: digest_file(file) for name in GRAPHS if (file := graph_file(folder, name)).exists()}
    export = Export(graphs, side, resampling, precision)
    write_json(folder / FILE, {"format": FORMAT, **export._asdict(), "checksum": _checksum(folder, export)})


def read_export(folder: Path) -> Export:
    content = read_versioned(folder / FILE, FORMAT)
    export = Export._make(map(content.get, Export._fields))
    if content.get("checksum") != _checksum(folder, export) or not export.graphs.keys() <= set(GRAPHS):
        raise R3NetError(f"The files in {folder} are edited, or come from different models. Export the model again.")
    return export
