"""Takes an image in whatever form a program has it."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

from PIL import ExifTags, Image, ImageSequence
from PIL.TiffImagePlugin import TiffImageFile

from r3net.artifacts.errors import R3NetError
from r3net.io.files.paths import with_home

MAX_PIXELS = 175_000_000  # just under the limit at which Pillow refuses
TOO_LARGE = f"over the limit of {MAX_PIXELS // 10**6} million pixels; scale it down, or save it as a TIFF"


@dataclass(frozen=True)
class Content:
    """A file in memory. Messages call it by its name."""

    data: bytes = field(repr=False)
    name: str

    def __str__(self) -> str:
        return self.name


class Array(Protocol):
    def __array__(self) -> Any: ...


Snapshot = Path | Content | Image.Image
ImageSource = str | os.PathLike | bytes | bytearray | memoryview | IO[bytes] | Array | Content | Image.Image


def _read(file: Any) -> Content:
    name = file.name if isinstance(getattr(file, "name", None), str) else "the file object"
    try:
        if getattr(file, "seekable", bool)():
            file.seek(0)
        data = file.read()
    except (OSError, ValueError) as error:
        raise R3NetError(f"{name}: unreadable ({error}); give it open, in binary mode") from None
    if isinstance(data, str):
        raise R3NetError(f'{name}: it is open as text; open it with "rb"')
    return Content(bytes(data), name)


def _copy(image: Image.Image) -> Image.Image:
    """The caller may draw on its image, seek in it or close it, while the pair waits its turn."""
    name = getattr(image, "filename", "") or "The PIL image"
    if image.width * image.height > MAX_PIXELS:
        raise R3NetError(f"{name}: {TOO_LARGE}")
    try:
        load_pixels_of(image)
        copy, turn = image.copy(), image.getexif().get(ExifTags.Base.Orientation)
    except (AssertionError, AttributeError, OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        if isinstance(error, AssertionError | AttributeError) or "closed" in str(error):
            raise R3NetError(f"{name} is closed. Give it while it is open, or call its load() first.") from None
        raise R3NetError(f"{name}: unreadable ({error}); fetch it again") from None
    copy.format = image.format
    copy.getexif()[ExifTags.Base.Orientation] = turn or 1
    return copy


def load_pixels_of(image: Image.Image) -> None:
    """Pillow maps an uncompressed TIFF into memory by its name, with its sides swapped if it is to be turned."""
    if isinstance(image, TiffImageFile) and image.tile:
        name, image.filename = image.filename, ""
        try:
            image.load()
        finally:
            image.filename = name
    image.load()


def snapshot(source: ImageSource) -> Snapshot:
    """Something that can be read again, on any thread, whatever the caller does with `source` afterwards."""
    if isinstance(source, Content):
        return source
    if isinstance(source, Image.Image):
        return _copy(source)
    if isinstance(source, str | os.PathLike):
        return with_home(source)
    if isinstance(source, bytes | bytearray | memoryview):
        return Content(bytes(source), f"the {len(source):,} bytes")
    if hasattr(source, "read"):
        return _read(source)
    if hasattr(source, "__array__"):
        from r3net.io.pictures.arrays import from_array

        image = from_array(source)
        return image if isinstance(image, Image.Image) else Content(image, "the array")
    if isinstance(source, ImageSequence.Iterator):
        raise R3NetError("An ImageSequence.Iterator is many images. Give its frames, as `for frame in frames` does.")
    raise R3NetError(
        f"A {type(source).__name__} is no image. Give a path, bytes, a file object, a PIL image, an array or a tensor."
    )
