"""Runs a trained model from pixels to `Prediction`, whichever library runs its networks."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from statistics import median_low
from typing import NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.bundle import CONFIG, Bundle
from r3net.artifacts.errors import R3NetError
from r3net.io.scene import Scene, View
from r3net.model.decoding.settings import DecodeSettings
from r3net.predictors.base import Prediction, Predictor, Prepared, TileSize, identity
from r3net.predictors.trained.canvas import check_bands, on_canvas
from r3net.predictors.trained.describe import Describer
from r3net.predictors.trained.ground import (
    MUCH_COARSER,
    SAME_SIZE,
    ground_sizes,
    metres,
    padded,
    trained_tile,
    unpadded,
    working_size,
)
from r3net.predictors.trained.observer import Graphs

MOST_PADDED = 4096  # pixels a side


class Networks(NamedTuple):
    graphs: Graphs  # and "backbone": bytes (images, side, side, 3) → float16 (images, channels, rows, columns)
    side: int
    resampling: str
    notes: dict[str, object]


class TrainedPredictor(Predictor):
    batch = 16

    def __init__(self, bundle: Bundle, networks: Networks, decoding: DecodeSettings) -> None:
        self.bundle, self.networks, self.describe = bundle, networks, Describer(bundle, networks.graphs, decoding)
        self.shape, self.writes = self.describe.observe.shape, self.describe.observe.writes
        self.has_boxes, self.notes = bool(self.shape and self.shape.has_boxes), networks.notes
        self.reads_bands = bool(self.shape and self.shape.band_lows)
        self.recent: dict[object, np.ndarray] = {}  # the last batch's features: of a reference image, or of a frame
        self.ground_side: int | None = None  # a map's pixels that cover as much ground as a training image
        self.by_ground_side: dict[int, TrainedPredictor] = {}  # so that maps of one scale are batched together

    def prepare(self, view: View) -> Prepared:
        own_size, valid = view.after.size, view.valid
        if self.ground_side and SAME_SIZE * max(own_size) < self.ground_side <= MOST_PADDED:
            view = padded(view, self.ground_side)
        size, resampling = (self.networks.side,) * 2, Image.Resampling[self.networks.resampling.upper()]
        pixels = [np.asarray(image.resize(size, resampling)) for image in view[:2]]
        spectra = view.spectra() if self.reads_bands and view.spectra else None
        canvas = on_canvas(self.shape, *view[:2], spectra) if self.shape else None
        return Prepared(pixels, canvas, own_size, valid, extra=view.after.size)

    def is_same(self, view: View) -> bool:
        is_same = super().is_same(view)
        if is_same and self.reads_bands and view.spectra:
            before, after = view.spectra()
            return np.array_equal(before, after, equal_nan=True)
        return is_same

    def features(self, pairs: Sequence[Prepared]) -> tuple[np.ndarray, np.ndarray]:
        """Gives the features of the distinct images, and each pair's two rows."""
        images = [image for pair in pairs for image in pair.pixels]
        names, known = list(map(identity, images)), dict(self.recent)
        if new := {name: image for name, image in zip(names, images, strict=True) if name not in known}:
            known.update(zip(new, self.networks.graphs["backbone"](np.stack(list(new.values())))[0], strict=True))
        rows = {name: row for row, name in enumerate(dict.fromkeys(names))}
        features = np.stack([known[name] for name in rows])
        if features.shape[1:] != (self.bundle.model["channels"], *self.describe.observe.grid):
            raise R3NetError(f"The model's {CONFIG} does not fit its backbone's features. Copy the folder again.")
        self.recent = dict(zip(rows, features, strict=True))
        return features, np.array([rows[name] for name in names], np.int64).reshape(-1, 2)

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        if pairs:
            canvases = [pair.canvas for pair in pairs if pair.canvas is not None]
            seen = self.describe.observe(*self.features(pairs), canvases)
            yield from map(unpadded, self.describe(seen, [one.extra for one in pairs]), [one.size for one in pairs])

    def of_identical(self, size: tuple[int, int]) -> Prediction:
        return self.describe.of_identical(size)

    def ood_score(self, views: Iterable[View]) -> float | None:
        """Gives the score of the median image."""
        if not (familiarity := self.describe.familiarity):
            return None
        features, sides = self.features(list(map(self.prepare, views)))
        distances = familiarity.distances(features.mean((2, 3), np.float32))[sides.ravel()]
        return float(median_low(distances) / familiarity.limit)

    def for_scene(self, scene: Scene) -> "TrainedPredictor":
        """Gives, on a map, one that knows how many of its pixels make a training image."""
        if self.shape:
            check_bands(self.shape, 0 if scene.is_plain else scene.band_count)
        if not (learned := working_size(self.bundle, sizes := ground_sizes(scene))):
            return self
        if not self.bundle.metres_per_pixel:
            scene.warnings.append(
                f"The images have {metres(sizes[1])} and {metres(sizes[0])} to a pixel, and the model does not know "
                f"its own ground size. It takes {metres(learned)}. Repeat its run with --metres-per-pixel, "
                "which does not train it again."
            )
        if max(sizes) > MUCH_COARSER * learned:
            scene.warnings.append(
                f"An image has {metres(max(sizes))} to a pixel, and the model works at {metres(learned)}. "
                "It is resampled, but small changes may be missed."
            )
        side = self.tile_size(scene).side
        assert side
        if side not in self.by_ground_side:
            resampling = copy(self)
            resampling.ground_side, self.by_ground_side[side] = side, resampling
        return self.by_ground_side[side]

    def tile_size(self, scene: Scene) -> TileSize:
        return trained_tile(self.bundle, ground_sizes(scene))
