"""Compares one image with the normal ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit

from r3net.artifacts.errors import R3NetError
from r3net.controls import Controls
from r3net.io.files.formats import Bands
from r3net.io.scene import Scene, View
from r3net.predictors.base import Prediction, Predictor, Prepared, Words
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.normal.bank import Bank
from r3net.predictors.normal.calibration import NormalThresholds, peak, some_of, with_defects
from r3net.predictors.normal.defects import peaks
from r3net.predictors.normal.encoding import Placed, in_range
from r3net.predictors.normal.references import References, find_references
from r3net.predictors.postprocess import REACH, SLOPE
from r3net.regions.detections import Detection, Detections
from r3net.regions.region import Outline, Region, painted, ranked
from r3net.registration.pose import scaling, size_of, warp_affine

MAP_CELL = 7  # pixels, at which regions are outlined
MOST_UNSEEN = 0.15  # of the part's edges
SAME_IMAGE = 0.004  # most cells' distance to the same image's, though a zone hides some
OUT_OF_FRAME = "the part is partly out of the frame"


def _probability(ratio: float) -> float:
    """Gives what the post-processor takes for a score of so many thresholds: 0.5 for one."""
    return float(expit(SLOPE * math.log(max(ratio, 1e-9))))


@dataclass(eq=False)
class NormalPredictor(Predictor):
    encoders: Encoders
    bank: Bank
    controls: Controls
    bands: Bands = None
    tile: int | None = None
    holds_out: bool = False  # for evaluation: an image that is one of the normal ones is compared with the others

    batch, has_boxes, writes, needs_before = 1, True, False, False

    def __post_init__(self) -> None:
        self.anchor_size = size_of(self.bank.template.anchor)
        self._last: tuple[object, NormalThresholds] | None = None

    @property
    def notes(self) -> dict[str, object]:  # type: ignore[override]
        return self.encoders.notes

    def calibration(self, valid: np.ndarray | None = None, without: int | None = None) -> NormalThresholds:
        """`valid` is each cell's share. What varies in a zone of the good images does not raise the threshold."""
        weights = self.bank.template.framing.weights
        if valid is not None:
            weights = weights * (valid / (valid.max() + 1e-9)) ** 2
        key = weights.tobytes(), without
        if not (last := self._last) or last[0] != key:
            held_out = self.bank.held_out if without is None else np.delete(self.bank.held_out, without, 0)
            last = self._last = key, NormalThresholds.of(held_out, weights, self.controls.false_alarms)
        return last[1]

    def but(self, controls: Controls, look_for: tuple[str, ...] | None = None) -> "NormalPredictor":
        if look_for:
            raise R3NetError("--normal finds whatever is not normal. Leave --look-for out.")
        is_same = (controls.align, controls.nodata) == (self.controls.align, self.controls.nodata)
        if is_same or not controls.normal:
            return self if controls == self.controls else replace(self, controls=controls)
        return load_normal(self.encoders, controls, None, self.bands, self.tile)

    def for_scene(self, scene: Scene) -> Predictor:
        in_range(scene, self.bank.template.stretch)
        return self

    def save(self, folder: Path) -> None:
        self.bank.save(folder)

    def prepare(self, view: View) -> Prepared:
        placed = self.bank.template.place(view, self.controls.align == "auto")
        return Prepared([placed.pixels], None, view.after.size, view.valid, placed)

    def _over_image(self, values: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """A picture over the anchor → one of this size over the image that `matrix` leads to."""
        to_anchor = scaling(self.anchor_size, size_of(values)) @ np.linalg.inv(matrix) @ scaling(size, (1, 1))
        return warp_affine(values, to_anchor, size, cv2.BORDER_REPLICATE)

    def _seen(self, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Turning a part turns the image's corners out of the anchor's frame."""
        frame = np.ones(self.anchor_size[::-1], np.uint8)
        return warp_affine(frame, np.linalg.inv(matrix) @ scaling(size, (1, 1)), size) > 0

    def _small(self, size: Sequence[int]) -> tuple[int, int]:
        scale = min(1, MAP_CELL * max(self.bank.template.framing.grid) / max(size))
        return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))

    def _explain(
        self, placed: Placed, nearest: int, size: tuple[int, int], scores: dict[float, float], regions: list[Region]
    ) -> Detections:
        """Says only where the part differs: a crack, a chip and a stain can't be told apart."""
        small, items = self._small(size), []
        for region in ranked(regions):
            mask = painted([region.at(region.outline.scaled(size, small))], small).astype(np.float32)
            over_anchor = warp_affine(mask, scaling((1, 1), small) @ placed.matrix, self.anchor_size)
            before = Outline.of(self._over_image(over_anchor, self.bank.matrices[nearest], small) > 0.5)
            before, score = before and before.scaled(small, size), scores[region.score]
            items.append(Detection.of(replace(region, change="changed", before=before, score=score)))
        return Detections(items, has_things=True)

    def _strength(self, placed: Placed) -> tuple[np.ndarray, int, NormalThresholds, list[str]]:
        """Gives each cell's score, the most similar good image, their thresholds, and the names of those that count."""
        bank = self.bank
        match = bank.match(cells := bank.template.encode(self.encoders, placed.pixels))
        names, without = bank.names, None
        if self.holds_out and len(names) > 1 and np.median(match.distances[1]) < SAME_IMAGE:
            names, without = names[: match.nearest] + names[match.nearest + 1 :], match.nearest
            match = bank.match(cells, {without})
        calibration = self.calibration(placed.valid, without)
        by_cell = calibration.strength(match.distances).reshape(placed.inside.shape) * placed.inside**2
        return by_cell, match.nearest, calibration, names

    def _score_file(self, path: Path) -> float:
        zones = {name: getattr(self.controls, name) for name in ("nodata", "ignore", "only")}
        with Scene(path, path, self.bands, **zones) as scene:
            self.for_scene(scene)
            view = scene.preview(max(self.anchor_size)) if scene.is_huge else scene.whole()
        return float(peak(self._strength(self.prepare(view).extra)[0].ravel()))

    @cached_property
    def pinned(self) -> tuple[float | None, list[str]]:
        """Gives the threshold that --threshold or --defects sets, and its warnings."""
        if not self.controls.defects:
            return self.controls.threshold, []
        paths, good = find_references(self.controls.defects, "--defects"), self.calibration()
        scores = np.array(list(map(self._score_file, paths)))
        threshold = with_defects(good.threshold, good.scores[~good.is_wrong], scores)
        passed = [path.name for path, score in zip(paths, scores, strict=True) if score <= threshold]
        return threshold, [f"These of --defects look too much like good parts, and pass: {some_of(passed)}."] * bool(
            passed
        )

    def _predict(self, placed: Placed, size: tuple[int, int]) -> Prediction:
        bank, small, framing = self.bank, self._small(size), self.bank.template.framing
        (by_cell, nearest, calibration, names), (pinned, warnings) = self._strength(placed), self.pinned
        score, threshold = float(peak(by_cell.ravel())), pinned or calibration.threshold
        over_anchor, seen = framing.spread(by_cell, self._small(self.anchor_size)), self._seen(placed.matrix, small)
        if placed.shown is not None:
            seen &= cv2.resize(placed.shown * np.uint8(255), small, interpolation=cv2.INTER_AREA) > 0
        strength = self._over_image(over_anchor, placed.matrix, small) * seen
        strength *= score / threshold / (strength.max() + 1e-9)  # so the first region gives the verdict
        found = [(outline.scaled(small, size), top) for outline, top in peaks(strength, math.exp(-REACH / SLOPE))]
        if is_cut := placed.unseen > MOST_UNSEEN:  # what was not seen can't pass
            score = max(score, threshold * placed.unseen / MOST_UNSEEN)
            found = [(Region((0, 0, *size), None, 0, 0).outline, score / threshold)]
        scores = {_probability(top): top * threshold for _, top in reversed(found)}
        grid, matrices = framing.grid[::-1], (bank.matrices[nearest], placed.matrix)
        heat = np.stack([self._over_image(over_anchor, matrix, grid) for matrix in matrices]).clip(0) / threshold
        return Prediction(
            size,
            score,
            proposals=[Region(outline.box, None, _probability(top), 1).at(outline) for outline, top in found],
            words=(lambda: Words(OUT_OF_FRAME)) if is_cut else None,
            explain=partial(self._explain, placed, nearest, size, scores),
            attention=heat**2 / (1 + heat**2),  # a half at the threshold
            overlap_mask=seen,
            warnings=[*bank.warnings, *calibration.warnings(names, is_pinned=bool(pinned)), *warnings],
            reference=bank.pictures[nearest],
            score_threshold=threshold,
        )

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        return (self._predict(pair.extra, pair.size) for pair in pairs)


def load_normal(
    encoders: Encoders, controls: Controls, folder: Path | None, bands: Bands = None, tile: int | None = None
) -> NormalPredictor:
    """Loads the model from `controls.normal`, or else from an export's `folder`."""
    if folder and not controls.normal:
        if tile:
            raise R3NetError(
                f"{folder} has its resolution built in. Give --tile to `r3net export`, and leave it out here."
            )
        return NormalPredictor(encoders, Bank.load(folder), controls, bands)
    if controls.defects:
        find_references(controls.defects, "--defects")  # before the good images cost any time
    return NormalPredictor(encoders, References(encoders, controls, bands, tile).bank(), controls, bands, tile)
