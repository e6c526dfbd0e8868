"""The one way from images to a result: read, tile, predict, post-process."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from r3net.artifacts.errors import R3NetError, skippable
from r3net.caption import Caption, Origin
from r3net.controls import Controls
from r3net.io.pictures.sources import ImageSource, Snapshot, snapshot
from r3net.io.scene import Scene
from r3net.io.zones.zone import NothingToCompare
from r3net.predictors.base import Prediction, Predictor
from r3net.predictors.postprocess import PostProcessor
from r3net.runtime.prefetch import batched, prefetched
from r3net.tiling.mosaic import Mosaic
from r3net.tiling.settings import SceneSettings
from r3net.tiling.tiler import Ready, choose_tile, find_in_tiles, make_ready, may_need_tiles, predictions
from r3net.tiling.tiles import tiles_of

UNFAMILIAR = "These images are unlike those that the model was trained on, so what it says of them may be nonsense."
LEAST_MISSING = 0.005  # a share; less is the rim of a warped raster

Sources = tuple[ImageSource | None, ImageSource]
Snapshots = tuple[Snapshot | None, Snapshot]


class _Opened(Scene):
    sources: tuple[Snapshot, Snapshot]


class _Whole(NamedTuple):
    """A pair that needs no tiles, read and closed."""

    predict: Predictor
    ready: Ready
    posts: list[PostProcessor]
    origin: Origin
    warnings: list[str]

    def captions(self, seen: Prediction) -> Iterator[Caption]:
        for post in self.posts:
            yield finished(post(seen, self.ready.valid), self.origin, self.warnings, self.ready.missing)


def _snapshot_pair(pair: Any) -> Snapshots:
    if isinstance(pair, str | bytes | os.PathLike) or not isinstance(pair, Iterable):
        raise R3NetError("Each pair must be two images: before and after.")
    images = [None if image is None else snapshot(image) for image in pair]  # an iterator may reuse one image
    if len(images) != 2 or images[1] is None:
        raise R3NetError("Each pair must be two images: before and after.")
    return images[0], images[1]


def _snapshots(pairs: Iterable[Sources]) -> Iterator[Snapshots | Exception]:
    """Each is read before the next is asked for, which may close its file or reuse its array."""
    try:
        for pair in pairs:
            try:
                yield _snapshot_pair(pair)
            except R3NetError as error:
                yield error
    except Exception as error:  # the caller's own, which must wait until the pairs before it are captioned
        yield error


def finished(said: Caption, origin: Origin | None = None, warnings: Sequence[str] = (), missing: float = 0) -> Caption:
    """Adds what only the scene knows: its images, its warnings, and the share of it that has no data."""
    if said.skipped is not None and said.skipped.all():
        raise NothingToCompare(
            "Nothing is left to compare: all of the after image is ignored, or has no data in one of the images. "
            "Check --ignore, --only and --nodata."
        )
    warnings = [*warnings, *said.warnings, *[UNFAMILIAR] * bool(said.unfamiliar)]
    if missing >= LEAST_MISSING:
        warnings.append(
            f"{min(max(missing, 0.01), 0.99):.0%} of the after image was not compared: an image has no data there."
        )
    detections = said.detections.with_before_size(said.size, origin.before_size) if origin else said.detections
    if origin and said.reference and origin.images:
        origin = origin._replace(images=(said.reference, origin.images[1]))
    return replace(said, detections=detections, warnings=list(dict.fromkeys(warnings)), origin=origin)


class Runner:
    """It has two ways in: `run` for a scene that is open, and `run_pairs` for many pairs."""

    def __init__(self, predict: Predictor, scenes: SceneSettings, controls: Controls | None = None) -> None:
        self.predict, self.scenes, self.controls = predict, scenes, controls or Controls()

    def open(self, before: ImageSource | None, after: ImageSource) -> Scene:
        """The two images as this model reads them. Close it by `with`."""
        before, after = _snapshot_pair((before, after))
        if before is None and self.predict.needs_before:
            raise R3NetError("There is no before image. Give one, or load the model with a folder of normal images.")
        if before is not None and not self.predict.needs_before:
            raise R3NetError("The normal images stand in for the before image. Give one image, to `inspect`.")
        reading = {name: getattr(self.controls, name) for name in ("nodata", "ignore", "only")}
        sources = after if before is None else before, after
        scene = _Opened(*sources, self.scenes.bands, **reading)
        scene.sources = sources
        return scene

    def _posts(self, scene: Scene, sensitivities: Sequence[float]) -> list[PostProcessor]:
        return [PostProcessor.of(replace(self.controls, sensitivity=one), scene.pixel_area) for one in sensitivities]

    def _origin(self, scene: Scene) -> Origin:
        sources = scene.sources if isinstance(scene, _Opened) else None
        return Origin(sources, scene.before_size, self.scenes.bands, self.controls.nodata, scene.place)

    def _whole(self, predict: Predictor, scene: Scene, sensitivities: Sequence[float]) -> _Whole:
        posts, ready = self._posts(scene, sensitivities), make_ready(predict, scene.whole(), may_skip=False)
        return _Whole(predict, ready, posts, self._origin(scene), scene.warnings)

    def run(self, scene: Scene, sensitivities: Sequence[float]) -> Iterator[Caption]:
        """Reads the scene at once. A whole pair's things are named only when their caption is asked for."""
        predict = self.predict.for_scene(scene)
        if side := choose_tile(predict, scene, self.scenes.tile):
            posts, origin = self._posts(scene, sensitivities), self._origin(scene)
            mosaics, missing = find_in_tiles(predict, scene, tiles_of(scene.size, side), posts)
            return (finished(said, origin, scene.warnings, missing) for said in map(Mosaic.caption, mosaics, posts))
        pair = self._whole(predict, scene, sensitivities)
        [seen] = predictions(predict, [pair.ready])
        return pair.captions(seen)

    def _read_ahead(self, sensitivities: Sequence[float], images: Snapshots | Exception) -> Any:
        """A scene that may need tiles is left for its turn, so that only one is ever open."""
        if isinstance(images, Exception):
            return images
        try:
            with self.open(*images) as scene:
                if may_need_tiles(self.predict, scene, self.scenes.tile):
                    return images
                if may_need_tiles(predict := self.predict.for_scene(scene), scene, self.scenes.tile):
                    return images
                return self._whole(predict, scene, sensitivities)
        except R3NetError as error:
            return error

    def _in_turn(self, images: Snapshots | Exception, sensitivities: Sequence[float]) -> Iterator[Caption]:
        if isinstance(images, Exception):
            raise images
        with self.open(*images) as scene:
            yield from self.run(scene, sensitivities)

    def run_pairs(
        self, pairs: Iterable[Sources], sensitivities: Sequence[float]
    ) -> Iterator[list[Caption] | R3NetError]:
        """Works in batches. A bad pair gives its error, and the rest go on."""
        ahead = prefetched(partial(self._read_ahead, sensitivities), _snapshots(pairs), self.predict.batch, threads=1)
        for batch in batched(ahead, self.predict.batch):
            for predict, run in groupby(batch, lambda pair: pair.predict if isinstance(pair, _Whole) else None):
                alike = list(run)
                if predict:
                    answers = map(_Whole.captions, alike, predictions(predict, [pair.ready for pair in alike]))
                else:
                    answers = map(partial(self._in_turn, sensitivities=sensitivities), alike)
                for captions in answers:
                    try:
                        yield list(captions)
                    except R3NetError as error:  # a raster's damage shows only once that part is read
                        yield skippable(error)
