"""Reads the values of a mask, however it was saved. A colour is one number, and a grey is its level."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from PIL import Image

from r3net.io.pictures.images import load_as, upright
from r3net.io.pictures.sources import ImageSource

COLOUR = 2**40  # added to a colour's 24 bits, so that it equals no class number
LOSSY_FORMATS = ("JPEG", "MPO", "AVIF", "HEIF")
NOISY_LEVELS, NOISY_HIGH_LEVELS, LEAST_PEAK = 6, 3, 48  # fewer levels, or only lower ones, are class numbers


class MaskValues(NamedTuple):
    values: np.ndarray  # (height, width)
    is_noisy: bool  # from compression or smoothing, so that no value is exact


def packed(colours: np.ndarray) -> np.ndarray:
    """Makes one number of each colour of (…, 3) bytes."""
    red, green, blue = np.moveaxis(colours, -1, 0)
    if (is_grey := (red == green) & (red == blue)).all():
        return red
    return np.where(is_grey, red, colours.astype(np.int64) @ (2**16, 2**8, 1) + COLOUR)


def unpacked(values: np.ndarray) -> np.ndarray:
    """(…, 3): a number stands in all three channels."""
    channels = np.stack([values.astype(np.int64) >> shift & 255 for shift in (16, 8, 0)], -1)
    return np.where(values[..., None] >= np.float64(COLOUR), channels, values[..., None])


def value_text(value: float) -> str:
    return f"#{int(value) - COLOUR:06x}" if value >= COLOUR else f"{value:.10g}"


def value_counts(values: np.ndarray) -> dict[float, int]:
    if values.dtype == np.uint8 and values.size:
        counts = Image.fromarray(np.atleast_2d(values)).histogram()
        return {value: count for value, count in enumerate(counts) if count}
    return dict(zip(*(part.tolist() for part in np.unique(values, return_counts=True)), strict=True))


def brightness(values: np.ndarray) -> np.ndarray:
    return unpacked(values).max(-1) if values.max(initial=0).item() >= COLOUR else values


def looks_noisy(values: np.ndarray) -> bool:
    """Classes and numbered objects are flat patches. A JPEG's ripples and a smoothed edge are not."""
    counts = value_counts(values)
    if len(counts) < NOISY_LEVELS:
        return False
    levels = brightness(np.array(list(counts)))
    if (levels > levels.max() / 2).sum() < NOISY_HIGH_LEVELS or 1 < levels.max() < LEAST_PEAK:
        return False
    inner = values[:-1, :-1]
    is_rare = ~np.isin(inner, sorted(counts, key=counts.__getitem__)[-2:])
    is_flat = (inner == values[1:, :-1]) & (inner == values[:-1, 1:])
    return bool(2 * (is_flat & is_rare).sum() < is_rare.sum())


def half_level(values: np.ndarray) -> float:
    """What parts a noisy mask's paint from its black ground."""
    levels = brightness(values)
    peak = float(levels.max(initial=0))
    is_paint = peak >= LEAST_PEAK or (peak > 0 and values.dtype.kind == "f")
    return float(np.median(levels[levels > peak / 2])) / 2 if is_paint else LEAST_PEAK


def _has_class_numbers(image: Image.Image, named: Collection[float]) -> bool:
    """Whether a palette's places count, and not its colours: an optimiser leaves them in any order."""
    palette = packed(np.array(image.getpalette() or [], np.uint8).reshape(-1, 3)).tolist()
    used = [place for place, count in enumerate(image.histogram()[: len(palette)]) if count]
    is_grey = max(palette, default=0) < COLOUR
    if named:
        return max(named) < COLOUR and not (is_grey and all(palette[place] in named for place in used))
    if is_grey:
        return not image.has_transparency_data and 0 not in palette
    return not image.has_transparency_data and all(palette[place] for place in used if place)


def _values(image: Image.Image, named: Collection[float]) -> np.ndarray:
    if image.mode == "1":  # which stands for 0 and 1 as well as for black and white
        return np.asarray(image.convert("L")) // (255 if 1 in named else 1)
    if _has_class_numbers(image, named) if image.mode == "P" else len(image.getbands()) == 1:
        return np.asarray(image)
    colours = np.asarray(image.convert("RGBA"))
    is_painted = colours[..., 3] > 0
    is_black_paint = not is_painted.all() and not colours[is_painted, :3].any()
    return is_painted * np.uint8(255) if is_black_paint else packed(colours[..., :3] * is_painted[..., None])


def load_mask_values(source: ImageSource, digest: str | None = None, named: Collection[float] = ()) -> MaskValues:
    """`named` are the values that the user expects, which tell how a palette is meant."""
    formats = []

    def convert(image: Image.Image) -> Image.Image:
        formats.append(image.format)
        return upright(image)

    values = _values(load_as(source, digest, convert), named)
    values = np.nan_to_num(values) if values.dtype.kind == "f" else values
    return MaskValues(values, formats[0] in LOSSY_FORMATS or looks_noisy(values))


def load_mask(source: ImageSource, digest: str | None = None) -> np.ndarray:
    """True where it is not zero, or in a noisy one above half."""
    values, is_noisy = load_mask_values(source, digest)
    return brightness(values) > half_level(values) if is_noisy else values != 0
