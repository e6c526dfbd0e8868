"""`--draft`: writes the draft, and says what to do next."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.terminal.tables import printable
from r3net.outputs.draft import MARK, Draft, new_draft

if TYPE_CHECKING:
    from r3net import Caption


class CaptionDraft:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft

    def add(self, name: str, row: dict[str, str], images: tuple[Path, Path], caption: "Caption") -> None:
        """With `--normal`, the before image is the nearest good one."""
        kept = {column: row.get(column, "") for column in ("group", "split")}
        self.draft.add(name, images, caption.size, caption.regions, caption.text, **kept)


@contextmanager
def drafting(folder: Path) -> Iterator[CaptionDraft]:
    with new_draft(folder) as draft:
        yield CaptionDraft(draft)
    command = f"luigi --module pipeline RunAll --dataset custom --data-dir {shlex.quote(str(folder))}"
    counts = f"{len(draft.coco.annotations):,} outlines in {len(draft.rows):,} pairs"
    print(printable(f"{folder} has a {MARK} draft: {counts}. Correct it, then run: {command}"), file=sys.stderr)
