"""What the scene normally looks like: small, to find things, and at full size, to show the model."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from r3net.io.frames.stills import Frame
from r3net.regions.region import Corners, Outline, components, scaled, window
from r3net.timeline.difference import BLACK, UPSET_SHARE, Difference, Tolerance, grown, largest, padded, relit

LEARNING_SECONDS, NOISE_SECONDS = 3.0, 20.0


class Plate(NamedTuple):
    """A frame, or a picture made of several, with nothing passing through it."""

    source: Frame | Image.Image

    @property
    def image(self) -> Image.Image | Path:
        return self.source.image if isinstance(self.source, Frame) else self.source


class Underlay(NamedTuple):
    """What a resting thing hides."""

    box: Corners
    small: np.ndarray
    full: Image.Image | None


def _colour_image(plate: Plate | Frame) -> Image.Image | None:
    return image if isinstance(image := plate.image, Image.Image) and image.mode == "RGB" else None


def _lit_as(image: Image.Image, model: np.ndarray, where: np.ndarray) -> Image.Image:
    own = np.asarray(image.resize(where.shape[::-1], Image.Resampling.BOX))
    gains = (model[where].mean(0) + BLACK) / (own[where].mean(0) + BLACK)
    return image.point(relit(np.arange(256), gains[:, None]).clip(0).round().astype(int).ravel().tolist())


def without_passers(frames: Sequence[Frame], size: tuple[int, int], floor: float) -> Image.Image | None:
    """Gives the first of some evenly spread frames, less what is moving in it, or None if nothing is.

    Else each such thing would leave a ghost, in which those who come later are lost.
    """
    small = np.array([frame.pixels(size) for frame in frames], np.int16)
    usual = np.median(small, 0)
    is_moving = (largest(np.abs(small[0] - usual)) > 2 * floor) & (largest(np.abs(small[0] - small[1])) > 2 * floor)
    is_moving = cv2.morphologyEx(is_moving.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3))).view(bool)
    numbers, _ = components(grown(largest(np.abs(small[0] - usual)) > floor, 2))
    passers = np.isin(numbers, numbers[is_moving])
    if not 0 < passers.mean() < UPSET_SHARE:
        return None
    images = [np.asarray(frame.image) for frame in frames]
    inside = Image.fromarray(passers).resize(frames[0].size)
    return Image.composite(Image.fromarray(np.median(images, 0).astype(np.uint8)), Image.fromarray(images[0]), inside)


class Background:
    def __init__(self, plate: Plate, pixels: np.ndarray, tolerance: Tolerance) -> None:
        self.usual, self.plate, self.tolerance = pixels.copy(), plate, tolerance
        self.size = pixels.shape[1::-1]

    def compare(self, pixels: np.ndarray, known: np.ndarray) -> Difference:
        return Difference(self.usual, pixels, self.tolerance, known)

    def learn(self, difference: Difference, held: np.ndarray, seconds: float) -> None:
        """Behind the `held` pixels, only the light changes."""
        rate = 1.0 if difference.has_switched else 1 - math.exp(-seconds / LEARNING_SECONDS)
        target = np.where(held[..., None], difference.expected, difference.pixels) if held.any() else difference.pixels
        self.usual += rate * (target - self.usual)
        if not difference.is_upset:
            strays = np.minimum(difference.amount, difference.limit) - self.tolerance.noise
            self.tolerance.noise += min(0.1, seconds / NOISE_SECONDS) * strays * ~held

    def excuse(self, outline: Outline, difference: Difference) -> None:
        """Leaves or a screen flicker here, so more is needed for a while."""
        noise = self.tolerance.noise[window(outline.box)]
        np.maximum(noise, 0.5 * difference.amount[window(outline.box)] * outline.pixels, out=noise)

    def photograph(self, frame: Frame, held: np.ndarray) -> None:
        """Takes the frame as the plate, but for the `held` pixels."""
        old, new = (_colour_image(self.plate), _colour_image(frame)) if held.any() else (None, None)
        if old and new:
            old = _lit_as(old.resize(new.size), self.usual, held)
            self.plate = Plate(Image.composite(old, new, Image.fromarray(held).convert("L").resize(new.size, 2)))
        else:
            self.plate = Plate(frame)

    def _box(self, outline: Outline) -> Corners:
        left, top, right, bottom = padded(outline.box)
        return left, top, min(right, self.size[0]), min(bottom, self.size[1])

    def absorb(self, outline: Outline, frame: Frame, difference: Difference, others: np.ndarray) -> Underlay:
        """What is there becomes normal, except where `others` are."""
        place, plate = window(box := self._box(outline)), _colour_image(self.plate)
        under = Underlay(box, self.usual[place].copy(), plate and plate.crop(scaled(box, self.size, plate.size)))
        is_taken = ~others[place]
        self.usual[place][is_taken] = relit(difference.pixels[place], 1 / difference.gain[place])[is_taken]
        held = np.ones_like(others)
        held[place] = others[place]
        self.photograph(frame, held)
        return under

    def _hidden(self, outline: Outline, under: Underlay) -> np.ndarray:
        """Gives what it hides in today's light, which the margin tells."""
        is_margin = np.ones(self.usual.shape[:2], bool)
        is_margin[window(outline.box)] = ~outline.pixels
        ratios = ((self.usual[window(under.box)] + BLACK) / (under.small + BLACK))[is_margin[window(under.box)]]
        return relit(under.small, np.median(ratios, axis=0)) if ratios.size else under.small

    def uncovered(self, outline: Outline, under: Underlay, difference: Difference) -> tuple[float, float]:
        """The shares of a resting thing that look different, and that show what it hid."""
        differs = difference.faint[window(outline.box)][outline.pixels]
        if differs.mean() < 0.1:
            return float(differs.mean()), 0.0
        place, is_bare = window(under.box), np.zeros(self.usual.shape[:2], bool)
        hidden = relit(self._hidden(outline, under), difference.gain[place])
        is_bare[place] = largest(np.abs(difference.seen[place] - hidden)) < 1.5 * difference.limit[place]
        return float(differs.mean()), float((differs & is_bare[window(outline.box)][outline.pixels]).mean())

    def restore(self, outline: Outline, under: Underlay) -> None:
        self.usual[window(under.box)] = hidden = self._hidden(outline, under)
        if under.full and (plate := _colour_image(self.plate)):
            left, top, right, bottom = box = scaled(under.box, self.size, plate.size)
            part = _lit_as(under.full.resize((right - left, bottom - top)), hidden, np.ones(hidden.shape[:2], bool))
            (plate := plate.copy()).paste(part, box)
            self.plate = Plate(plate)
