"""All that a timeline asks of the model."""

import io
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.errors import R3NetError
from r3net.caption import Caption
from r3net.io.frames.stills import Frame
from r3net.outputs.figure import outlined
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.region import Corners, Region, scaled
from r3net.timeline.background import Plate
from r3net.timeline.difference import Tolerance
from r3net.timeline.thing import Portrait, Sighting, centre, iou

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
    return _jpeg(outlined(image, regions, size, THUMBNAIL))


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
        self.asked, self.warnings = 0, Counter[str]()
        self.last: ModelAnswer | None = None  # the frame before is often the plate too

    def tolerance(self, frame: Frame) -> Tolerance:
        """Says which differences of the small frames are worth asking the model about."""
        controls = self.captioner.controls
        with self.captioner.open(None if self.has_normal else frame.image, frame.image) as scene:
            post, kept = PostProcessor.of(controls, scene.pixel_area), scene.zones.kept((0, 0, *frame.size), self.size)
            self.warnings.update(scene.warnings)
        if kept is not None and not kept.any():
            raise R3NetError("Nothing is left to compare: all of the frame is ignored. Check --ignore and --only.")
        valid = np.ones(self.size[::-1], bool) if kept is None else kept
        return Tolerance(post.noise_floor(FLOOR), np.zeros(valid.shape, np.float32), valid, controls.align == "auto")

    def ask(self, plate: Plate, frame: Frame) -> ModelAnswer:
        if not (self.last and self.last.frame is frame and (self.has_normal or self.last.plate.source is plate.source)):
            self.last, usual = None, self.captioner.controls.sensitivity
            before = None if self.has_normal else plate.image
            with self.captioner.open(before, frame.image) as scene:
                answers = self.captioner.run(scene, [usual, min(1, usual + BENEFIT)])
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

    def portrait(self, look: Sighting, region: Region | None = None, is_gone: bool = False) -> Portrait:
        """With the model's region, which has no shadow in it, if that covers most of the thing."""
        outline = look.outline.scaled(self.size, look.frame.size)
        if not (region and iou(region.box, outline.box) > 0.5):
            region = Region(outline.box, None, 0.0, 0).at(outline)
        if self.last and self.last.frame is look.frame:
            pictures = self.last.said.pictures(THUMBNAIL)
        else:
            pictures = [look.plate.image, look.frame.image]  # type: ignore[list-item]  # only plain frames come here
        marked = [region]
        drawn = [thumbnail(picture, marked, look.frame.size) for picture in pictures]
        drawn.append(_close_up(pictures[not is_gone], scaled(region.box, look.frame.size, pictures[not is_gone].size)))
        return Portrait(region.box, look.outline.box, drawn)
