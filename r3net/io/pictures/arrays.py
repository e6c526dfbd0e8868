"""Reads a numpy array or a tensor as an image."""

from typing import Any

import numpy as np
from PIL import Image

from r3net.artifacts.errors import R3NetError

COLOURS, MOST_BANDS = (1, 3, 4), 16
UNIT_RANGE, SLACK = (
    2.0,
    0.15,
)  # floats up to the first mean 0 to 1; resampling overshoots a range by less than the second


def _channels_last(values: np.ndarray, is_tensor: bool) -> np.ndarray:
    shape = values.shape
    values = values[0] if values.ndim == 4 and len(values) == 1 else values
    values = values[..., None] if values.ndim == 2 else values
    if values.ndim == 3 and values.size and values.dtype.kind in "buif":
        axes = (0, 2) if is_tensor else (2, 0)  # where both would fit, each library's custom decides
        for counts in (COLOURS, range(MOST_BANDS + 1)):
            for axis in (axis for axis in axes if values.shape[axis] in counts):
                return np.moveaxis(values, axis, 2)
    raise R3NetError(
        f"An array of {values.dtype} with the shape {shape} is no image. "
        "Give numbers as (height, width), (height, width, channels) or (channels, height, width)."
    )


def _as_bytes(values: np.ndarray) -> np.ndarray | None:
    if values.dtype == np.uint8:
        return values
    low, high = float(values.min()), float(values.max())
    white = 1 if values.dtype.kind in "bf" and high <= UNIT_RANGE else 255
    if values.dtype == np.uint16 or not -SLACK * white <= low <= high <= (1 + SLACK) * white:
        return None
    return (values.astype(np.float32) * (255 / white)).round().clip(0, 255).astype(np.uint8)


def _as_tiff(values: np.ndarray) -> bytes:
    import rasterio

    (height, width, bands), kind = values.shape, values.dtype if values.dtype in (np.uint8, np.uint16) else np.float32
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", width, height, bands, dtype=kind, photometric="minisblack") as file:
            file.write(values.transpose(2, 0, 1).astype(kind))
        return bytes(memory.read())


def from_array(source: Any) -> Image.Image | bytes:
    """A picture if its values have a usual range. Otherwise a TIFF, to be stretched with its partner as rasters are."""
    if is_tensor := hasattr(source, "detach"):
        source = (source.float() if source.is_floating_point() else source).detach().cpu()
    values = _channels_last(np.asarray(source), is_tensor)
    if values.shape[2] not in COLOURS or (pixels := _as_bytes(values)) is None:
        return _as_tiff(values)
    return Image.fromarray(np.array(pixels[..., 0] if pixels.shape[2] == 1 else pixels, order="C"))
