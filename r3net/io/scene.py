"""Two images as one scene: on the after image's grid, under one stretch, and blank wherever they are not compared."""

import math
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeVar, cast

import numpy as np
from PIL import Image

from r3net.io.files.formats import ALL_BANDS, WHOLE_PIXELS, Bands
from r3net.io.opening import open_image
from r3net.io.pictures.borders import find_borders
from r3net.io.pictures.picture import Picture
from r3net.io.pictures.sources import ImageSource
from r3net.io.pictures.stretch import Stretch
from r3net.io.rasters.bands import shared_bands
from r3net.io.zones.zone import NothingToCompare, ZoneSource
from r3net.io.zones.zones import Zones

if TYPE_CHECKING:
    from r3net.io.rasters.place import Place
    from r3net.io.rasters.raster import Raster
    from r3net.io.rasters.warp import Warped

BLANK = 128
STRIP_PIXELS = 4_000_000
SAMPLE_SIDE = 1024

Size = tuple[int, int]
Fit = TypeVar("Fit")


class View(NamedTuple):
    before: Image.Image
    after: Image.Image
    valid: np.ndarray | None  # of the after image's size; None where all is
    missing: float = 0.0  # the share of the view that no zone leaves out, but that has no data
    spectra: Callable[[], np.ndarray] | None = None
    """Of rasters: reads every band, as `Scene.spectra` does, while the scene is open."""
    unzoned: "Callable[[], View] | None" = None  # if a zone is blanked: a moved camera shows its ground elsewhere


def _shrunk(box: Sequence[int], side: int) -> Size:
    width, height = box[2] - box[0], box[3] - box[1]
    scale = min(1, side / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def _strips(box: Sequence[int]) -> Iterator[tuple[tuple[int, int, int, int], Size]]:
    left, top, right, bottom = box
    for first, last in pairwise([*range(top, bottom, max(1, STRIP_PIXELS // (right - left))), bottom]):
        yield (left, first, right, last), (right - left, last - first)


class Survey:
    """The scenes that make up a map, each with its share of it. What is fitted to one is fitted to all, and once."""

    def __init__(self, scenes: Callable[[], Iterable[tuple["Scene", float]]]) -> None:
        self.scenes, self.fits = scenes, dict[object, Any]()

    def fit(self, method: Callable[..., Fit], *settings: Hashable) -> Fit:
        """Gives `method(self, *settings)`."""
        if (method, settings) not in self.fits:
            self.fits[method, settings] = method(self, *settings)
        return cast(Fit, self.fits[method, settings])


def _stretches(survey: Survey) -> dict[str, Stretch]:
    """Images of one data type share theirs. Bytes need none."""
    samples: dict[str, list[np.ndarray]] = {}
    for scene, share in survey.scenes():
        box, size = scene.zones.box, _shrunk(scene.zones.box, math.ceil(SAMPLE_SIDE * share**0.5))
        for side, image in enumerate(scene.images):
            if image.kind != "uint8":
                (values, valid), kept = scene.read_side(side, box, size), scene.zones.kept(box, size)
                samples.setdefault(image.kind, []).append(values[:, valid if kept is None else valid & kept].ravel())
    return {kind: Stretch.of(np.concatenate(parts)) for kind, parts in samples.items()}


class Scene:
    """`before` and `after` may also be rasters that are open already; the scene then closes them."""

    def __init__(
        self,
        before: "ImageSource | Raster",
        after: "ImageSource | Raster",
        bands: Bands = None,
        *,
        nodata: float | None = None,
        ignore: Sequence[ZoneSource] = (),
        only: Sequence[ZoneSource] = (),
        survey: Survey | None = None,
    ) -> None:
        scene = weakref.ref(self)  # a circle would keep its pixels in memory
        self.survey = survey or Survey(lambda: [(cast(Scene, scene()), 1.0)])
        with ExitStack() as files:
            old = open_image(before, bands, nodata)
            files.callback(old.close)
            new = old if after is before else open_image(after, bands, nodata)  # as with normal images
            files.callback(new.close)
            self.images, self.size = (old, new), new.size
            self.warnings = list(dict.fromkeys([*old.warnings, *new.warnings]))
            placed = [image for image in self.images if not isinstance(image, Picture) and image.is_placed]
            self.map = placed[-1] if placed and placed[-1] is new else None
            """The after image, if it has a georeference."""
            self.warped: Warped | None = None
            if len(placed) == 2:
                from r3net.io.rasters import warp

                self.warped = None if warp.share_a_grid(*placed) else warp.Warped(placed[0], placed[1])
            elif placed:
                self.warnings.append(
                    "Only one of the two images has a georeference, so they are taken to show the same area."
                )
            self.before_size = self.size if self.warped else old.size
            self.zones = Zones(ignore, only, self.size, self.map)
            files.callback(self.zones.close)
            self._has_zones = bool(self.zones.only or self.zones.ignore)
            self.warnings += self.zones.warnings
            self.is_plain = all(isinstance(image, Picture) and image.kind == "uint8" for image in self.images)
            self.is_huge = not self.is_plain and math.prod(self.size) > WHOLE_PIXELS
            """Whether it is too large to read whole. Ordinary pictures are in memory already."""
            self.shared_bands = shared_bands(old.all_bands, new.all_bands)
            if not self.shared_bands[0] and bands != ALL_BANDS and len(old.bands) == len(new.bands):
                self.shared_bands = (old.bands, new.bands)
            self.band_count = len(self.shared_bands[0])
            """Of `spectra`; 0 if the two images' bands can't be paired."""
            if nodata is None and (placed or old is not new):  # off a map, only the other image shows a border up
                self._leave_borders_out(is_map=bool(placed))
            self.valid_point = self._find_valid_point()
            self._files = files.pop_all()

    def _leave_borders_out(self, is_map: bool) -> None:
        for name, image, border in zip(
            ("before", "after"), self.images, find_borders(self.images, is_map), strict=True
        ):
            if border and isinstance(image, Picture):
                image.valid = ~border.covers((0, 0, *image.size), image.size, image.shown)
            elif border and not isinstance(image, Picture):
                image.border = border
            if border:
                share = f"{border.rough.mean():.0%}" if border.rough.mean() >= 0.01 else "under 1%"
                self.warnings.append(
                    f"The {name} image has a {border.name} border, {share} of it, which is taken "
                    "to hold no data. --nodata nan compares it too."
                )

    def valid(self, box: Sequence[int], size: Size) -> np.ndarray:
        """(height, width): where both images have data, inside the zones."""
        valid = kept if (kept := self.zones.kept(box, size)) is not None else np.ones(size[::-1], bool)
        for side in (1, 0):
            valid = valid & self.read_side(side, box, size)[1] if valid.any() else valid
        return valid

    def _find_valid_point(self) -> tuple[int, int]:
        """With nothing to compare, "no change" would be a false claim. Most scenes pass on their middle pixel."""
        left, top, right, bottom = box = self.zones.box
        x, y = (left + right) // 2, (top + bottom) // 2
        for part, size in chain([((x, y, x + 1, y + 1), (1, 1))], _strips(box)):
            if (valid := self.valid(part, size)).any():
                row, column = divmod(int(valid.argmax()), size[0])
                return part[0] + column, part[1] + row
        if all((kept := self.zones.kept(*strip)) is not None and not kept.any() for strip in _strips(box)):
            raise NothingToCompare("The zones leave nothing to compare. Change --ignore or --only.")
        names = " and ".join(str(image.path) for image in self.images if not isinstance(image, Picture))
        where = " inside the zones" * self._has_zones
        raise NothingToCompare(
            f"{names if names.count(' and ') else 'The two images'} have no valid pixel in common{where}, so nothing "
            f"can be compared. {' '.join(self.warnings) or 'Check their nodata values, masks and alpha bands.'}"
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._files.close()

    @property
    def place(self) -> "Place | None":
        return self.map.place if self.map else None

    @cached_property
    def pixel_area(self) -> float | None:
        """Square metres, in the middle of the scene."""
        return self.place.pixel_area(self.size[0] / 2, self.size[1] / 2) if self.place else None

    @cached_property
    def stretches(self) -> list[Stretch | None]:
        return [None if image.kind == "uint8" else self.survey.fit(_stretches)[image.kind] for image in self.images]

    def read_side(
        self, side: int, box: Sequence[int], size: Size, bands: Sequence[int] | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The values (bands, height, width) of the before image (0) or the after image (1), and where it has any."""
        if side == 0 and self.warped:
            return self.warped.read(box, size, bands)
        image = self.images[side]
        edges = [edge * own / length for edge, own, length in zip(box, image.size * 2, self.size * 2, strict=True)]
        return image.read([*map(math.floor, edges[:2]), *map(math.ceil, edges[2:])], size, bands)

    def _read(self, box: Sequence[int], size: Size, is_zoned: bool) -> tuple[np.ndarray, np.ndarray, int]:
        """Bytes (2, height, width, 3), where they are valid, and how many lack data."""
        kept = self.zones.kept(box, size) if is_zoned else None
        if kept is not None and not kept.any():
            return np.full((2, *kept.shape, 3), BLANK, np.uint8), kept, 0
        sides = self.read_side(0, box, size), self.read_side(1, box, size)
        pixels, valid = np.empty((2, size[1], size[0], 3), np.uint8), sides[0][1] & sides[1][1]
        missing = np.count_nonzero(~valid if kept is None else kept & ~valid)
        valid = valid if kept is None else valid & kept
        for target, (values, _), stretch, image in zip(pixels, sides, self.stretches, self.images, strict=True):
            if values.dtype != np.uint8:
                values = np.where(valid, values, 0)
                values = stretch(values.astype(np.float32)) if stretch else values.round().astype(np.uint8)
            target[:] = (255 - values if image.is_inverted and not image.has_palette else values).transpose(1, 2, 0)
        pixels[:, ~valid] = BLANK
        return pixels, valid, int(missing)

    def view(self, box: Sequence[int], size: Size | None = None, *, is_zoned: bool = True) -> View:
        """A box of the after image's pixels, at `size` if that is given."""
        parts = [self._read(*part, is_zoned) for part in ([(box, size)] if size else _strips(box))]
        pixels, valid = np.concatenate([part[0] for part in parts], 1), np.concatenate([part[1] for part in parts])
        has_spectra = self.band_count and not self.is_plain
        return View(
            Image.fromarray(pixels[0]),
            Image.fromarray(pixels[1]),
            None if valid.all() else valid,
            sum(part[2] for part in parts) / valid.size,
            partial(self.spectra, tuple(box), size) if has_spectra else None,
            partial(self.view, box, size, is_zoned=False) if is_zoned and self._has_zones and not valid.all() else None,
        )

    def spectra(self, box: Sequence[int], size: Size | None = None) -> np.ndarray:
        """Every band's values, as float32 (2, bands, height, width); NaN in both wherever they are not compared."""
        size = size or (box[2] - box[0], box[3] - box[1])
        spectra, kept = np.full((2, self.band_count, *size[::-1]), np.nan, np.float32), self.zones.kept(box, size)
        if kept is None or kept.any():
            old, new = (self.read_side(side, box, size, self.shared_bands[side]) for side in (0, 1))
            valid = old[1] & new[1] & (True if kept is None else kept)
            for target, (values, _) in zip(spectra, (old, new), strict=True):
                np.copyto(target, values[: self.band_count], where=valid, casting="unsafe")
        return spectra

    def whole(self, *, is_zoned: bool = True) -> View:
        """Ordinary pictures keep their own sizes."""
        old, new = self.images
        if not (self.is_plain and isinstance(old, Picture) and isinstance(new, Picture)):
            return self.view((0, 0, *self.size), is_zoned=is_zoned)
        valid, missing = self.zones.kept((0, 0, *self.size), self.size) if is_zoned else None, 0.0
        for present in (_resized(image.valid, self.size) for image in (old, new) if image.valid is not None):
            missing += float(np.mean(~present if valid is None else valid & ~present))
            valid = present if valid is None else valid & present
        if valid is None:
            return View(old.image, new.image, None)
        unzoned = partial(self.whole, is_zoned=False) if is_zoned and self._has_zones else None
        return View(_blanked(old.image, valid), _blanked(new.image, valid), valid, missing, unzoned=unzoned)

    def preview(self, side: int) -> View:
        """Gives a view for people to look at, so the zones are not blanked."""
        if self.is_plain or max(self.size) <= side:
            return self.whole(is_zoned=False)
        return self.view((0, 0, *self.size), _shrunk((0, 0, *self.size), side), is_zoned=False)


def _resized(valid: np.ndarray, size: Size) -> np.ndarray:
    """Valid only where all that it covers is."""
    if valid.shape[::-1] == size:
        return valid
    return np.asarray(Image.fromarray(valid * np.uint8(255)).resize(size, Image.Resampling.BOX)) == 255


def _blanked(image: Image.Image, valid: np.ndarray) -> Image.Image:
    return Image.composite(
        image, Image.new("RGB", image.size, (BLANK,) * 3), Image.fromarray(_resized(valid, image.size))
    )
