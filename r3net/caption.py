"""What a model says of one pair. It knows its images, and can serialise, save and draw itself."""

import os
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.saving import save
from r3net.io.files.formats import Bands
from r3net.io.files.paths import with_home
from r3net.io.pictures.sources import Snapshot
from r3net.io.scene import Scene
from r3net.outputs.figure import outlined, side_by_side, under_attention, under_heat
from r3net.regions.change import Change
from r3net.regions.detections import Detections
from r3net.regions.region import Region, painted, ranked

if TYPE_CHECKING:
    from r3net.io.rasters.place import Place

PREVIEW_SIDE = 1280
MASK_ENDINGS = (".png", ".tif", ".tiff")


class Origin(NamedTuple):
    """Where a caption's images are, and how they were read."""

    images: tuple[Snapshot, Snapshot] | None  # None for a scene that the caller opened
    before_size: tuple[int, int]
    bands: Bands = ()
    nodata: float | None = None
    place: "Place | None" = None


@dataclass(frozen=True, eq=False)
class Caption:
    text: str
    size: tuple[int, int]
    """The width and height of the upright after image, in whose pixels the regions are."""
    detections: Detections = field(default_factory=Detections)
    score: float = 0.0
    """How strongly the pair changed. Only one model's scores can be compared."""
    attention: np.ndarray = field(default_factory=lambda: np.zeros((2, 1, 1), np.float32), repr=False)
    """(2, rows, columns), from 0 to 1, over the whole of each image."""
    skeleton: dict[str, float] = field(default_factory=dict)
    """Each skeleton word's probability, highest first. Empty for variants without a skeleton."""
    change_probability: float | None = None
    """From 0 to 1, calibrated on validation. None from a model that has never seen both kinds of pair."""
    unfamiliar: bool | None = None
    """Whether the images are unlike the training images. None from a model that can't tell."""
    warnings: list[str] = field(default_factory=list)
    skipped: np.ndarray | None = field(default=None, repr=False)
    """Like the mask: true where it was not compared. None if all of it was."""
    beta: np.ndarray | None = field(default=None, repr=False)
    """(steps, 3): each word's weight on before, difference and after, if a decoder wrote the text."""
    reference: Path | None = field(default=None, repr=False)
    """The normal image that stands in for the before image."""
    threshold: float | None = None
    """With normal images: the score from which a part is rejected."""
    origin: Origin | None = field(default=None, repr=False)
    doubt: str | None = field(default=None, repr=False)
    """What keeps the model from ruling out a change, as in "cloud hides much of the ground"."""

    @cached_property
    def regions(self) -> list[Region]:
        """What the model holds to be a change, highest score first."""
        return self.detections.regions

    @cached_property
    def changes(self) -> list[Change]:
        """What happened to which thing, the most important first."""
        return self.detections.changes

    @cached_property
    def mask(self) -> np.ndarray:
        """Booleans (height, width) of the after image: true where it changed."""
        return painted(self.regions, self.size)

    @property
    def changed(self) -> bool:
        return bool(self.detections)

    @property
    def verdict(self) -> Literal["changed", "unchanged", "uncertain"]:
        """It is "uncertain" where no change was found, but the model could not judge enough to say there is none."""
        return "changed" if self.changed else "uncertain" if self.doubt else "unchanged"

    @property
    def hidden(self) -> int:
        """How many changes `look_for` left out."""
        return len(self.detections.hidden)

    @property
    def attention_before(self) -> np.ndarray:
        return self.attention[0]

    @property
    def attention_after(self) -> np.ndarray:
        return self.attention[1]

    @property
    def compared(self) -> float:
        """The share of the after image that was compared."""
        return 1.0 if self.skipped is None else 1 - int(np.count_nonzero(self.skipped)) / self.skipped.size

    def findings(self) -> dict[str, Any]:
        """The keys of `to_dict` but the caption."""
        return {
            "changed": self.changed,
            "verdict": self.verdict,
            "score": round(self.score, 6),
            **({} if self.threshold is None else {"threshold": round(self.threshold, 6)}),
            "change_probability": None if self.change_probability is None else round(self.change_probability, 4),
            "unfamiliar": self.unfamiliar,
            "changes": [change.as_json() for change in self.changes],
            "regions": [region.as_json() for region in self.regions],
            "hidden": self.hidden,
            "compared": min(round(self.compared, 4), 1.0 if self.skipped is None else 0.9999),
            "warnings": list(self.warnings),
        }

    def to_dict(self, in_full: bool = False) -> dict[str, Any]:
        """A line of `r3net caption`, for JSON. In full, it has the skeleton and the attention maps too."""
        line: dict[str, Any] = {"caption": self.text, **self.findings()}
        if self.origin and (place := self.origin.place) and place.is_on_earth:
            from r3net.outputs.maps import totals  # ordinary pictures do without GDAL

            line["totals"] = totals(self.regions, place, self.size, self.compared)
        if in_full:
            line["skeleton"] = {word: round(probability, 4) for word, probability in self.skeleton.items()}
            for name in ("attention_before", "attention_after"):
                line[name] = getattr(self, name).astype(float).round(5).tolist()
        return line

    def save_mask(self, path: str | os.PathLike) -> None:
        """255 where it changed: a PNG, or a TIFF with the after image's georeference."""
        path = with_home(path)
        if path.suffix.lower() not in MASK_ENDINGS:
            raise R3NetError(f"{path} must end in one of {', '.join(MASK_ENDINGS)}.")
        if path.suffix.lower() == ".png":
            save(path, Image.fromarray(self.mask).convert("L").save)
        else:
            save(path, self.write_tiff)

    def write_tiff(self, path: Path) -> None:
        from r3net.outputs.geotiff import blocks_of, write_mask  # ordinary pictures do without GDAL

        write_mask(path, self.size, self._origin().place, blocks_of(self.mask, self.skipped))

    def to_geojson(self) -> dict[str, Any]:
        """The regions as polygons in longitude and latitude. The after image needs a georeference."""
        from r3net.outputs.maps import as_geojson, check_placed

        origin = self._origin()
        name = origin.images[1] if origin.images and isinstance(origin.images[1], os.PathLike) else "The after image"
        return as_geojson(self.regions, check_placed(origin.place, name), self.size, self.compared)

    def write_geojson(self, path: Path) -> None:
        from r3net.outputs.vectors import GeoJson

        collection = self.to_geojson()
        with closing(GeoJson(path)) as file:
            for feature in collection["features"]:
                file.add(feature)
            file.finish(collection["totals"])

    def _origin(self) -> Origin:
        if not self.origin:
            raise R3NetError("This Caption was not made by a Captioner, so it does not know its images.")
        return self.origin

    def pictures(self, side: int = PREVIEW_SIDE) -> list[Image.Image]:
        """The two images as they were compared. A raster is read at no more than `side` pixels."""
        if not (origin := self._origin()).images:
            raise R3NetError("This Caption is of a scene that was opened elsewhere, so it does not know its images.")
        with Scene(*origin.images, origin.bands, nodata=origin.nodata) as scene:
            return list(scene.preview(side)[:2])

    def outlines(self, side: int) -> list[Region]:
        """The regions to draw on the before image (0) or the after image (1), in that image's pixels.

        A thing that came or went is drawn on both, since the empty spot is worth seeing too. A thing that moved is
        drawn only where it is.
        """
        absent = ("appeared", "gone")[side]
        regions = ranked(
            region
            for change, own in self.detections.items
            for region in own
            if not (change.kind == "moved" and region.change == absent)
        )
        return regions if side else [replace(one.at(one.before or one.outline), before=None) for one in regions]

    def overlays(self) -> list[Image.Image]:
        """Gives the two images under their attention maps."""
        return under_attention(self.pictures(), self.attention)

    def figure(self) -> Image.Image:
        """Gives the two images side by side, each with its own outlines and their labels.

        An inspected part also lies under its heat map, with its score and the threshold.
        """
        images, sizes = self.pictures(), (self._origin().before_size, self.size)
        if self.threshold is not None:
            images[1] = under_heat(
                images[1], self.attention_after, f"score {self.score:.2f}, threshold {self.threshold:.2f}"
            )
        return side_by_side(*(outlined(images[side], self.outlines(side), sizes[side]) for side in (0, 1)))
