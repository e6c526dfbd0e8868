"""What a run reads from outside the cache: the dataset, the backbone, and a model trained earlier."""

from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.dag import CODE
from pipeline.flags.controls import ZONES, zone_file
from pipeline.flags.options import Options
from r3net.artifacts import bundle
from r3net.artifacts.code import LINKS, package_folders
from r3net.artifacts.digests import FileDigests, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import is_exported
from r3net.artifacts.files import files_in
from r3net.artifacts.pairs import PREPARED, Dataset, read_pairs
from r3net.backbones.hub import downloaded_weights, fetch_weights, find_blueprint
from r3net.controls import Controls
from r3net.io.files.formats import digest_with_sidecars
from r3net.io.files.paths import with_home
from r3net.model.backbones.catalogue import NAMED
from r3net.predictors.trained.folder import backbone_weights
from r3net.registry.names import VARIANTS
from r3net.registry.variants import Variant
from r3net.tasks.ingest.scan import scan

DATA_ENDINGS = (".json", ".txt", ".csv", ".tsv", ".npy", ".npz", ".safetensors")


@dataclass(frozen=True)
class Absent:
    """An input that does not exist yet: an earlier stage's output, "data", "weights" or "tagger"."""

    what: str


class Reads(NamedTuple):
    settings: dict[str, Any]
    inputs: dict[str, Any]
    sources: dict[str, Any]  # paths, or None; besides the stages that it needs

    def plus(self, other: "Reads") -> "Reads":
        return Reads(self.settings | other.settings, self.inputs | other.inputs, self.sources | other.sources)


def digest_folder(folder: Path, digests: FileDigests) -> str:
    """Digests a folder by its files' names and content, without hidden ones."""
    names = (path.relative_to(folder) for path in files_in(folder))
    shown = (name for name in names if not any(part.startswith(".") for part in name.parts))
    return digest_value({name.as_posix(): digests(folder / name) for name in shown})


def digest_model(folder: Path | None, digests: FileDigests) -> str:
    """With the package's own data files, which an export reads too. Code names the general model's weights."""
    packaged = (path for part in ("predictors", "text") for path in files_in(package_folders()["r3net"] / part))
    own = sorted(digests(path) for path in packaged if path.suffix in DATA_ENDINGS)
    if folder and is_exported(folder):
        return digest_value([digest_folder(folder, digests), own])
    return digest_value([digests(folder / name) for name in bundle.FILES] if folder else own)


def variant_reads(address: str) -> Reads:
    """A variant's code is in the keys of the stages that run it, and of no other variant's."""
    if not address:
        return Reads({}, {}, {})
    digest = CODE[address][LINKS] if address in VARIANTS else Variant(address).code()
    return Reads({}, {"variant code": digest}, {"variant": address})


class Inputs:
    def __init__(self, options: Options, digests: FileDigests) -> None:
        self.options, self.digests = options, digests
        self.trained_model = Path(options.run.trained_model) if options.run.trained_model else None

    @cached_property
    def dataset(self) -> Dataset | None:
        options = self.options
        return scan(options.data, options.data_dir, self.digests) if options.data_dir.exists() else None

    def take_prepared(self, ingested: Path) -> None:
        """Where ingest made pictures from rasters or tiles, those are what the later stages read."""
        if (ingested / PREPARED).exists():
            self.dataset = read_pairs(ingested)

    @cached_property
    def variant(self) -> Reads:
        return variant_reads(self.options.run.variant_address)

    def data(self, *parts: str) -> dict[str, Any]:
        return {part: self.dataset.digests[part] if self.dataset else Absent("data") for part in parts}

    def files(self, paths: list[Path]) -> str:
        return digest_value([self.digests(path) for path in paths])

    @cached_property
    def weights(self) -> Path | None:
        if self.options.run.from_images:
            return None
        named = self.options.run.weights
        if named and not Path(named).expanduser().is_file():
            raise R3NetError(f"--weights {named} is not a file. Check the path.")
        if self.trained_model:
            return backbone_weights(
                self.trained_model, bundle.read_bundle(self.trained_model), named or None
            ).absolute()
        return Path(named).expanduser().absolute() if named else downloaded_weights(self.options.features.backbone)

    @cached_property
    def backbone(self) -> dict[str, Any]:
        """The digest of its weights and, unless it is a named one, its blueprint."""
        name = self.options.features.backbone
        found: dict[str, Any] = {"weights": self.digests(self.weights) if self.weights else Absent("weights")}
        if name in NAMED:
            return found
        if self.trained_model:
            return found | {"blueprint": bundle.read_bundle(self.trained_model).backbone["blueprint"]}
        blueprint = find_blueprint(name, download=False)
        return found | {"blueprint": asdict(blueprint) if blueprint else Absent("weights")}

    def download_backbone(self) -> None:
        find_blueprint(self.options.features.backbone, download=True)
        if not self.weights:
            fetch_weights(self.options.features.backbone)

    @cached_property
    def first_model(self) -> Path | None:
        if not (named := self.options.run.init_from):
            return None
        folder = Path(named).expanduser().absolute()
        if self.weights and bundle.read_bundle(folder).backbone["weights"] != self.digests(self.weights):
            raise R3NetError(f"The model in {named} was trained on other backbone weights. Name those with --weights.")
        return folder


def control_reads(controls: Controls, digests: FileDigests) -> Reads:
    """A file or folder is in the key by its content, and its path is a source of the same name: "only 0", "normal"."""
    reads = Reads(asdict(controls) | {"normal": "", "defects": ""}, {}, {})
    for name in ZONES:
        reads.settings[name] = []
        for place, text in enumerate(getattr(controls, name)):
            if zone := zone_file(text):
                reads.inputs[f"{name} {place}"] = digest_with_sidecars(zone, digests)
                reads.sources[f"{name} {place}"] = zone.absolute()
            reads.settings[name].append("file" if zone else text)
    for name in (name for name in ("normal", "defects") if getattr(controls, name)):
        folder = with_home(getattr(controls, name)).absolute()
        reads.inputs[name], reads.sources[name] = digest_folder(folder, digests), folder
    return reads
