"""The frames of one scene over time, and those of a folder of stills. For a video's, see video.py."""

import re
from collections.abc import Iterator
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from r3net.artifacts.errors import R3NetError
from r3net.io.files.formats import Bands
from r3net.io.opening import open_image
from r3net.io.pictures.images import FORMATS
from r3net.io.pictures.picture import Picture
from r3net.io.scene import Scene

UNTIMED_SECONDS = 60.0  # between stills that state no time: long enough for anything to have happened
_OFFSET = re.compile(r"[+-]([01]\d|2[0-3]):[0-5]\d")


class Moment(NamedTuple):
    name: str
    time: float | str | None  # seconds into a video, or when a still was taken
    seconds: float  # since the first frame


class Frame:
    def __init__(self, moment: Moment, size: tuple[int, int], is_sampled: bool = True) -> None:
        """`is_sampled` marks the frames that lie `--every` seconds apart."""
        self.moment, self.size, self.is_sampled = moment, size, is_sampled
        self.is_plain = True  # 8-bit colour, so that `pixels` shows all there is to see

    @property
    def image(self) -> Image.Image | Path:
        raise NotImplementedError

    def pixels(self, size: tuple[int, int], bands: Bands = ()) -> np.ndarray:
        """Bytes (height, width, 3)."""
        raise NotImplementedError


class Still(Frame):
    def __init__(self, path: Path, moment: Moment) -> None:
        with closing(open_image(path, None)) as image:
            if not isinstance(image, Picture):  # its header alone would not show that it is cut short
                image.read((0, 0, *image.size), image.sample_size)
            super().__init__(moment, image.size)
            self.is_plain = isinstance(image, Picture) and image.kind == "uint8" and image.valid is None
            self.source = image.image if isinstance(image, Picture) and self.is_plain else path

    @property
    def image(self) -> Image.Image | Path:
        return self.source

    def pixels(self, size: tuple[int, int], bands: Bands = ()) -> np.ndarray:
        if isinstance(self.source, Image.Image):
            return np.asarray(self.source.resize(size, Image.Resampling.BOX))
        with Scene(self.source, self.source, bands) as scene:
            return np.asarray(scene.view((0, 0, *self.size), size).after)


def by_name(paths: list[Path]) -> list[Path]:
    """Puts 2 before 10."""
    from natsort import natsorted, ns

    return natsorted(paths, alg=ns.PATH | ns.IGNORECASE)


def taken_at(path: Path) -> datetime | None:
    """Not by the tag DateTime, which is when the file was last changed."""
    with suppress(Exception), Image.open(path, formats=FORMATS) as image:  # a bad file is reported when its turn comes
        tags, names = image.getexif().get_ifd(ExifTags.IFD.Exif), ExifTags.Base
        text = tags[names.DateTimeOriginal].strip("\0 ")[:19].replace("-", ":").replace("T", " ")
        fraction = re.match(r"\d{1,6}", str(tags.get(names.SubsecTimeOriginal, "")))
        offset = _OFFSET.match(str(tags.get(names.OffsetTimeOriginal, "")))
        text += f".{fraction[0] if fraction else 0}{offset[0] if offset else ''}"
        return datetime.strptime(text, "%Y:%m:%d %H:%M:%S.%f" + "%z" * bool(offset))
    return None


def _comparable(times: dict[Path, datetime]) -> dict[Path, datetime]:
    """If some state their time zone, each of the others is taken to be in that of the still named before it."""
    zone, zoned = next((time.tzinfo for time in times.values() if time.tzinfo), None), {}
    for path, time in times.items():
        zoned[path] = time.replace(tzinfo=(zone := time.tzinfo or zone))
    return zoned


def _is_readable(path: Path) -> bool:
    with suppress(R3NetError):
        return bool(Still(path, Moment("", None, 0)))
    return False


class Stills:
    """A folder's stills, ordered by the time that they were taken if each readable still states it, and otherwise in
    the order of their names.
    """

    def __init__(self, paths: list[Path], every: float | None) -> None:
        self.every, self.warnings = every, list[str]()
        self.paths = by_name(paths)
        self.times = {path: time for path in self.paths if (time := taken_at(path))}
        self.untimed = next((path for path in self.paths if path not in self.times and _is_readable(path)), None)
        self.instants = {} if self.untimed else _comparable(self.times)
        if every:
            self.need_times("--every")
        if self.untimed and self.times:
            self.warnings.append(
                f"{self.untimed} has no time in its EXIF, so all stills are taken in the order of their names."
            )
        if self.instants:
            unreadable = [path for path in self.paths if path not in self.instants]
            self.paths = unreadable + sorted(self.instants, key=self.instants.__getitem__)

    def need_times(self, flag: str) -> None:
        if self.untimed:
            raise R3NetError(
                f"{flag} needs the time of each still, and {self.untimed} has none in its EXIF (DateTimeOriginal). "
                f"Leave {flag} out."
            )

    def __iter__(self) -> Iterator[Frame | R3NetError]:
        first, last = min(self.instants.values(), default=None), None
        for place, path in enumerate(self.paths):
            instant, time = self.instants.get(path), self.times.get(path)
            seconds = (instant - first).total_seconds() if instant and first else place * UNTIMED_SECONDS
            if self.every and instant and last is not None and seconds - last < self.every and path != self.paths[-1]:
                continue
            try:
                yield Still(path, Moment(str(path), time.isoformat() if time else None, seconds))
                last = seconds
            except R3NetError as error:
                yield error
