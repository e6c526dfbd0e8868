"""Makes a data folder that is not there yet, by downloading or rendering. It appears whole or not at all."""

import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.saving import new_folder
from r3net.tasks.ingest.scan import MissingAnnotations, expected_layout, read_annotations
from r3net.tasks.ingest.settings import DEMOS, DataSettings
from r3net.tasks.ingest.sources import SOURCES, Archive, where_to_get


def _make(folder: Path, fill: Callable[[Path, Path], None]) -> None:
    """`fill` gets a draft of the folder, and a place for downloads that outlives a failure."""
    downloads = folder.with_name(f".{folder.name}.partial")
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.exists():
            downloads.mkdir(exist_ok=True)
            with new_folder(folder) as draft:
                fill(draft, downloads)
            shutil.rmtree(downloads)


def _download(dataset: str, folder: Path, url: str | None) -> None:
    from r3net.tasks.ingest.download import fetch

    source = SOURCES.get(dataset, Archive(""))
    archive = url or source.archive

    def fill(draft: Path, downloads: Path) -> None:
        fetch(source, archive, draft, downloads)
        try:
            read_annotations(DataSettings(dataset), draft)
        except MissingAnnotations as error:
            raise R3NetError(f"{archive} has no {error.name}.") from None

    try:
        if not archive:
            raise R3NetError(f"{folder} does not exist.")
        _make(folder, fill)
    except R3NetError as error:
        lines = [str(error), "Name the data's folder with --data-dir, or a mirror or a local archive with --data-url."]
        raise R3NetError(
            "\n".join([*lines, *where_to_get(dataset), expected_layout(dataset, folder)]).strip()
        ) from error


def obtain(dataset: str, folder: Path, url: str | None, scenes: int) -> None:
    if folder.exists():
        return
    if dataset not in DEMOS or url:
        _download(dataset, folder, url)
        return
    from r3net.rendering.demo.dataset import captioned_scene, write_dataset
    from r3net.rendering.demo_hard import changes as hard

    print(f"Rendering the {dataset} dataset into {folder}", file=sys.stderr)
    draw = captioned_scene if dataset == "demo" else hard.captioned_scene
    _make(folder, lambda draft, _: write_dataset(draft, scenes, draw))
