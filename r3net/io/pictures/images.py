"""Loads any common image as the upright RGB picture that a viewer shows."""

import io
from collections.abc import Callable

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, UnidentifiedImageError

from r3net.artifacts.digests import digest_bytes
from r3net.artifacts.errors import R3NetError
from r3net.io.pictures.sources import MAX_PIXELS, TOO_LARGE, Content, ImageSource, load_pixels_of, snapshot
from r3net.io.pictures.stretch import Stretch

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF", "AVIF", "HEIF")
TURNS = dict(
    enumerate(
        ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"], 2
    )
)

pillow_heif.register_heif_opener()


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def upright(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    load_pixels_of(image)  # which turns a TIFF upright by itself
    # Not ImageOps.exif_transpose: it writes the tags back, and fails on any that a camera mistyped.
    if turn := TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
        return image.transpose(Image.Transpose[turn])
    return image.copy()


def _as_rgb(image: Image.Image) -> Image.Image:
    image = upright(image)
    if is_deep(image):
        values = np.asarray(image, np.float32)  # Pillow's own conversion clips at 255
        image = Image.fromarray(Stretch.of(values)(values))
    alpha = image.getchannel("A").getextrema() if image.mode in ("RGBA", "LA") else None
    if alpha == (0, 0):  # a fourth band that nothing filled
        colours = image.convert("RGB")
        image = colours if colours.getcolors(1) is None else image
    if image.has_transparency_data and alpha != (255, 255):
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info.clear()  # so that it is not turned twice, and a photo's tags reach no report
    return image


def load_as(source: ImageSource, digest: str | None, convert: Callable[[Image.Image], Image.Image]) -> Image.Image:
    """With `digest`, a file whose content is no longer that one is refused."""
    source = snapshot(source)
    try:
        if isinstance(source, Image.Image):
            return convert(source)
        if digest and not isinstance(source, Content):
            source = Content(source.read_bytes(), str(source))
            if digest_bytes(source.data) != digest:
                raise R3NetError(f"{source} changed during this run. Repeat the command.")
        with Image.open(io.BytesIO(source.data) if isinstance(source, Content) else source, formats=FORMATS) as image:
            return convert(image)
    except FileNotFoundError:
        cause = "no such file"
    except Image.DecompressionBombError:
        cause = TOO_LARGE
    except UnidentifiedImageError:
        cause = f"not an image in one of {', '.join(FORMATS)}; convert it, or fetch it again"
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:  # what Pillow's decoders raise
        cause = f"unreadable ({getattr(error, 'strerror', None) or error}); fetch it again"
    raise R3NetError(f"{source}: {cause}")


def load_image(source: ImageSource, digest: str | None = None) -> Image.Image:
    return load_as(source, digest, _as_rgb)


def load_picture(source: ImageSource) -> Image.Image:
    """Loads as `load_image`, but deep grey stays floats, for a pair to stretch together."""
    return load_as(source, None, lambda image: upright(image).convert("F") if is_deep(image) else _as_rgb(image))


def load_pixels(source: ImageSource, size: int, digest: str | None = None, resampling: str = "bicubic") -> np.ndarray:
    """Bytes (size, size, 3) of the whole image, with no crop."""
    return np.asarray(load_image(source, digest).resize((size, size), Image.Resampling[resampling.upper()]))
