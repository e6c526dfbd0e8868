"""The digest of what a backbone was given, by which stored features are checked."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from r3net.artifacts.digests import digest_bytes


def digest_pixels(pixels: np.ndarray) -> str:
    return digest_bytes(pixels.tobytes())[:24]


def stored_digest(recorded: str | None, path: Path, size: int) -> str | None:
    """The first release recorded none. What it gave the backbone is known only for an upright, opaque 8-bit image."""
    if recorded:
        return recorded
    with Image.open(path) as image:
        is_opaque = not image.has_transparency_data or (image.mode == "RGBA" and np.asarray(image)[..., 3].min() == 255)
        is_upright = image.getexif().get(ExifTags.Base.Orientation, 1) == 1
        if image.mode in ("RGB", "RGBA", "L", "P", "1") and is_opaque and is_upright:
            return digest_pixels(np.asarray(image.convert("RGB").resize((size, size), Image.Resampling.BICUBIC)))
    return None
