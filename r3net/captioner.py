"""The one way from images to a result: read, tile, predict, post-process."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from r3net.artifacts.errors import R3NetError, skippable
from r3net.artifacts.export import default_settings, kind_of
from r3net.artifacts.recipe import restore
from r3net.caption import Caption, Origin
from r3net.controls import Controls
from r3net.io.scene import Scene
from r3net.io.sources import ImageSource, Snapshot, snapshot
from r3net.io.zones import parse_zone
from r3net.predictors.base import Prediction, Predictor
from r3net.predictors.loading import load_predictor
from r3net.predictors.postprocess import Finding, PostProcessor, with_before_size
from r3net.predictors.trained.folder import find_model
from r3net.regions.region import painted
from r3net.runtime.prefetch import batched, prefetched
from r3net.runtime.settings import Runtime
from r3net.tiling.settings import SceneSettings
from r3net.tiling.tiler import Ready, choose_tile, find_in_tiles, make_ready, may_need_tiles, predictions

UNFAMILIAR = "These images are unlike those that the model was trained on, so what it says of them may be nonsense."
LEAST_MISSING = 0.005  # a share; less is the rim of a warped raster

Sources = tuple[ImageSource | None, ImageSource]
Snapshots = tuple[Snapshot | None, Snapshot]
Zones = str | os.PathLike | Sequence[Any]
logger = logging.getLogger("r3net")


class _Opened(Scene):
    sources: tuple[Snapshot, Snapshot]


class _Whole(NamedTuple):
    """A pair that needs no tiles, read and closed."""

    predict: Predictor
    ready: Ready
    post: PostProcessor
    origin: Origin | None
    warnings: list[str]

    def captions(self, seen: Prediction, sensitivities: Sequence[float]) -> Iterator[Caption]:
        for one in sensitivities:
            found = replace(self.post, sensitivity=one)(seen, self.ready.valid)
            yield as_caption(found, self.origin, self.warnings, self.ready.missing)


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


@contextmanager
def _checked() -> Iterator[None]:
    """Settings refuse a value by a ValueError."""
    try:
        yield
    except ValueError as error:
        raise R3NetError(f"{error}.") from None


def _names(look_for: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if look_for is None else tuple(look_for.split(",") if isinstance(look_for, str) else look_for)


def as_caption(
    found: Finding, origin: Origin | None = None, warnings: Sequence[str] = (), missing: float = 0
) -> Caption:
    """`warnings` are the scene's, and `missing` is its share with no data."""
    if found.skipped is not None and found.skipped.all():
        raise R3NetError(
            "Nothing is left to compare: all of the after image is ignored, or has no data in one of the images. "
            "Check --ignore, --only and --nodata."
        )
    said = [*warnings, *found.warnings, *[UNFAMILIAR] * bool(found.unfamiliar)]
    if missing >= LEAST_MISSING:
        said.append(
            f"{min(max(missing, 0.01), 0.99):.0%} of the after image was not compared: an image has no data there."
        )
    if origin:
        found = with_before_size(found, origin.before_size)
        if found.reference and origin.images:
            origin = origin._replace(images=(found.reference, origin.images[1]))
    return Caption(
        found.text,
        found.skeleton,
        found.attention[0],
        found.attention[1],
        found.probability,
        found.unfamiliar,
        found.regions,
        painted(found.regions, found.size),
        found.score,
        found.changes,
        list(dict.fromkeys(said)),
        found.skipped,
        origin,
        found.beta,
    )


def _logged(caption: Caption) -> Caption:
    for warning in caption.warnings:
        logger.warning(warning)
    return caption


class Captioner:
    """Make one with `Captioner.load`. Bad input raises `R3NetError`. Warnings also go to the logger "r3net"."""

    def __init__(self, predict: Predictor, scenes: SceneSettings, controls: Controls | None = None) -> None:
        self.predict, self.scenes, self.controls = predict, scenes, controls or Controls()

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        *,
        device: str = "auto",
        weights: str | Path | None = None,
        variant: str | None = None,
        beam_size: int | None = None,
        tile: int | None = None,
        bands: Sequence[int] | str | None = None,
        look_for: str | Sequence[str] | None = None,
        sensitivity: float | None = None,
        min_area: float | str | None = None,
        ignore: Zones | None = None,
        only: Zones | None = None,
        align: str | None = None,
        nodata: float | None = None,
        normal: str | os.PathLike | None = None,
        false_alarms: float | None = None,
    ) -> "Captioner":
        """`model` is a model folder, an exported one or a Hugging Face repo id. Without it, the general model.

        What is left out is as in the model's run or its export.
        """
        given: dict[str, Any] = {"beam_size": beam_size, "tile": tile, "look_for": _names(look_for or None)}
        given["bands"] = bands if bands is None or isinstance(bands, str) else tuple(bands)
        given |= {"sensitivity": sensitivity, "min_area": min_area, "ignore": ignore, "only": only, "align": align}
        given |= {"nodata": nodata, "normal": normal, "false_alarms": false_alarms}
        folder = None if model is None else find_model(model)
        settings = default_settings(folder) if folder else {}
        settings |= {
            name: one for name, one in given.items() if not (one is None or (isinstance(one, str) and not one))
        }
        if false_alarms is not None and not settings.get("normal") and not (folder and kind_of(folder) == "normal"):
            raise R3NetError("--false-alarms is for --normal. Add that, or leave it out.")
        return cls.from_settings(folder, settings, weights, device, variant)

    @classmethod
    def from_settings(
        cls,
        folder: Path | None,
        settings: dict[str, Any],
        weights: str | Path | None = None,
        device: str = "auto",
        variant: str | None = None,
    ) -> "Captioner":
        """As `load`, from all the settings by name, as a stage has them."""
        with _checked():
            controls = Controls(**{one.name: settings[one.name] for one in fields(Controls) if one.name in settings})
            scenes = restore(SceneSettings, settings)
            for zone in (*controls.ignore, *controls.only):
                parse_zone(zone)
            predict = load_predictor(folder, settings | asdict(controls), weights, Runtime(device).device, variant)
        if scenes.tile and not predict.needs_before:
            raise R3NetError("--normal compares whole images. Leave --tile out.")
        return cls(predict, scenes, controls)

    def but(self, *, look_for: str | Sequence[str] | None = None, **controls: Any) -> "Captioner":
        """The same model, with its networks shared, under other controls or names."""
        if "normal" in controls:
            raise R3NetError("Other normal images make another model. Give them to Captioner.load.")
        with _checked():
            changed = replace(self.controls, **controls)
            return Captioner(self.predict.but(changed, _names(look_for)), self.scenes, changed)

    def caption(self, before: ImageSource | None, after: ImageSource) -> Caption:
        """Each image is a path, bytes, a file object, a PIL image, a numpy array or a tensor."""
        with self.open(before, after) as scene:
            return self.caption_scene(scene)

    def inspect(self, image: ImageSource) -> Caption:
        """Compares one image with the normal ones."""
        return self.caption(None, image)

    def caption_scene(self, scene: Scene) -> Caption:
        """Of a scene from `open`."""
        return _logged(self.sweep_scene(scene, [self.controls.sensitivity])[0])

    def sweep(self, before: ImageSource | None, after: ImageSource, sensitivities: Sequence[float]) -> list[Caption]:
        """One caption for each sensitivity. The networks look at the images once."""
        with self.open(before, after) as scene:
            return self.sweep_scene(scene, sensitivities)

    def caption_pairs(self, pairs: Iterable[Sources]) -> Iterator[Caption]:
        """One caption per pair, in order. A bad pair raises in its turn. Memory does not grow with their number."""
        for said in self.attempt_pairs(pairs):
            if isinstance(said, R3NetError):
                raise said
            yield said

    def attempt_pairs(self, pairs: Iterable[Sources]) -> Iterator[Caption | R3NetError]:
        """As `caption_pairs`, but a bad pair gives its error, and the rest go on."""
        for said in self.sweep_pairs(pairs, [self.controls.sensitivity]):
            yield said if isinstance(said, R3NetError) else _logged(said[0])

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

    def post_processor(self, pixel_area: float | None = None) -> PostProcessor:
        with _checked():
            return PostProcessor(self.controls.sensitivity, self.controls.least_pixels(pixel_area))

    def _origin(self, scene: Scene) -> Origin:
        sources = scene.sources if isinstance(scene, _Opened) else None
        return Origin(sources, scene.before_size, self.scenes.bands, self.controls.nodata, scene.place)

    def _whole(self, predict: Predictor, scene: Scene) -> _Whole:
        post, ready = self.post_processor(scene.pixel_area), make_ready(predict, scene.whole(), may_skip=False)
        return _Whole(predict, ready, post, self._origin(scene), scene.warnings)

    def sweep_scene(self, scene: Scene, sensitivities: Sequence[float]) -> list[Caption]:
        return list(self.sweep_lazily(scene, sensitivities))

    def sweep_lazily(self, scene: Scene, sensitivities: Sequence[float]) -> Iterator[Caption]:
        """The scene is read at once. A whole pair's things are named only when their caption is asked for."""
        with _checked():
            sensitivities = [Controls(sensitivity=one).sensitivity for one in sensitivities]
        predict = self.predict.for_scene(scene)
        if side := choose_tile(predict, scene, self.scenes.tile):
            post = self.post_processor(scene.pixel_area)
            found, missing = find_in_tiles(predict, scene, side, [replace(post, sensitivity=s) for s in sensitivities])
            return iter([as_caption(one, self._origin(scene), scene.warnings, missing) for one in found])
        pair = self._whole(predict, scene)
        [seen] = predictions(predict, [pair.ready])
        return pair.captions(seen, sensitivities)

    def _finish(self, pairs: Sequence[_Whole], sensitivities: Sequence[float]) -> Iterator[list[Caption] | R3NetError]:
        for pair, seen in zip(pairs, predictions(pairs[0].predict, [pair.ready for pair in pairs]), strict=True):
            try:
                yield list(pair.captions(seen, sensitivities))
            except R3NetError as error:
                yield skippable(error)

    def _read_ahead(self, images: Snapshots | Exception) -> _Whole | Snapshots | Exception:
        """A scene that may need tiles is left for its turn, so that only one is ever open."""
        if isinstance(images, Exception):
            return images
        try:
            with self.open(*images) as scene:
                if may_need_tiles(self.predict, scene, self.scenes.tile):
                    return images
                predict = self.predict.for_scene(scene)
                return images if may_need_tiles(predict, scene, self.scenes.tile) else self._whole(predict, scene)
        except R3NetError as error:
            return error

    def _late(self, images: Any, sensitivities: Sequence[float]) -> list[Caption] | R3NetError:
        try:
            if isinstance(images, Exception):
                raise images
            return self.sweep(images[0], images[1], sensitivities)
        except R3NetError as error:  # a raster's damage shows only once that part is read
            return skippable(error)

    def sweep_pairs(
        self, pairs: Iterable[Sources], sensitivities: Sequence[float]
    ) -> Iterator[list[Caption] | R3NetError]:
        """`sweep` for many pairs, in batches."""
        ahead = prefetched(self._read_ahead, _snapshots(pairs), self.predict.batch, threads=1)
        for batch in batched(ahead, self.predict.batch):
            for predict, run in groupby(batch, lambda pair: pair.predict if isinstance(pair, _Whole) else None):
                if predict:
                    yield from self._finish([pair for pair in run if isinstance(pair, _Whole)], sensitivities)
                else:
                    yield from (self._late(pair, sensitivities) for pair in run)
