"""All that a timeline asks of the model."""

import io
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.caption import Caption
from r3net.io.frames.stills import Frame
from r3net.outputs.figure import outlined
from r3net.predictors.general.naming import Name, Namer
from r3net.predictors.general.predictor import GeneralPredictor
from r3net.predictors.general.words import unit
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.moves import PERSON
from r3net.regions.region import Corners, Region, scaled
from r3net.text.nouns import singular
from r3net.timeline.background import Plate
from r3net.timeline.difference import Tolerance
from r3net.timeline.thing import Portrait, Shot, Sighting, TrackedThing, centre, iou

if TYPE_CHECKING:
    from r3net.captioner import Captioner

THUMBNAIL, CLOSE_UP = 640, (192, 128)
LEAST_IOU = 0.15  # with a region, to count as confirmed
BENEFIT = 0.25  # of sensitivity, for a place where the pixels show a thing with a clear outline
CLEAR = 0.3  # of `Difference.presence`
MOST_WARNINGS = 20
FLOOR = 12.0  # grey levels that count as a difference, at the usual sensitivity


class ModelAnswer(NamedTuple):
    plate: Plate
    frame: Frame
    said: Caption
    leniently: Callable[[], Caption]  # which may have many more things to name


def _jpeg(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "JPEG", quality=82)
    return file.getvalue()


def thumbnail(image: Image.Image, regions: list[Region], size: tuple[int, int]) -> bytes:
    return _jpeg(outlined(image, regions, size, THUMBNAIL, most_scores=0))


def shot_of(frame: Frame) -> Shot | None:
    return (
        Shot(frame.moment, thumbnail(image, [], frame.size)) if isinstance(image := frame.image, Image.Image) else None
    )


def drawn(shot: Shot, regions: list[Region], size: tuple[int, int]) -> bytes:
    return thumbnail(Image.open(io.BytesIO(shot.jpeg)), regions, size)


def _close_up(image: Image.Image, box: Corners) -> bytes:
    size, shape = np.array(image.size), np.array(CLOSE_UP)
    part = shape * min(1.3 * max(np.subtract(box[2:], box[:2]) / shape), *size / shape)
    corner = np.clip(centre(box) - part / 2, 0, np.maximum(size - part, 0))
    return _jpeg(image.resize(CLOSE_UP, box=(*corner, *np.minimum(corner + part, size))))


def _region_at(box: Corners, said: Caption) -> Region | None:
    near = (region for region in said.regions if iou(region.box, box) >= LEAST_IOU)
    return max(near, key=lambda region: (bool(region.label), iou(region.box, box)), default=None)


class TrackVerifier:
    def __init__(self, captioner: "Captioner", size: tuple[int, int]) -> None:
        """`size` is that of the small frames."""
        self.captioner, self.size, self.has_normal = captioner, size, not captioner.predict.needs_before
        # A filter must change no time, so the things are found without it, and it is applied to their tracks.
        self.unfiltered, self.least_pixels = captioner.but(look_for=(), min_area=""), 0.0
        self.namers = [
            one.predict.namer for one in (self.unfiltered, captioner) if isinstance(one.predict, GeneralPredictor)
        ]
        self.asked, self.warnings = 0, Counter[str]()
        self.last: ModelAnswer | None = None  # the frame before is often the plate too

    def tolerance(self, frame: Frame) -> Tolerance:
        """Says which differences of the small frames are worth asking the model about."""
        controls = self.captioner.controls
        with self.captioner.open(None if self.has_normal else frame.image, frame.image) as scene:
            post, kept = PostProcessor.of(controls, scene.pixel_area), scene.zones.kept((0, 0, *frame.size), self.size)
            self.warnings.update(scene.warnings)
        self.least_pixels = post.least_pixels * math.prod(self.size) / math.prod(frame.size)  # of a small frame
        if kept is not None and not kept.any():
            raise R3NetError("Nothing is left to compare: all of the frame is ignored. Check --ignore and --only.")
        valid = np.ones(self.size[::-1], bool) if kept is None else kept
        return Tolerance(post.noise_floor(FLOOR), np.zeros(valid.shape, np.float32), valid, controls.align == "auto")

    def ask(self, plate: Plate, frame: Frame) -> ModelAnswer:
        if not (self.last and self.last.frame is frame and (self.has_normal or self.last.plate.source is plate.source)):
            self.last, usual = None, self.captioner.controls.sensitivity
            before = None if self.has_normal else plate.image
            with self.captioner.open(before, frame.image) as scene:
                answers = self.unfiltered.run(scene, [usual, min(1, usual + BENEFIT)])
            self.last = ModelAnswer(plate, frame, next(answers), cache(lambda: next(answers)))
            self.asked += 1
            said = self.last.said.warnings
            self.warnings.update(one for one in said if one in self.warnings or len(self.warnings) < MOST_WARNINGS)
        return self.last

    def verify(self, look: Sighting) -> Region | None:
        """The model's region at that place."""
        answer, box = self.ask(look.plate, look.frame), scaled(look.outline.box, self.size, look.frame.size)
        region = _region_at(box, answer.said)
        return region or (_region_at(box, answer.leniently()) if abs(look.presence) > CLEAR else None)

    def glance(self, look: Sighting, is_gone: bool = False) -> list[np.ndarray]:
        """Gives SigLIP's vectors (2, channels) of the thing and of its empty place, if this model names by those."""
        images = [look.frame.image, look.plate.image][:: -1 if is_gone else 1]
        if not self.namers or not all(isinstance(image, Image.Image) for image in images):
            return []
        pixels = [np.asarray(image) for image in images]
        return [self.namers[0].look([(one, scaled(look.outline.box, self.size, one.shape[1::-1])) for one in pixels])]

    def name(self, thing: TrackedThing, is_filtered: bool = False) -> Name | None:
        """Gives the vote of its best frames."""
        if not thing.vectors:
            return None
        namer, (own, other) = self.namers[is_filtered], unit(np.sum(thing.vectors, 0))
        return namer.mover(own, other) if thing.has_travelled else namer.name(own, other)

    def labels(self, thing: TrackedThing) -> tuple[str | None, bool, bool]:
        """Gives its label, whether it passes the filters, and whether it is a person."""
        label = name.label if (name := self.name(thing)) else thing.label
        namer = self.namers[1] if self.namers else Namer(None)  # type: ignore[arg-type]
        is_person = namer.family(singular((label or "thing").lower())) == PERSON
        if namer.look_for:
            kinds = (
                own
                for own, word in zip(namer.look_for, namer.wanted, strict=True)
                if word in namer.lineage(label or "")
            )
            label = next(kinds, None) or (name.label if (name := self.name(thing, is_filtered=True)) else None)
        return label, bool(label or not namer.look_for) and thing.largest >= self.least_pixels, is_person

    def portrait(
        self, look: Sighting, before: Shot | None, region: Region | None = None, is_gone: bool = False
    ) -> Portrait:
        """With the model's region, which has no shadow in it, if that covers most of the thing."""
        outline, size, score = (
            look.outline.scaled(self.size, look.frame.size),
            look.frame.size,
            region.score if region else 0.0,
        )
        if not (region and iou(region.box, outline.box) > 0.5):
            region = Region(outline.box, None, 0.0, 0).at(outline)
        if self.last and self.last.frame is look.frame:
            pictures = self.last.said.pictures(THUMBNAIL)
        else:
            pictures = [look.plate.image, look.frame.image]  # type: ignore[list-item]  # only plain frames come here
        earlier = look.plate.source.moment if isinstance(look.plate.source, Frame) else None
        if before and not self.has_normal:  # the plate is put together, and may show what never was
            pictures[0], earlier = Image.open(io.BytesIO(before.jpeg)), before.moment
        files = [thumbnail(picture, [replace(region, label=None)], size) for picture in pictures]
        files.append(_close_up(pictures[not is_gone], scaled(region.box, size, pictures[not is_gone].size)))
        return Portrait(
            region.box, look.outline.box, files, (None if self.has_normal else earlier, look.frame.moment), score
        )
