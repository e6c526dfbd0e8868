"""A folder of good images → a `Bank`. Each image is encoded once, and kept in the user's cache under its content."""

import logging
import math
import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import compress, islice
from pathlib import Path

import numpy as np
from tqdm import tqdm

from r3net.artifacts.code import LINKS, CodeEntry, remembered_digests
from r3net.artifacts.digests import FileDigests, digest_bytes, digest_value
from r3net.artifacts.errors import R3NetError, skippable
from r3net.artifacts.files import user_cache, write_atomically
from r3net.controls import Controls
from r3net.io.files.folders import images_in
from r3net.io.files.formats import Bands, digest_with_sidecars
from r3net.io.files.paths import with_home
from r3net.io.pictures.stretch import Stretch
from r3net.io.scene import Scene, View
from r3net.predictors.general.encoders import DINO_CHANNELS, Encoders, unit
from r3net.predictors.normal.bank import Arrays, Bank, packed, template_arrays, template_from, unpacked
from r3net.predictors.normal.calibration import LEAST_TO_JUDGE, some_of
from r3net.predictors.normal.encoding import LEAST_SIDE, UNIT, Template, in_range, working_copy, working_side
from r3net.predictors.normal.framing import MOST_USUAL, cell_count
from r3net.predictors.normal.matching import leave_one_out

MOST_IMAGES = 2000
SAMPLE = 7  # images from which the template is made. They go by digest, so that a new image seldom changes it
SOUGHT = 256  # of the anchor's cells
STRAY, STRAY_MARGIN = 0.25, 0.11  # cosine distances: the least, and the least beyond the usual image's
logger = logging.getLogger("r3net")


def find_references(folder: str, flag: str = "--normal") -> list[Path]:
    shown = "how things should look" if flag == "--normal" else "bad parts"
    if not os.path.isdir(place := with_home(folder)):
        raise R3NetError(f"{flag} {folder} is not a folder. Name a folder of images of {shown}.")
    if not (paths := [place / path for path in images_in(place)]):
        raise R3NetError(f"{flag} {folder} has no images. Put some there of {shown}.")
    if len(paths) > MOST_IMAGES:
        raise R3NetError(f"{flag} {folder} has {len(paths):,} images. Keep at most {MOST_IMAGES:,}, and varied ones.")
    return paths


def _strays(features: np.ndarray, anchor: np.ndarray) -> np.ndarray:
    """Marks the images that lack much of what the anchor shows, far more than the usual image does."""
    sought = anchor[:: max(1, len(anchor) // SOUGHT)].astype(np.float32)
    sought = unit(sought[:, :DINO_CHANNELS])
    lacking = np.array(
        [
            np.quantile(1 - (sought @ one[:, :DINO_CHANNELS].T.astype(np.float32)).max(1) / UNIT, 0.75)
            for one in features
        ]
    )
    return (lacking > max(STRAY, np.median(lacking) + STRAY_MARGIN)) & (len(features) >= LEAST_TO_JUDGE)


def _code() -> str:
    """Digests all that reads and encodes an image. That includes the revision of DINOv2's weights."""
    entry = CodeEntry([f"{__name__}.References", f"{Encoders.__module__}.Encoders"])
    return remembered_digests({"normal": entry})["normal"][LINKS]


class References:
    def __init__(self, encoders: Encoders, controls: Controls, bands: Bands, tile: int | None = None) -> None:
        self.paths, self.folder = find_references(controls.normal), with_home(controls.normal)
        self.encoders, self.bands, self.nodata, self.aligns = encoders, bands, controls.nodata, controls.align == "auto"
        self.tile = tile
        self.unread: dict[Path, str] = {}
        self.key = [
            None if encoders.folder else _code(),
            encoders.notes,
            bands or None,
            str(self.nodata),
            self.aligns,
            tile,
        ]
        self.cache, self.keeps = user_cache() / "normal", encoders.folder is None  # an export has its own network

    def _kept(self, key: object, make: Callable[[], Arrays]) -> Arrays:
        path = self.cache / f"{digest_value([self.key, key])[:32]}.safetensors"
        if self.encoders.folder is None:
            with suppress(R3NetError):  # what is damaged is made again
                return unpacked(path)[0]
        arrays = make()
        try:
            if self.keeps:
                write_atomically(path, packed(arrays))
        except OSError as error:
            self.keeps = False
            logger.warning(f"{self.cache} can't be written ({error.strerror}), so each start is slow. Set R3NET_CACHE.")
        return arrays

    def _by_digest(self) -> dict[str, Path]:
        """A copy counts once, or it would pass any threshold for its twin."""
        digests = FileDigests(self.cache / f"{digest_value(os.path.abspath(self.folder))[:32]}.digests")
        found: dict[str, Path] = {}
        for path in self.paths:
            try:
                found.setdefault(digest_with_sidecars(path.absolute(), digests), path)
            except OSError as error:
                self.unread[path] = str(skippable(R3NetError(f"{path} could not be read ({error.strerror}).")))
        with suppress(OSError):  # `_kept` says so
            digests.save()
        return dict(sorted(found.items()))

    def _read(self, path: Path, stretch: Stretch | None, side: int) -> View:
        with Scene(path, path, self.bands, nodata=self.nodata) as scene:
            in_range(scene, stretch)
            return scene.preview(side) if scene.is_huge else scene.whole()

    def _sample(self, paths: list[Path]) -> Iterator[tuple[Path, tuple[int, int], Stretch | None]]:
        for path in paths:
            try:
                with Scene(path, path, self.bands, nodata=self.nodata) as scene:
                    scene.preview(LEAST_SIDE)  # a raster's damage shows only once it is read
                    yield path, scene.size, scene.stretches[1]
            except R3NetError as error:
                self.unread[path] = str(skippable(error))

    def _template(self, paths: list[Path]) -> Arrays:
        if not (sample := list(islice(self._sample(paths), SAMPLE))):
            raise R3NetError(f"No image in --normal {self.folder} could be read. {next(iter(self.unread.values()))}")
        size = sorted((size for _, size, _ in sample), key=math.prod)[len(sample) // 2]
        stretches, side = [one for *_, one in sample if one], working_side(size, cells := cell_count(size, self.tile))
        if self.tile and cells * len(paths) > MOST_USUAL * MOST_IMAGES:
            most = MOST_USUAL * MOST_IMAGES // cells
            raise R3NetError(f"--tile {self.tile} allows {most:,} normal images. Keep fewer, or give a larger tile.")
        stretch = Stretch(*np.median(stretches, 0).tolist()) if stretches else None
        copies = [working_copy(self._read(path, stretch, side), side) for path, *_ in sample]
        return template_arrays(Template.of(copies, self.aligns, cells, stretch))

    def _encoded(self, template: Template, key: object, path: Path) -> Arrays | None:
        def make() -> Arrays:
            try:
                placed = template.place(self._read(path, template.stretch, max(template.anchor.shape)), self.aligns)
            except R3NetError as error:
                self.unread[path] = str(skippable(error))
                raise
            return {"features": template.encode(self.encoders, placed.pixels), "matrix": placed.matrix}

        try:
            return self._kept(key, make)
        except R3NetError:
            if path not in self.unread:  # the network's own
                raise
            return None

    def bank(self) -> Bank:
        paths = self._by_digest()
        template = template_from(self._kept(["template", [*paths]], lambda: self._template([*paths.values()])))
        look = digest_value(
            [digest_bytes(one.tobytes()) for one in (template.anchor, *template.framing[:2])]
            + [template.side, template.stretch]
        )
        shown = tqdm(paths.items(), "normal images", unit="image", delay=2, disable=None, leave=False)
        encoded = {name: one for name, path in shown if (one := self._encoded(template, [look, name], path))}
        features = np.stack([one.pop("features") for one in encoded.values()])
        anchor = self._kept(["anchor", look], lambda: {"features": template.encode(self.encoders, template.squeezed)})
        is_stray = _strays(features, anchor["features"])
        strays = [str(paths[name].relative_to(self.folder)) for name in compress(encoded, is_stray)]
        encoded, features = dict(compress(encoded.items(), ~is_stray)), features[~is_stray]
        grid = template.framing.grid
        held_out = self._kept([look, [*encoded]], lambda: {"distances": leave_one_out(features, grid)})["distances"]
        used, matrices = [paths[name].absolute() for name in encoded], [one["matrix"] for one in encoded.values()]
        names = [str(paths[name].relative_to(self.folder)) for name in encoded]
        warnings = [f"A normal image is left out: {cause}" for cause in islice(self.unread.values(), 1)]
        warnings += [f"In all, {len(self.unread):,} normal images could not be read."] * (len(self.unread) > 1)
        if strays:
            warnings.append(f"These normal images don't show what the others do, and are set aside: {some_of(strays)}.")
        return Bank(template, features, held_out, names, used, np.stack(matrices), warnings)
