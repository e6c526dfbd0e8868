"""The library's public face."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import default_settings, kind_of
from r3net.artifacts.recipe import restore
from r3net.caption import Caption
from r3net.controls import Controls, check_without_normal
from r3net.io.pictures.sources import ImageSource
from r3net.io.zones.zones import parse_zone
from r3net.predictors.loading import load_predictor
from r3net.predictors.trained.folder import find_model
from r3net.runner import Runner, Sources
from r3net.runtime.settings import Runtime
from r3net.tiling.settings import SceneSettings

Zones = str | os.PathLike | Sequence[Any]
logger = logging.getLogger("r3net")


@contextmanager
def _checked() -> Iterator[None]:
    """Settings refuse a value by a ValueError."""
    try:
        yield
    except ValueError as error:
        raise R3NetError(f"{error}.") from None


def _names(look_for: str | Sequence[str] | None) -> tuple[str, ...] | None:
    return None if look_for is None else tuple(look_for.split(",") if isinstance(look_for, str) else look_for)


def logged(caption: Caption) -> Caption:
    for warning in caption.warnings:
        logger.warning(warning)
    return caption


class Captioner(Runner):
    """Make one with `Captioner.load`. Bad input raises `R3NetError`. Warnings also go to the logger "r3net"."""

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
        threshold: float | None = None,
        defects: str | os.PathLike | None = None,
    ) -> "Captioner":
        """`model` is a model folder, an exported one or a Hugging Face repo id. Without it, the general model.

        What is left out is as in the model's run or its export.
        """
        given: dict[str, Any] = {"beam_size": beam_size, "tile": tile, "look_for": _names(look_for or None)}
        given["bands"] = bands if bands is None or isinstance(bands, str) else tuple(bands)
        given |= {"sensitivity": sensitivity, "min_area": min_area, "ignore": ignore, "only": only, "align": align}
        given |= {"nodata": nodata, "normal": normal, "false_alarms": false_alarms, "threshold": threshold}
        given["defects"] = defects
        folder = None if model is None else find_model(model)
        settings = default_settings(folder) if folder else {}
        settings |= {
            name: one for name, one in given.items() if not (one is None or (isinstance(one, str) and not one))
        }
        if defects and threshold is None:  # in place of an export's own
            settings.pop("threshold", None)
        if not settings.get("normal") and not (folder and kind_of(folder) == "normal"):
            check_without_normal(given)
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
        """Loads as `load`, from all the settings by name, as a stage has them."""
        with _checked():
            controls = Controls(**{one.name: settings[one.name] for one in fields(Controls) if one.name in settings})
            scenes = restore(SceneSettings, settings)
            for zone in (*controls.ignore, *controls.only):
                parse_zone(zone)
            predict = load_predictor(folder, settings | asdict(controls), weights, Runtime(device).device, variant)
        # With normal images the model cuts its own tiles, once the part is aligned.
        return cls(predict, scenes if predict.needs_before else replace(scenes, tile=None), controls)

    def but(self, *, look_for: str | Sequence[str] | None = None, **controls: Any) -> "Captioner":
        """The same model, with its networks shared, under other controls or names."""
        if "normal" in controls:
            raise R3NetError("Other normal images make another model. Give them to Captioner.load.")
        with _checked():
            changed = replace(self.controls, **controls)
            return Captioner(self.predict.but(changed, _names(look_for)), self.scenes, changed)

    def sweep(self, before: ImageSource | None, after: ImageSource, sensitivities: Sequence[float]) -> list[Caption]:
        """Gives a caption for each sensitivity. The networks look at the images once."""
        with _checked():
            levels = [Controls(sensitivity=one).sensitivity for one in sensitivities]
        with self.open(before, after) as scene:
            return list(self.run(scene, levels))

    def caption(self, before: ImageSource | None, after: ImageSource) -> Caption:
        """Each image is a path, bytes, a file object, a PIL image, a numpy array or a tensor."""
        return logged(*self.sweep(before, after, [self.controls.sensitivity]))

    def inspect(self, image: ImageSource) -> Caption:
        """Compares one image with the normal ones."""
        return self.caption(None, image)

    def caption_pairs(self, pairs: Iterable[Sources]) -> Iterator[Caption]:
        """One caption per pair, in order. A bad pair raises in its turn. Memory does not grow with their number."""
        for said in self.attempt_pairs(pairs):
            if isinstance(said, R3NetError):
                raise said
            yield said

    def attempt_pairs(self, pairs: Iterable[Sources]) -> Iterator[Caption | R3NetError]:
        """Works as `caption_pairs`, but a bad pair gives its error, and the rest go on."""
        for said in self.run_pairs(pairs, [self.controls.sensitivity]):
            yield said if isinstance(said, R3NetError) else logged(said[0])
