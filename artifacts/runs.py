"""`runs/<name>/`: the latest run of that name."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from r3net.artifacts.cache import MANIFEST, Cache, Entry, read_manifest
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.feature_index import read_index
from r3net.artifacts.files import read_versioned, write_json
from r3net.artifacts.history import LOG, TENSORBOARD
from r3net.artifacts.leases import Lease
from r3net.artifacts.pairs import Dataset, read_pairs
from r3net.artifacts.recipe import Recipe
from r3net.artifacts.saving import is_empty, publishing, record_of, warn_of_edits

FORMAT = 1
RUN, PROVENANCE = "run.json", "provenance.json"
EXPERIMENT, EXPERIMENT_FORMAT = "experiment.json", 1
REPORT, PICTURES, MODEL = "report.html", "report-pictures", "model"
PACE = ("rate", "rate_unit", "waiting", "validating", "checkpointing", "networks")  # a stage's notes of its speed


def check_run_folder(folder: Path, goal: str) -> None:
    """A run takes only a new or an empty folder, or one that its goal wrote before."""
    if not (record := record_of(folder)):
        if not is_empty(folder):
            raise R3NetError(f"{folder} exists, and is not an earlier run. Move it, or choose another --name.")
    elif record.kind != goal:
        raise R3NetError(f"{folder} holds a run of another goal. Move it, or choose another --name.")
    else:
        warn_of_edits(folder, record)


@contextmanager
def publishing_run(cache: Cache, folder: Path, goal: str, keeps_others: bool = False) -> Iterator[Path]:
    """Commands that publish a run of one name take turns."""
    with cache.lock(f"run-{digest_value(folder.name)[:24]}"), publishing(folder, goal, (), keeps_others) as draft:
        yield draft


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

    with publishing_run(cache, folder, "RunAll") as new:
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

    with publishing_run(lease.cache, folder, "Predict") as new:
        shutil.copytree(joined.path, new, ignore=shutil.ignore_patterns(MANIFEST), dirs_exist_ok=True)
        write_json(new / PROVENANCE, {"format": FORMAT, **provenance})
        write_json(new / RUN, {"format": FORMAT, "stages": stages, "files": [*joined.manifest["outputs"]], **about})


def mark_cached(cache: Cache, folder: Path) -> None:
    run = read_run(folder)
    stages = {stage: about | {"status": "cached", "seconds": 0.0} for stage, about in run["stages"].items()}
    if stages != run["stages"]:
        with publishing_run(cache, folder, "RunAll", keeps_others=True) as new:
            write_json(new / RUN, run | {"stages": stages})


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
