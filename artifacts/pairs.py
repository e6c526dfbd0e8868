"""`pairs.json`: a dataset in the one form that every stage reads."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from r3net.artifacts.digests import digest_value
from r3net.artifacts.files import read_versioned, write_json

FORMAT = 3  # 1 had no masks, boxes, groups or sizes; 2 had no classes, ignored pixels, spectra or originals
FILE = "pairs.json"
PREPARED = ".prepared"  # the folder beside it, with the pictures made from rasters and tiles
SPLITS = ("train", "val", "test")
UNCHANGED = "none"
UNSTORED = ("places", "drawing", "note")
IGNORED = 255  # in a mask with `classes`


Box = tuple[float, float, float, float, str | None]  # left, top, right, bottom in the after image, and a label


class Drawing(NamedTuple):
    """What a COCO file says of a pair's boxes, until ingest has applied it."""

    size: tuple[float, float] | None  # of the picture that they were drawn on
    outlines: list[list[Any] | None]  # one for each box


class Pair(NamedTuple):
    id: str
    split: str
    before: str  # relative to the data folder
    after: str
    captions: list[str]
    type: str | None = None
    facts: dict[str, Any] | None = None  # what changed and where, if the dataset says
    group: str | None = None
    mask: str | None = None
    boxes: list[Box] | None = None  # empty where nothing changed, and None where that is not known
    places: list[str] | None = None  # where its mask, then each box, was named: for messages, and not stored
    classes: list[str | None] | None = None  # the labels of the mask's values 1, 2, …; None if all but 0 is change
    spectra: str | None = None  # with --bands all, a .npy file of both images' values
    resolution: float | None = None  # metres to a pixel, on a map
    originals: tuple[str, str] | None = None  # the user's two files; None for a tile that ingest cut
    drawing: Drawing | None = None  # not stored
    note: str | None = None  # as in "have no file of labels": what ingest tells of all such pairs; not stored

    @property
    def unchanged(self) -> bool:
        return self.type == UNCHANGED

    @property
    def has_regions(self) -> bool:
        return self.mask is not None or self.boxes is not None

    @property
    def is_labelled(self) -> bool:
        return bool(self.captions) or self.has_regions

    @property
    def is_marked(self) -> bool:
        """Once ingested: ingest gives a pair whose mask is empty an empty list of boxes."""
        return self.has_regions and self.boxes != []


@dataclass(frozen=True)
class Dataset:
    pairs: list[Pair]
    images: dict[str, str]  # path → digest of the file; for an evaluation, of the test pairs alone
    masks: dict[str, str] = field(default_factory=dict)  # likewise
    sizes: dict[str, list[int]] = field(default_factory=dict)  # an image's digest → its upright width and height
    sidecars: dict[str, str] = field(default_factory=dict)  # the digests of rasters' other files; not stored
    leaks: list[str] = field(default_factory=list)  # warnings of what the splits share, before any tiling
    sources: dict[str, str] = field(default_factory=dict)  # an original that was prepared → digest, with its sidecars'
    warnings: list[str] = field(default_factory=list)  # of the labels and the splits

    def split(self, name: str) -> list[Pair]:
        return [pair for pair in self.pairs if pair.split == name]

    def image_digests(self, pairs: list[Pair]) -> list[tuple[str, str]]:
        return [(self.images[pair.before], self.images[pair.after]) for pair in pairs]

    def size(self, pair: Pair) -> tuple[int, int]:
        width, height = self.sizes[self.images[pair.after]]
        return width, height

    @cached_property
    def digests(self) -> dict[str, str]:
        """One digest for each part that some stage reads alone, such as "val captions"."""
        digests = {"paths": digest_value([(pair.before, pair.after, pair.mask, pair.group) for pair in self.pairs])}
        digests |= {"sidecars": digest_value(self.sidecars)} if self.sidecars else {}
        digests |= {"warnings": digest_value(self.warnings)} if self.warnings else {}
        for name in SPLITS:
            pairs = self.split(name)
            parts = {
                "ids": [pair.id for pair in pairs],
                "images": [
                    (self.images.get(pair.before), self.images.get(pair.after), *_more_of_images(pair))
                    for pair in pairs
                ],
                "originals": [
                    [self.sources.get(path) or self.images.get(path) for path in pair.originals or pair[2:4]]
                    for pair in pairs
                ],
                "captions": [pair.captions for pair in pairs],
                "captioned": [bool(pair.captions) for pair in pairs],
                "unchanged": [pair.unchanged if pair.type else None for pair in pairs],
                "regions": [
                    (self.masks.get(pair.mask or ""), pair.boxes, *(pair.classes or pair.drawing or []))
                    for pair in pairs
                ],
                "types": [(pair.type, pair.facts) for pair in pairs],
            }
            digests |= {f"{name} {part}": digest_value(value) for part, value in parts.items()}
        return digests


def _more_of_images(pair: Pair) -> list[str | float]:
    """A prepared file is named by its content."""
    return [value for value in (pair.spectra and Path(pair.spectra).name, pair.resolution) if value]


def write_pairs(folder: Path, dataset: Dataset) -> None:
    pairs = [{k: v for k, v in pair._asdict().items() if v is not None and k not in UNSTORED} for pair in dataset.pairs]
    files = {"images": dataset.images, "masks": dataset.masks, "sizes": dataset.sizes, "leaks": dataset.leaks}
    files |= {"sources": dataset.sources, "warnings": dataset.warnings}
    write_json(folder / FILE, {"format": FORMAT, "pairs": pairs, **files}, indent=None)


def read_pairs(folder: Path) -> Dataset:
    content = read_versioned(folder / FILE, FORMAT)
    pairs, images, masks = [Pair(**pair) for pair in content["pairs"]], content["images"], content.get("masks", {})
    pairs = [
        pair._replace(originals=(pair.originals[0], pair.originals[1])) if pair.originals else pair for pair in pairs
    ]
    if (folder / PREPARED).exists():  # these paths become absolute, so they hold whatever folder they are joined to

        def placed(path: str) -> str:
            return str(folder.absolute() / path) if path.startswith(f"{PREPARED}/") else path

        pairs = [
            pair._replace(
                before=placed(pair.before),
                after=placed(pair.after),
                mask=pair.mask and placed(pair.mask),
                spectra=pair.spectra and placed(pair.spectra),
            )
            for pair in pairs
        ]
        images, masks = ({placed(path): digest for path, digest in files.items()} for files in (images, masks))
    added = {name: content[name] for name in ("sizes", "leaks", "sources", "warnings") if name in content}
    return Dataset(pairs, images, masks, **added)
