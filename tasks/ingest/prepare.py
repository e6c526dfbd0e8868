"""Turns rasters, whole scenes and all labels into ordinary pictures, so that no later stage need know of them."""

import io
import math
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from r3net.artifacts.cache import Entry
from r3net.artifacts.digests import digest_bytes, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import link_or_copy
from r3net.artifacts.pairs import IGNORED, PREPARED, Box, Dataset, Pair
from r3net.io.files.formats import ALL_BANDS, driver_of
from r3net.io.pictures.masks import value_counts
from r3net.io.scene import Scene
from r3net.io.zones.zone import NothingToCompare
from r3net.regions.region import Corners
from r3net.tasks.ingest.labels.reader import LabelReader, PairLabels
from r3net.tasks.ingest.leaks import leaks
from r3net.text.no_change import is_changed
from r3net.tiling.tiles import OVERLAP, tiles_of

KEPT_SHARE = 0.4  # of a box, for a tile to keep it
SCORED_SIDE = 4096  # of the parts in which an evaluation takes a scene that is too large to hold


def _boxes_in(boxes: list[Box], tile: Corners) -> list[Box]:
    kept = []
    for left, top, right, bottom, label in boxes:
        x0, y0, x1, y1 = max(left, tile[0]), max(top, tile[1]), min(right, tile[2]), min(bottom, tile[3])
        whole = min(right - left, tile[2] - tile[0]) * min(bottom - top, tile[3] - tile[1])
        if x1 > x0 and (x1 - x0) * (y1 - y0) >= KEPT_SHARE * whole:
            kept.append((x0 - tile[0], y0 - tile[1], x1 - tile[0], y1 - tile[1], label))
    return kept


class Preparer:
    def __init__(self, labels: LabelReader, out: Path, last: Entry | None) -> None:
        """`last` is an earlier result, whose pictures are linked where they are the same."""
        self.labels, self.out, self.last = labels, out, last
        self.dataset, self.settings, self.data = labels.dataset, labels.settings, labels.folder
        self.digests: dict[str, str] = self.dataset.images | self.dataset.masks
        self.sizes = dict(self.dataset.sizes)
        self.lost_captions = self.blank_pairs = 0
        self.scene_warnings: dict[str, None] = {}
        self.band_count = 0

    def _mark_as_prepared(self) -> None:
        """The folder tells planning that these are not the pairs that it scanned."""
        (self.out / PREPARED).mkdir(exist_ok=True)

    def _store(self, content: Image.Image | np.ndarray) -> str:
        file = io.BytesIO()  # a compressed file would change with the compressor's version
        if isinstance(content, Image.Image):
            content.save(file, ending := "bmp")
        else:
            np.save(file, content)
            ending = "npy"
        digest = digest_bytes(file.getvalue())
        name = f"{PREPARED}/{digest[:24]}.{ending}"
        self._mark_as_prepared()
        if name not in self.digests:
            if self.last and name in self.last.manifest["outputs"]:
                link_or_copy(str(self.last.path / name), str(self.out / name))
            else:
                (self.out / name).write_bytes(file.getvalue())
        self.digests[name] = digest
        if isinstance(content, Image.Image):
            self.sizes[digest] = list(content.size)
        return name

    def _with_labels(self, pair: Pair, labels: PairLabels, box: Corners, valid: np.ndarray | None) -> Pair | None:
        """None if all of it is ignored."""
        is_whole = box == (0, 0, *self.dataset.size(pair))
        boxes = labels.boxes if is_whole else labels.boxes and _boxes_in(labels.boxes, box)
        if not labels.mask:
            return pair._replace(mask=None, boxes=boxes)
        codes = labels.mask.read(box)
        codes = codes if valid is None else np.where(valid, codes, np.uint8(IGNORED))
        if (found := set(map(int, value_counts(codes)))) == {IGNORED}:
            return None
        present = sorted(found - {0, IGNORED})
        classes = [labels.mask.labels[code - 1] for code in present]
        pair = pair._replace(boxes=boxes if present or boxes else [])
        if IGNORED not in found and not any(classes):
            is_as_stored = labels.mask.is_plain and is_whole
            return pair if is_as_stored else pair._replace(mask=self._store(Image.fromarray(codes > 0)))
        renumbered = np.arange(256, dtype=np.uint8)
        renumbered[present] = np.arange(1, len(present) + 1)
        return pair._replace(mask=self._store(Image.fromarray(renumbered[codes])), classes=classes)

    def _spectra(self, pair: Pair, scene: Scene, box: Corners) -> str | None:
        if self.settings.bands != ALL_BANDS or (self.settings.evaluated and pair.originals):
            return None
        self.band_count = self.band_count or scene.band_count
        if not scene.band_count or scene.band_count != self.band_count:
            raise R3NetError(
                f'The images of the pair "{pair.id}" differ in their number of bands, from each other or from those '
                "before them. With --bands all, give every image the same bands."
            )
        return self._store(scene.spectra(box))

    def _part(self, pair: Pair, scene: Scene, labels: PairLabels, box: Corners) -> Pair | None:
        view = scene.view(box)
        if view.valid is not None and not view.valid.any():
            return None
        part = self._with_labels(pair, labels, box, view.valid)
        return part and part._replace(
            before=self._store(view.before),
            after=self._store(view.after),
            spectra=self._spectra(pair, scene, box),
            resolution=float(f"{math.sqrt(scene.pixel_area):.4g}") if scene.pixel_area else None,
        )

    def _tiles(self, pair: Pair, scene: Scene, labels: PairLabels, side: int) -> Iterator[Pair | None]:
        if not pair.has_regions and is_changed(pair) is not False:
            raise R3NetError(
                f'The pair "{pair.id}" has only captions, which do not say in which tile it changed. '
                "Give it a mask or boxes, caption each tile as a pair of its own, or leave --tile out."
            )
        self.lost_captions += bool(pair.captions)
        labels = labels if pair.has_regions else PairLabels(None, [])
        # Held-out tiles hardly overlap, so that each pixel is scored about once.
        for tile in tiles_of(scene.size, side, OVERLAP if pair.split == "train" else 0):
            name = f"{pair.id}@{tile.box[0]},{tile.box[1]}"
            yield self._part(pair._replace(id=name, captions=[], type=None, originals=None), scene, labels, tile.box)

    def _parts(self, pair: Pair) -> Iterator[Pair | None]:
        size, paths = self.dataset.size(pair), [self.data / pair.before, self.data / pair.after]
        side = None if self.settings.evaluated else self.settings.tile  # there, the model cuts its own tiles
        pair, is_cut = pair._replace(originals=(pair.before, pair.after)), bool(side and max(size) > side)
        with ExitStack() as files:
            labels = files.enter_context(self.labels.opened(pair))
            if pair.drawing or (pair.mask and not labels.mask):
                self._mark_as_prepared()
            needs_scene = is_cut or self.settings.bands or any(map(driver_of, paths))
            try:
                scene = files.enter_context(Scene(paths[0], paths[1], self.settings.bands)) if needs_scene else None
            except NothingToCompare:
                return
            self.scene_warnings |= dict.fromkeys(scene.warnings if scene else [])
            if scene and scene.is_huge and self.settings.evaluated:
                yield from self._tiles(pair, scene, labels, SCORED_SIDE)
            elif scene and side and is_cut:
                yield from self._tiles(pair, scene, labels, side)
            elif scene and scene.is_huge:
                raise R3NetError(f"{paths[1]} is too large to take whole. Add --tile, such as --tile 256.")
            elif scene and (self.settings.bands or not scene.is_plain):
                yield self._part(pair, scene, labels, (0, 0, *size))
            else:
                yield self._with_labels(pair, labels, (0, 0, *size), None)

    def _sources(self, pairs: list[Pair]) -> dict[str, str]:
        """A sidecar's name is its raster's, with another ending or a further one."""
        sidecars = defaultdict(list)
        for path, digest in sorted(self.dataset.sidecars.items()):
            folder, name = posixpath.split(path)
            sidecars[folder, name.lower().partition(".")[0]].append(digest)
        paths = (
            path for pair in pairs if pair.originals and pair.after != pair.originals[1] for path in pair.originals
        )
        beside = {
            path: sidecars[posixpath.dirname(path), posixpath.basename(path).lower().partition(".")[0]]
            for path in paths
        }
        return {path: digest_value([self.digests[path], digests]) for path, digests in beside.items()}

    def _warnings(self) -> Iterator[str]:
        yield from list(self.scene_warnings)[:5]
        if self.blank_pairs:
            yield f"{self.blank_pairs:,} pairs are left out, since they are all nodata or all ignored."
        if self.lost_captions:
            yield f"The captions of {self.lost_captions:,} scenes are not used, since they fit no single tile."

    def prepared(self, pairs: Iterable[Pair]) -> Dataset:
        """In an evaluation, other pairs than the test pairs lend only their captions, and stay as they are."""
        read, unread = [], []
        for pair in pairs:
            if pair.split == "test" or not self.settings.evaluated:
                read += (parts := list(filter(None, self._parts(pair))))
                self.blank_pairs += not parts
            else:
                unread.append(pair)
        if self.blank_pairs:
            self._mark_as_prepared()
        read = [pair._replace(drawing=None) for pair in read]
        images = {path: self.digests[path] for pair in read for path in (pair.before, pair.after)}
        masks = {pair.mask: self.digests[pair.mask] for pair in read if pair.mask}
        sizes = {digest: self.sizes[digest] for digest in images.values()}
        about: dict[str, Any] = {"leaks": leaks(self.dataset), "warnings": list(self._warnings())}
        return Dataset(unread + read, images, masks, sizes, sources=self._sources(read), **about)
