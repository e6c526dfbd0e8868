"""Makes a data folder that is not there yet, by downloading or rendering. It appears whole or not at all."""

import shutil
import sys
from pathlib import Path

from filelock import FileLock

from artifacts.errors import R3NetError
from tasks.ingest.scan import expected_layout, read_annotations
from tasks.ingest.settings import DataSettings


def _fill(dataset: str, draft: Path, url: str | None, scenes: int, folder: Path) -> None:
    if dataset == "demo" and not url:
        from tasks.demo.dataset import write_dataset

        print(f"Rendering the demo dataset into {folder}", file=sys.stderr)
        write_dataset(draft, scenes)
        return

    from tasks.ingest.download import SOURCES, Source, fetch

    source = SOURCES.get(dataset, Source(""))
    try:
        if not (archive := url or source.archive):
            raise R3NetError(f"{folder} does not exist.")
        fetch(source, archive, draft, scratch=draft.parent)
        read_annotations(DataSettings(dataset), draft)  # type: ignore[arg-type]
    except R3NetError as error:
        links = " and ".join(filter(None, [source.home, source.archive]))
        cause = str(error).split(" Check --data-dir.")[0].replace(str(draft), "the archive")
        raise R3NetError(
            f"{cause}\nName the data's folder with --data-dir, or a mirror or a local archive with --data-url."
            + (f"\nThe dataset is published at {links}" if links else "")
            + f"\n{expected_layout(dataset, folder)}"
        ) from error


def obtain(dataset: str, folder: Path, url: str | None, scenes: int) -> None:
    if folder.exists():
        return
    scratch = folder.with_name(f".{folder.name}.partial")
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if folder.exists():
            return
        draft = scratch / "draft"
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        _fill(dataset, draft, url, scenes, folder)
        draft.rename(folder)
        shutil.rmtree(scratch)
