"""Loads any common image as the upright RGB picture that a viewer shows."""

import io
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from r3net.artifacts.digests import digest_bytes
from r3net.artifacts.errors import R3NetError
from r3net.stretch import Stretch

ImageSource = str | Path | Image.Image

FORMATS = ("PNG", "JPEG", "WEBP", "TIFF", "BMP", "GIF")
TURNS = dict(
    enumerate(
        ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"], 2
    )
)
MAX_PIXELS = 64_000_000
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} million pixels; scale it down, or save it as a TIFF"

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our limit is lower


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def _upright(image: Image.Image) -> Image.Image:
    if image.width * image.height > MAX_PIXELS:
        raise Image.DecompressionBombError
    image.load()  # which turns a TIFF upright by itself
    # Not ImageOps.exif_transpose: it writes the tags back, and fails on any that a camera mistyped.
    if turn := TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1)):
        return image.transpose(Image.Transpose[turn])
    return image.copy()


def _as_rgb(image: Image.Image) -> Image.Image:
    image = _upright(image)
    if is_deep(image):
        values = np.asarray(image, np.float32)  # Pillow's own conversion clips at 255
        image = Image.fromarray(Stretch.of(values)(values))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info.clear()  # so that it is not turned twice, and a photo's tags reach no report
    return image


def _as_mask(image: Image.Image) -> Image.Image:
    is_lossy, image = image.format in ("JPEG", "MPO"), _upright(image)
    if is_lossy:
        return Image.fromarray(np.asarray(image.convert("RGB")).max(2) > 127)
    if image.mode == "P":
        # A palette is in no fixed order. Without black or white to go by, its entries are class numbers.
        colours = np.asarray(image.convert("RGBA"))
        if (colours[..., :3].max(2) > 0).all() and (colours[..., :3].min(2) < 255).any() and colours[..., 3].all():
            return Image.fromarray(np.asarray(image) > 0)
    if len(image.getbands()) == 1 and image.mode != "P":
        return Image.fromarray(np.nan_to_num(np.asarray(image)) != 0)
    colours = np.asarray(image.convert("RGBA"))
    is_coloured, is_painted = colours[..., :3].any(2), colours[..., 3] > 0
    is_black_paint = not is_coloured.any() and not is_painted.all()
    return Image.fromarray(is_painted if is_black_paint else is_coloured & is_painted)


def _load(source: ImageSource, digest: str | None, convert: Callable[[Image.Image], Image.Image]) -> Image.Image:
    """With `digest`, a file whose content is no longer that one is refused."""
    try:
        if isinstance(source, Image.Image):
            return convert(source)
        content = Path(source).read_bytes() if digest else b""
        if digest and digest_bytes(content) != digest:
            raise R3NetError(f"{source} changed during this run. Repeat the command.")
        with Image.open(io.BytesIO(content) if digest else source, formats=FORMATS) as image:
            return convert(image)
    except FileNotFoundError:
        cause = "no such file"
    except Image.DecompressionBombError:
        cause = TOO_LARGE
    except UnidentifiedImageError:
        cause = f"not an image in one of {', '.join(FORMATS)}; convert it, or fetch it again"
    except (OSError, SyntaxError, ValueError, EOFError) as error:  # what Pillow's decoders raise
        cause = f"unreadable ({getattr(error, 'strerror', None) or error}); fetch it again"
    raise R3NetError(f"{source}: {cause}")


def load_image(source: ImageSource, digest: str | None = None) -> Image.Image:
    return _load(source, digest, _as_rgb)


def load_picture(source: ImageSource) -> Image.Image:
    """As `load_image`, but deep grey stays floats, for a pair to stretch together."""
    return _load(source, None, lambda image: _upright(image).convert("F") if is_deep(image) else _as_rgb(image))


def load_mask(source: ImageSource, digest: str | None = None) -> np.ndarray:
    """True where it is not zero, or in a JPEG above half."""
    return np.asarray(_load(source, digest, _as_mask)).astype(bool)


def load_pixels(source: ImageSource, size: int, digest: str | None = None, resampling: str = "bicubic") -> np.ndarray:
    """Bytes (size, size, 3) of the whole image, with no crop."""
    return np.asarray(load_image(source, digest).resize((size, size), Image.Resampling[resampling.upper()]))
