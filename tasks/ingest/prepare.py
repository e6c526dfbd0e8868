"""Turns rasters and whole scenes into ordinary pictures, so that no later stage need know of them."""

import io
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import numpy as np
from PIL import Image

from r3net.artifacts.digests import digest_bytes
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import PREPARED, Box, Dataset, Pair
from r3net.images import MAX_PIXELS, load_mask
from r3net.no_change import is_changed
from r3net.regions import window
from r3net.scenes.files import driver_of
from r3net.scenes.scene import Picture, Scene, open_image
from r3net.scenes.tiles import OVERLAP, Corners, tile_rows
from r3net.tasks.ingest.settings import DataSettings

KEPT_SHARE = 0.4  # of a box, for a tile to keep it


class MaskFile:
    """A mask, read window by window if it is a raster. Nodata is unchanged."""

    def __init__(self, path: Path) -> None:
        self.image = open_image(path, [1]) if driver_of(path) else None
        if self.image is None or isinstance(self.image, Picture):
            self.image, self.whole = None, load_mask(path)
        else:
            self.image.show_as_mask()
        self.size = self.image.size if self.image else self.whole.shape[::-1]

    def read(self, box: Corners) -> np.ndarray:
        if self.image is None:
            return self.whole[window(box)]
        values, valid = self.image.read(box)
        return values.any(0) & valid

    def close(self) -> None:
        if self.image:
            self.image.close()


def _boxes_in(boxes: list[Box], tile: Corners) -> list[Box]:
    kept = []
    for left, top, right, bottom, label in boxes:
        x0, y0, x1, y1 = max(left, tile[0]), max(top, tile[1]), min(right, tile[2]), min(bottom, tile[3])
        whole = min(right - left, tile[2] - tile[0]) * min(bottom - top, tile[3] - tile[1])
        if x1 > x0 and (x1 - x0) * (y1 - y0) >= KEPT_SHARE * whole:
            kept.append((x0 - tile[0], y0 - tile[1], x1 - tile[0], y1 - tile[1], label))
    return kept


class Preparer:
    def __init__(self, dataset: Dataset, settings: DataSettings, data: Path, out: Path) -> None:
        self.dataset, self.settings, self.data, self.out = dataset, settings, data, out
        self.digests: dict[str, str] = dataset.images | dataset.masks
        self.sizes = dict(dataset.sizes)
        self.lost_captions = 0

    def _store(self, image: Image.Image) -> str:
        image.save(file := io.BytesIO(), "png", compress_level=1)
        digest = digest_bytes(file.getvalue())
        name = f"{PREPARED}/{digest[:24]}.png"
        (self.out / PREPARED).mkdir(exist_ok=True)
        (self.out / name).write_bytes(file.getvalue())
        self.digests[name], self.sizes[digest] = digest, list(image.size)
        return name

    def _part(self, pair: Pair, scene: Scene, mask: MaskFile | None, box: Corners) -> Pair | None:
        before, after, valid = scene.view(box)
        if valid is not None and not valid.any():
            return None
        marks = mask and mask.read(box) & (True if valid is None else valid)
        return pair._replace(
            before=self._store(before),
            after=self._store(after),
            mask=None if marks is None else self._store(Image.fromarray(marks)),
            boxes=pair.boxes and _boxes_in(pair.boxes, box),
        )

    def _parts(self, pair: Pair) -> Iterator[Pair]:
        size, side = self.dataset.size(pair), self.settings.tile
        is_cut = bool(side and max(size) > side)
        paths = [self.data / path for path in (pair.before, pair.after, pair.mask) if path]
        if not (is_cut or self.settings.bands or any(map(driver_of, paths))):
            yield pair
            return
        with ExitStack() as files:
            scene = files.enter_context(Scene(paths[0], paths[1], self.settings.bands))
            mask = files.enter_context(closing(MaskFile(paths[2]))) if pair.mask else None
            if not (side and is_cut):
                if size[0] * size[1] > MAX_PIXELS:
                    raise R3NetError(f"{paths[1]} is too large to take whole. Add --tile, such as --tile 256.")
                is_plain = scene.is_plain and not self.settings.bands and not (mask and mask.image)
                if part := pair if is_plain else self._part(pair, scene, mask, (0, 0, *size)):
                    yield part
                return
            if not pair.has_regions and is_changed(pair):
                raise R3NetError(
                    f'The pair "{pair.id}" has only captions, which do not say in which tile it changed. '
                    "Give it a mask or boxes, caption each tile as a pair of its own, or leave --tile out."
                )
            self.lost_captions += bool(pair.captions)
            whole = pair._replace(captions=[], type=None, boxes=pair.boxes if pair.has_regions else [])
            # Held-out tiles hardly overlap, so that each pixel is scored about once.
            for tile in chain(*tile_rows(size, side, OVERLAP if pair.split == "train" else 0)):
                if part := self._part(
                    whole._replace(id=f"{pair.id}@{tile.box[0]},{tile.box[1]}"), scene, mask, tile.box
                ):
                    yield part

    def prepared(self, pairs: Iterable[Pair]) -> Dataset:
        """In an evaluation, other pairs than the test pairs lend only their captions, and stay as they are."""
        seen: list[Pair] = []
        for pair in pairs:
            is_read = pair.split == "test" or not self.settings.evaluated
            seen += self._parts(pair) if is_read else [pair]
        images = {
            path: self.digests[path] for pair in seen for path in (pair.before, pair.after) if path in self.digests
        }
        masks = {pair.mask: self.digests[pair.mask] for pair in seen if pair.mask and pair.mask in self.digests}
        return Dataset(seen, images, masks, {digest: self.sizes[digest] for digest in images.values()})
