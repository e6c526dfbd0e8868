"""The store of immutable results: `cache/<stage>/<key>/`, each with a manifest."""

import json
import platform
import shutil
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from functools import cache, cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from r3net.artifacts.digests import FileDigests, digest_file, digest_value
from r3net.artifacts.files import atomically, files_in, write_json
from r3net.artifacts.recipe import Recipe

FORMAT = 1
MANIFEST = "manifest.json"
BUILD_SUFFIX = ".build"
INPUT_DIGESTS = "input-digests"  # of the files that `Predict` reads, which may be millions, so that only it loads them
LIBRARIES = (
    *("r3net", "torch", "timm", "transformers", "numpy", "pillow", "luigi", "zarr", "numcodecs", "tensorstore"),
    *("safetensors", "spacy", "nltk", "pycocoevalcap"),
)


@dataclass(frozen=True)
class Entry:
    path: Path
    manifest: dict[str, Any]

    def digests(self, *names: str) -> str:
        """One digest of the named outputs."""
        return digest_value([self.manifest["outputs"][name] for name in names])


@dataclass(frozen=True)
class Build:
    """A result in the making."""

    out: Path  # starts empty, and is published
    scratch: Path  # outlives an interruption, and is not published
    notes: dict[str, Any]  # for the manifest: the device, what `auto` became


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


def intact_manifest(folder: Path, digest: Callable[[str], str] = digest_file) -> dict[str, Any] | None:
    """The manifest, if each of its files is as it was written. A file that can't be read just now raises."""
    manifest = read_manifest(folder)
    try:
        if manifest and all(digest(f"{folder}/{name}") == sha for name, sha in manifest["outputs"].items()):
            return manifest
    except FileNotFoundError:
        pass
    return None


def discard(folder: Path) -> None:
    """The manifest goes first, so that a half-removed entry never looks whole."""
    (folder / MANIFEST).unlink(missing_ok=True)
    if folder.exists():
        shutil.rmtree(folder)


class Cache:
    def __init__(self, workdir: Path | str) -> None:
        self.root = Path(workdir).absolute() / "cache"

    @cached_property
    def digests(self) -> FileDigests:
        return FileDigests(self.root / "digests")

    def path(self, recipe: Recipe) -> Path:
        return self.root / recipe.stage / recipe.key

    def lock(self, name: str) -> FileLock:
        """The system frees it when its holder dies."""
        return FileLock(self.root / "locks" / name)

    def find(self, recipe: Recipe) -> Entry | None:
        return self.verified(self.path(recipe))

    def verified(self, folder: Path) -> Entry | None:
        manifest = intact_manifest(folder, self.digests)
        return Entry(folder, manifest) if manifest else None

    def manifests(self, stage: str) -> list[dict[str, Any]]:
        """Gives the manifests of all the stage's entries, unverified, newest first."""
        found = filter(None, map(read_manifest, self.root.glob(f"{stage}/*")))
        return sorted(found, key=lambda manifest: manifest["finished"], reverse=True)

    def build(self, recipe: Recipe, work: Callable[[Build], None], wait: bool = True) -> Build | None:
        """Runs `work` and publishes its result, unless another process has done so or (without `wait`) is at it."""
        lock = self.lock(recipe.key)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            if not wait:
                return None
            print(f"{recipe.stage}: waiting for another run that is making the same result", file=sys.stderr)
            lock.acquire()
        try:
            return None if self.find(recipe) else self._build(recipe, work)
        finally:
            lock.release()

    def _build(self, recipe: Recipe, work: Callable[[Build], None]) -> Build:
        target = self.path(recipe)
        scratch = target.with_suffix(BUILD_SUFFIX)
        build = Build(scratch / "out", scratch, {})
        discard(target)
        discard(build.out)
        build.out.mkdir(parents=True)
        started = time.monotonic()
        with atomically(target, build.out):
            work(build)
            manifest = {"format": FORMAT, "key": recipe.key, **asdict(recipe)}
            manifest["outputs"] = {p.relative_to(build.out).as_posix(): digest_file(p) for p in files_in(build.out)}
            manifest |= {"notes": build.notes, "versions": library_versions(), "platform": platform.platform()}
            manifest |= {"seconds": round(time.monotonic() - started, 2), "finished": datetime.now(UTC).isoformat()}
            write_json(build.out / MANIFEST, manifest | {"checksum": digest_value(manifest)})
        shutil.rmtree(scratch)
        return build
