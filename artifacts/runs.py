"""`runs/<name>/`: the latest run of that name, replaced as a whole."""

import shutil
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from r3net.artifacts.cache import MANIFEST, Cache, Entry, read_manifest
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.feature_index import read_index
from r3net.artifacts.files import json_text, read_versioned, write_atomically, write_json
from r3net.artifacts.history import LOG, TENSORBOARD
from r3net.artifacts.leases import Lease
from r3net.artifacts.pairs import Dataset, read_pairs
from r3net.artifacts.recipe import Recipe

FORMAT = 1
RUN, PROVENANCE = "run.json", "provenance.json"
EXPERIMENT, EXPERIMENT_FORMAT = "experiment.json", 1
REPORT, PICTURES, MODEL = "report.html", "report-pictures", "model"
PACE = ("rate", "rate_unit", "waiting", "validating", "checkpointing", "networks")  # a stage's notes of its speed
# Ours, though not every run has them.
OPTIONAL = ("table2.csv", "table5.csv", "accuracy.csv", LOG, TENSORBOARD, MODEL, PICTURES)


def _stored(folder: Path) -> dict[str, Any]:
    """A run whose run.json is damaged is replaced like any other."""
    try:
        return read_run(folder)
    except (R3NetError, OSError):
        return {}


def check_replaceable(folder: Path, marker: str = RUN, last_stage: str = "report") -> None:
    """Only a folder that r3net made is ever replaced. It is known by `marker`, or by the provenance beside it."""
    if (stages := _stored(folder).get("stages")) and last_stage not in stages:
        raise R3NetError(f"{folder} holds a run of another goal. Move it, or choose another --name.")
    is_ours = any((folder / name).exists() for name in (marker, PROVENANCE))
    if folder.exists() and not is_ours and (folder.is_file() or any(folder.iterdir())):
        raise R3NetError(f"{folder} exists, and is not an earlier run. Move it, or choose another --name.")


def replace_folder(cache: Cache, folder: Path, fill: Callable[[Path], None]) -> None:
    """Fills a new folder and swaps it in, so `folder` never mixes two runs. Files that the user added stay."""
    new, old = (folder.with_name(f".{folder.name}.{age}") for age in ("new", "old"))
    with cache.lock(f"run-{digest_value(folder.name)[:24]}"):
        if old.exists() and not folder.exists():  # killed between the two renames
            old.rename(folder)
        _retire(old, folder)
        shutil.rmtree(new, ignore_errors=True)
        new.mkdir()
        fill(new)
        if folder.exists():
            folder.rename(old)
        new.rename(folder)
        _retire(old, folder)


def _retire(old: Path, folder: Path) -> None:
    if old.exists():
        ours = tuple(_stored(old).get("files", ()))  # with what a GIS keeps beside them, such as mask.tif.aux.xml
        for path in old.iterdir():
            if not (folder / path.name).exists() and path.name not in OPTIONAL and not path.name.startswith(ours):
                path.rename(folder / path.name)
        shutil.rmtree(old)


def publish_run(
    cache: Cache,
    folder: Path,
    entries: dict[str, Entry],
    ran: dict[str, float],
    about: dict[str, Any],
    amend: Callable[[Path], None],
) -> None:
    """`ran` has the seconds of each stage that this command ran. `about` joins run.json, before `amend` runs."""
    stages = {
        stage: {
            "status": "ran" if stage in ran else "cached",
            "key": entry.manifest["key"],
            "seconds": round(ran.get(stage, 0.0), 2),
            "path": entry.path.relative_to(cache.root.parent).as_posix(),
            **{name: entry.manifest["notes"][name] for name in PACE if name in entry.manifest["notes"]},
        }
        for stage, entry in entries.items()
    }
    index = read_index(entries["features"].path) if "features" in entries else {}
    shards = {shard.name: read_manifest(shard) or {} for shard in index}
    provenance = {
        "stages": {stage: entry.manifest for stage, entry in entries.items()},
        "feature_shards": {
            key: {part: shard.get(part) for part in ("notes", "versions")} for key, shard in shards.items()
        },
    }

    def fill(new: Path) -> None:
        shutil.copytree(entries["report"].path, new, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)
        if trained := entries.get("train"):
            shutil.copytree(trained.path / TENSORBOARD, new / TENSORBOARD)
            shutil.copy(trained.path / LOG, new)
        if reinforced := entries.get("reinforce"):
            shutil.copytree(reinforced.path / TENSORBOARD, new / TENSORBOARD / "reinforce")
            with (new / LOG).open("a") as log:
                log.write(f"\nFine-tuning on CIDEr\n{(reinforced.path / LOG).read_text()}")
        write_json(new / PROVENANCE, {"format": FORMAT, **provenance})
        write_json(new / RUN, {"format": FORMAT, "stages": stages, **about})
        amend(new)

    replace_folder(cache, folder, fill)


def publish_prediction(
    lease: Lease, folder: Path, whole: Recipe, shards: list[Path], joined: Entry, about: dict[str, Any]
) -> None:
    """`whole` is the part of their recipe that all shards share."""
    ran, computed, root = lease.work_done(), lease.times_worked("predict"), lease.cache.root
    stages: dict[str, dict[str, Any]] = {
        stage: {"status": "ran" if stage in ran else "cached", "key": key, "seconds": round(ran.get(stage, 0.0), 2)}
        for stage, key in {"predict": whole.key, "join": joined.manifest["key"]}.items()
    }
    stages["predict"] |= {"shards": len(shards), "computed": computed, "cached": len(shards) - computed}
    stages["predict"] |= {"rate": round(computed / ran["predict"], 3), "rate_unit": "shards"} if computed else {}
    stages["predict"]["path"] = (root / "predict").relative_to(root.parent).as_posix()
    stages["join"]["path"] = joined.path.relative_to(root.parent).as_posix()
    manifests = {"predict": {"key": whole.key, **asdict(whole)}, "join": joined.manifest}
    provenance = {"stages": manifests, "feature_shards": {}, "shards": [shard.name for shard in shards]}

    def fill(new: Path) -> None:
        shutil.copytree(joined.path, new, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)
        write_json(new / PROVENANCE, {"format": FORMAT, **provenance})
        write_json(new / RUN, {"format": FORMAT, "stages": stages, "files": [*joined.manifest["outputs"]], **about})

    replace_folder(lease.cache, folder, fill)


def mark_cached(folder: Path) -> None:
    run = read_run(folder)
    stages = {stage: about | {"status": "cached", "seconds": 0.0} for stage, about in run["stages"].items()}
    if stages != run["stages"]:
        write_atomically(folder / RUN, json_text(run | {"stages": stages}).encode())


def read_run(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / RUN, FORMAT)


def read_provenance(folder: Path) -> dict[str, Any]:
    return read_versioned(folder / PROVENANCE, FORMAT)


def setting(value: Any) -> str:
    """A stored setting, as it is typed."""
    return ",".join(map(str, value)) if isinstance(value, list) else "–" if value is None else str(value)


def read_run_data(model: Path) -> tuple[Dataset, Path]:
    """The pairs that a model was trained on, and their folder, if it still lies in its run's folder."""
    folder = model.resolve().parent
    try:
        run = read_run(folder)
        return read_pairs(folder.parent / run["stages"]["ingest"]["path"]), Path(run["data_dir"])
    except (R3NetError, KeyError):
        raise R3NetError(f"The data of {model} was not found. Repeat its RunAll, and name that run's model/.") from None
