"""The store of immutable results: `cache/<stage>/<key>/`, each with a manifest."""

import json
import os
import platform
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from artifacts.digests import FileDigests, digest_file, digest_value
from artifacts.files import files_in, write_json
from artifacts.jobs import Build, Recipe

FORMAT = 1
MANIFEST = "manifest.json"
BUILD_SUFFIX = ".build"
LIBRARIES = (
    *("r3net", "torch", "torchvision", "numpy", "pillow", "luigi", "zarr", "numcodecs", "tensorstore"),
    *("safetensors", "spacy", "nltk", "pycocoevalcap"),
)


@dataclass(frozen=True)
class Entry:
    path: Path
    manifest: dict[str, Any]

    def digests(self, *names: str) -> str:
        """One digest of the named outputs."""
        return digest_value([self.manifest["outputs"][name] for name in names])


@cache
def library_versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in LIBRARIES}


def read_manifest(folder: Path) -> dict[str, Any] | None:
    """None if it is missing or damaged."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None
    sound = isinstance(manifest, dict) and manifest.pop("checksum", None) == digest_value(manifest)
    return manifest if sound and manifest["key"] == folder.name else None


def discard(folder: Path) -> None:
    """The manifest goes first, so that a half-removed entry never looks whole."""
    (folder / MANIFEST).unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)


class Cache:
    def __init__(self, workdir: Path | str) -> None:
        self.root = Path(workdir).absolute() / "cache"
        self.digests = FileDigests(self.root / "digests")

    def path(self, recipe: Recipe) -> Path:
        return self.root / recipe.stage / recipe.key

    def lock(self, name: str) -> FileLock:
        """The system frees it when its holder dies."""
        return FileLock(self.root / "locks" / name)

    def find(self, recipe: Recipe) -> Entry | None:
        return self.verified(self.path(recipe))

    def verified(self, folder: Path) -> Entry | None:
        """The entry in `folder`, if each of its files is as it was written."""
        manifest = read_manifest(folder)
        try:
            if manifest and all(self.digests(f"{folder}/{name}") == sha for name, sha in manifest["outputs"].items()):
                return Entry(folder, manifest)
        except FileNotFoundError:
            pass
        return None

    def build(self, recipe: Recipe, work: Callable[[Build], None], wait: bool = True) -> bool:
        """Runs `work` and publishes its result, unless another process has done so or (without `wait`) is at it."""
        lock = self.lock(recipe.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                return False
            print(f"{recipe.stage}: waiting for another run that is making the same result", file=sys.stderr)
            lock.acquire()
        try:
            if self.find(recipe):
                return False
            self._build(recipe, work)
            return True
        finally:
            lock.release()

    def _build(self, recipe: Recipe, work: Callable[[Build], None]) -> None:
        target = self.path(recipe)
        scratch = target.with_suffix(BUILD_SUFFIX)
        build = Build(scratch / "out", scratch, {})
        discard(target)
        discard(build.out)
        build.out.mkdir(parents=True)
        started = time.monotonic()
        try:
            work(build)
            manifest = {"format": FORMAT, "key": recipe.key, **asdict(recipe)}
            manifest["outputs"] = {p.relative_to(build.out).as_posix(): digest_file(p) for p in files_in(build.out)}
            manifest |= {"notes": build.notes, "versions": library_versions(), "platform": platform.platform()}
            manifest |= {"seconds": round(time.monotonic() - started, 2), "finished": datetime.now(UTC).isoformat()}
            write_json(build.out / MANIFEST, manifest | {"checksum": digest_value(manifest)})
            for path in files_in(build.out):
                with path.open("rb") as file:
                    os.fsync(file.fileno())
        except Exception:
            shutil.rmtree(build.out)
            raise
        build.out.rename(target)
        shutil.rmtree(scratch)
