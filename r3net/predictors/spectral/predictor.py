"""Finds change in spectra: alone where pixels are too coarse for objects, and beside objects where they are not."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from r3net.io.scene import Scene, View
from r3net.predictors.base import Prediction, Predictor, Prepared, TileSize
from r3net.predictors.general.scale import spectral_tile
from r3net.predictors.spectral.indices import explain
from r3net.predictors.spectral.irmad import Irmad, with_hysteresis
from r3net.predictors.spectral.sample import averaged
from r3net.regions.detections import Detections
from r3net.regions.region import Region, blobs, painted, ranked, resized, window
from r3net.registration.translation import Shift, registered

STEEPNESS = 6  # so that the ends of --sensitivity about halve and double the threshold
LEAST_PIXELS = 3
UNSEEN = 1.5  # times the usual threshold, for the bands that are not shown: fine pixels have shadows and parallax
FAINTEST = 0.1  # of the heatmap, below which nothing is proposed


def _heat(strength: np.ndarray) -> np.ndarray:
    """Gives a value from 0 to 1, and 0.5 at a strength of 1."""
    return 1 - 1 / (1 + strength.clip(0, 100) ** STEEPNESS)


def _spectra(view: View) -> np.ndarray:
    assert view.spectra, "only rasters come here"
    return view.spectra()


def _is_same(view: View) -> bool:
    if view.before != view.after:
        return False
    old, new = _spectra(view)
    return np.array_equal(old, new, equal_nan=True)


class SpectralPredictor(Predictor):
    batch, has_boxes, writes = 1, False, False

    def __init__(self, irmad: Irmad, bands: list[int], shift: Shift, indices: list[int] | None) -> None:
        """`indices` are the places of green, red and near infrared among `bands`."""
        self.irmad, self.bands, self.shift, self.indices = irmad, bands, shift, indices
        self.notes = {"device": "cpu", "precision": "fp32"}

    def prepare(self, view: View) -> Prepared:
        spectra = registered(_spectra(view)[:, self.bands], self.shift)
        heat = _heat(with_hysteresis(self.irmad.distance(spectra) / self.irmad.typical))
        named = spectra[:, self.indices] if self.indices else None
        return Prepared([], None, view.after.size, view.valid, (heat, np.isfinite(spectra[0, 0]), named))

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        for pair in pairs:
            heat, seen, named = pair.extra
            glance = resized(heat, (min(64, pair.size[0]), min(64, pair.size[1])))
            yield Prediction(
                pair.size,
                float(heat.max()),
                heat,
                least_area=LEAST_PIXELS / heat.size,
                explain=partial(explain, named),
                attention=np.stack([glance] * 2),
                overlap_mask=seen if any(self.shift) else None,
            )

    def is_same(self, view: View) -> bool:
        return _is_same(view)

    def tile_size(self, scene: Scene) -> TileSize:
        return spectral_tile(len(scene.images[1].all_bands))


class ObjectsAndSpectra(Predictor):
    """Adds, to what `objects` finds in the picture, what changed only in the bands that it is not shown."""

    def __init__(
        self, objects: Predictor, every: tuple[Irmad, list[int]], shown: tuple[Irmad, list[int]], step: int
    ) -> None:
        self.objects, self.fits, self.step = objects, (every, shown), step
        self.batch, self.has_boxes, self.writes, self.notes = (
            objects.batch,
            objects.has_boxes,
            objects.writes,
            objects.notes,
        )

    def prepare(self, view: View) -> Prepared:
        spectra = averaged(_spectra(view), self.step)
        every, shown = (irmad.distance(spectra[:, bands]) / irmad.typical for irmad, bands in self.fits)
        unseen = with_hysteresis(every / np.maximum(1, shown) / UNSEEN)
        prepared = self.objects.prepare(view)
        return prepared._replace(extra=(prepared.extra, _heat(unseen)))

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        for pair, seen in zip(pairs, self.objects([one._replace(extra=one.extra[0]) for one in pairs]), strict=True):
            yield self._joined(seen, pair.extra[1]) if pair.extra[1].max() > FAINTEST else seen

    def _joined(self, seen: Prediction, heat: np.ndarray) -> Prediction:
        assert seen.heatmap is None, "the general model answers with proposals"
        width, height = seen.size
        heat = resized(heat, (heat.shape[1] * self.step, heat.shape[0] * self.step))[:height, :width]
        taken = painted((region for region in seen.proposals if region.score > seen.threshold), seen.size)
        odds, added = seen.threshold / (1 - seen.threshold), []
        for patch in blobs(heat, FAINTEST):
            inside = heat[window(patch.box)] * patch.outline.pixels
            for core in blobs(inside, min(0.5, 0.8 * inside.max())):
                region = core.shifted(*patch.box[:2])
                if taken[window(region.box)][region.outline.pixels].mean() < 0.5:
                    score = odds * core.score / (odds * core.score + 1 - core.score)  # on the other model's scale
                    added.append(replace(region, score=score, change="changed", label=None))
        return replace(
            seen,
            score=max([seen.score, *(region.score for region in added)]),
            proposals=ranked([*seen.proposals, *added]),
            explain=partial(_explain_both, seen, {region.score for region in added}),
        )

    def is_same(self, view: View) -> bool:
        return _is_same(view)

    def tile_size(self, scene: Scene) -> TileSize:
        return self.objects.tile_size(scene)


def _explain_both(seen: Prediction, added_scores: set[float], regions: list[Region]) -> Detections:
    """The picture shows nothing of the added regions, so they stay unnamed. Zones change their outlines, not scores."""
    added = [region for region in regions if region.score in added_scores]
    own = [region for region in regions if region.score not in added_scores]
    named = seen.explain(own) if seen.explain and own else Detections.of(own)
    return replace(named, items=[*named.items, *Detections.of(added).items])
