"""What a model found, as a `custom` dataset for a person to correct."""

import csv
import shutil
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from PIL import ExifTags, Image

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import write_json
from r3net.artifacts.saving import folded, new_folder
from r3net.io.files.formats import driver_of, sidecars_of
from r3net.io.files.tables import as_cell
from r3net.io.pictures.images import load_image
from r3net.outputs.coco import CocoFile
from r3net.regions.region import Region

FORMAT = 1
MARK = "model-labelled"
LONGEST_NAME = 60
README = f"""# A {MARK} draft

r3net found these changes, and nobody has checked them. Scores on them tell only how well a model copies that one.

1. Open `after/` with `boxes.json` (COCO) in CVAT or Label Studio. `before/` has the earlier images.
2. Correct the outlines and their labels, export them as COCO, and save that file here as `boxes.json`.
3. Check what r3net reads: `luigi --module pipeline Ingest --dataset custom --data-dir THIS_FOLDER`
4. Train: the same command, with `RunAll` in place of `Ingest`.

An image that the export leaves out is unlabelled, and is not trained on.
To train on words too, correct the column `suggested_caption` in `pairs.csv`, and rename it `caption`.
"""


def _copy(source: Path, folder: Path, name: str) -> str:
    """Labelling tools disagree on EXIF's turns, and do not open HEIC, so such pictures become upright PNGs."""
    folder.mkdir(exist_ok=True)
    if driver_of(source):
        for sidecar in sidecars_of(source):
            shutil.copyfile(sidecar, folder / (name + sidecar.name[len(source.stem) :].lower()))
    else:
        with Image.open(source) as image:
            is_plain = image.format in ("JPEG", "PNG") and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if not is_plain:
            load_image(source).save(folder / f"{name}.png", compress_level=1)
            return f"{name}.png"
    return Path(shutil.copyfile(source, folder / (name + source.suffix.lower()))).name


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder, self.coco = folder, CocoFile()
        self.rows: list[dict[str, str]] = []
        self.befores: dict[Path, list[dict[str, str]]] = defaultdict(list)  # with the rows that each is of

    def add(
        self,
        name: str,
        images: tuple[Path, Path],
        size: tuple[int, int],
        regions: Sequence[Region],
        text: str,
        group: str = "",
        split: str = "",
    ) -> None:
        """`name` is safe as a file's, and no other pair has it. `size` is the after image's."""
        after = _copy(images[1], self.folder / "after", name)
        cells = {"group": as_cell(group), "split": as_cell(split), "suggested_caption": as_cell(text), "labels": MARK}
        self.rows.append({"id": name, "before": "", "after": f"after/{after}", **cells})
        self.befores[images[0].resolve()].append(self.rows[-1])
        self.coco.add(after, size, regions)

    def _copy_befores(self) -> None:
        """One that several pairs share stays one file, under its own name."""
        taken = {folded(row["id"]) for row in self.rows}
        for source, rows in self.befores.items():
            name, count = rows[0]["id"], 0
            while len(rows) > 1 and folded(name) in taken:
                count += 1
                name = (source.stem[:LONGEST_NAME].strip(". ").replace("\\", "_") or "reference") + f"+{count}" * (
                    count > 1
                )
            taken.add(folded(name))
            copy = _copy(source, self.folder / "before", name)
            for row in rows:
                row["before"] = f"before/{copy}"

    def finish(self) -> None:
        self._copy_befores()
        with (self.folder / "pairs.csv").open("w", newline="", encoding="utf-8", errors="replace") as file:
            columns = [column for column in self.rows[0] if any(row[column] for row in self.rows)]
            writer = csv.DictWriter(file, columns, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(self.rows)
        info = {"description": f"A {MARK} draft, by r3net", "format": FORMAT}
        write_json(self.folder / "boxes.json", self.coco.as_json(info))
        (self.folder / "README.md").write_text(README, encoding="utf-8")


@contextmanager
def new_draft(folder: Path) -> Iterator[Draft]:
    """The folder appears whole or not at all, and only one command at a time may make it."""
    with new_folder(folder) as new:
        yield (draft := Draft(new))
        if not draft.rows:
            raise R3NetError(f"No pair could be read, so {folder} was not written. Mend the errors above.")
        draft.finish()
