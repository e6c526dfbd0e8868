"""Runs the general model from pixels to `Prediction`."""

import copy
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from PIL import Image

from r3net.controls import Controls
from r3net.io.scene import Scene, View
from r3net.predictors.base import Prediction, Predictor, Prepared, TileSize, Words, identity
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.evidence import gather
from r3net.predictors.general.explainer import Explainer
from r3net.predictors.general.frames import MEANING, EncodedImage, encode
from r3net.predictors.general.naming import Namer
from r3net.predictors.general.overhead import Land, is_from_above
from r3net.predictors.general.pair import AlignedPair, resize
from r3net.predictors.general.proposals import propose
from r3net.predictors.general.scale import MAP_TILE
from r3net.predictors.general.scorer import Odds, score
from r3net.predictors.general.settings import GeneralSettings
from r3net.predictors.general.surfaces import Surfaces, is_beyond, recoloured
from r3net.regions.region import Region, ranked
from r3net.text.compose import CLOUD, none_changed

LEAST_SIDE, LARGEST_SIDE = 32, 1024  # at which pixels are compared
BATCH = 8
LEAST_OVERLAP = 0.9  # less is warned of
MOST_LOST = 0.25  # of the view: with more, "no change" would say too little of the scene
NEARLY, MOST_UNEXPLAINED = -3.0, 0.05  # log-odds, and the share of the land that may reach them
LEAST_IN_COMMON = 0.35  # the share of two pictures under the same names, from which they may be of one place
UNRELATED = "the images don't show the same place"


def _shrunk(image: Image.Image, side: int) -> np.ndarray:
    width, height = (max(LEAST_SIDE, round(length * min(1, side / max(image.size)))) for length in image.size)
    return np.asarray(image.resize((width, height)))


def _unrelated(size: tuple[int, int]) -> Prediction:
    whole = Region((0, 0, *size), None, 1.0, size[0] * size[1], change="changed")
    warning = "The two images have nothing in common, so no thing could be compared. Check that they are of one place."
    return Prediction(size, 1.0, proposals=[whole], words=lambda: Words(UNRELATED), warnings=[warning])


class GeneralPredictor(Predictor):
    batch, has_boxes, writes = BATCH, True, False

    def __init__(self, settings: GeneralSettings, encoders: Encoders) -> None:
        self.encoders, self.namer, self.aligns, self.is_map = encoders, Namer(encoders, settings.look_for), True, False
        self.frames: OrderedDict[object, EncodedImage] = OrderedDict()  # a reference image is encoded once

    @property
    def notes(self) -> dict[str, Any]:  # type: ignore[override]
        return self.encoders.notes

    def but(self, controls: Controls, look_for: tuple[str, ...] | None = None) -> Self:
        other = copy.copy(self)
        other.aligns = controls.align == "auto"
        other.namer = self.namer if look_for is None else Namer(self.encoders, GeneralSettings(look_for).look_for)
        return other

    def of_identical(self, size: tuple[int, int]) -> Prediction:
        return Prediction(size, no_change=none_changed(self.namer.look_for))

    def for_scene(self, scene: Scene) -> Predictor:
        if scene.is_plain or self.is_map:
            return self
        from r3net.predictors.spectral import with_spectra  # ordinary pictures do without SciPy

        own = copy.copy(self)
        own.is_map = scene.map is not None
        return own if self.namer.look_for else with_spectra(own, scene, self.aligns)

    def tile_size(self, scene: Scene) -> TileSize:
        """A map shows more ground. A photograph, most likely, shows the usual view in more pixels."""
        return TileSize.around(MAP_TILE if scene.map or scene.is_huge else LARGEST_SIDE)

    def prepare(self, view: View) -> Prepared:
        after = _shrunk(view.after, LARGEST_SIDE)

        def before_and_valid(view: View) -> tuple[np.ndarray, np.ndarray | None]:
            valid = None if view.valid is None else resize(view.valid, after.shape) > 0.5
            return _shrunk(view.before, max(after.shape)), valid

        before, valid = before_and_valid(view)
        unzoned = before_and_valid(view.unzoned()) if view.unzoned and self.aligns else None
        return Prepared([before, after], None, view.after.size, valid, unzoned)

    def _frame(self, pixels: np.ndarray) -> EncodedImage:
        name = identity(pixels)
        self.frames[name] = frame = self.frames.pop(name, None) or EncodedImage(pixels, self.encoders)
        if len(self.frames) > 2 * BATCH:
            self.frames.popitem(last=False)
        return frame

    def _doubt(self, pair: AlignedPair, odds: Odds, land: Land | None) -> str | None:
        """Says why a change can't be ruled out, should none be found."""
        if 1 - pair.overlap.mean() > MOST_LOST:
            return "the camera has moved too far"
        if not (pair.has_drifted and land):
            return "the two views differ too much to compare closely" if pair.has_drifted else None
        unexplained = np.mean(odds.changed[resize(pair.shared, pair.fine) > 0.5] > NEARLY)
        return "the land looks different, but that may be the season" if unexplained > MOST_UNEXPLAINED else None

    def _compare(self, pair: AlignedPair, size: tuple[int, int]) -> Prediction:
        """SigLIP looks at the whole images only if they differ more widely than the scorer's things explain."""
        has_drifted, new_colour = pair.has_drifted, recoloured(pair)
        odds = None if has_drifted else score(gather(pair))
        is_wide = not odds or is_beyond(new_colour, odds)
        land = Land(pair, self.namer) if self.is_map or (is_wide and is_from_above(pair, self.namer)) else None
        surfaces = Surfaces(pair, self.namer) if is_wide and not land else None
        if surfaces and has_drifted and self.aligns and pair.is_unrelated and surfaces.in_common < LEAST_IN_COMMON:
            return _unrelated(size)
        odds = odds or (land.odds() if land else score(gather(pair)))
        compared, overlap, lost = resize(pair.shared, pair.fine) > 0.5, pair.overlap_mask, 1 - pair.overlap.mean()
        warning = f"The camera has moved, so {lost:.0%} of the after image is new to the view, and was not compared."
        doubt, warnings = self._doubt(pair, odds, land), [warning] * bool(lost > 1 - LEAST_OVERLAP)
        if land and is_wide and land.cloud.any():
            compared, overlap = compared & ~land.cloud, overlap & (resize(land.cloud, pair.shape) < 0.5)
            doubt, warnings = CLOUD, [*warnings, "What is under cloud in either image was not compared."]
        found = []
        if is_wide and not self.namer.look_for:
            found = surfaces.find(new_colour, has_drifted) if surfaces else list(land.surfaces() if land else ())
        explain = Explainer(pair, odds, self.namer, size, land, found)
        proposals = propose(np.where(compared, odds.changed, -20), pair.differs, size)
        proposals = ranked([*proposals, *(surface.regions[0] for surface in explain.surfaces)])
        return Prediction(
            size,
            proposals[0].score if proposals else 0.0,
            proposals=proposals,
            explain=explain,
            attention=np.stack([pair.in_before(distance := pair.distances[MEANING]), distance]).clip(0, 1),
            no_change=none_changed(self.namer.look_for),
            overlap_mask=overlap,
            warnings=warnings,
            doubt=doubt,
        )

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        frames = [list(map(self._frame, pair.pixels)) for pair in pairs]
        differs = [
            old is not new and (one.valid is None or one.valid.any())
            for one, (old, new) in zip(pairs, frames, strict=True)
        ]
        if sum(differs) > 1 and not self.notes["device"].startswith("cpu"):
            encode([frame for both, does in zip(frames, differs, strict=True) if does for frame in both])
        for one, (old, new), does in zip(pairs, frames, differs, strict=True):
            unzoned = one.extra and (self._frame(one.extra[0]), one.extra[1])
            pair = AlignedPair(old, new, one.valid, self.aligns, unzoned) if does else None
            yield self._compare(pair, one.size) if pair else self.of_identical(one.size)
