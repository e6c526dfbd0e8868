"""Compares one image with the normal ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy.special import expit

from r3net.artifacts.errors import R3NetError
from r3net.controls import Controls
from r3net.io.files.formats import Bands
from r3net.io.scene import View
from r3net.predictors.base import Prediction, Predictor, Prepared
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.normal.bank import Bank
from r3net.predictors.normal.calibration import NormalThresholds, peak
from r3net.predictors.normal.defects import by_ground, by_match, by_surroundings, peaks
from r3net.predictors.normal.encoding import Placed, working_copy
from r3net.predictors.normal.matching import Match
from r3net.predictors.normal.references import References
from r3net.predictors.postprocess import REACH, SLOPE
from r3net.regions.change import change_of
from r3net.regions.detections import Detection, Detections
from r3net.regions.region import Outline, Region, painted
from r3net.registration.pose import scaling, size_of, warp_affine
from r3net.text.compose import place_of

MAP_SIDE = 224  # at which regions are outlined
MOST_UNSEEN = 0.1
SAME_IMAGE = 0.004  # most cells' distance to the same image's, though a zone hides some


def _small(size: Sequence[int]) -> tuple[int, int]:
    width, height = (max(1, round(length * min(1, MAP_SIDE / max(size)))) for length in size)
    return width, height


@dataclass(eq=False)
class NormalPredictor(Predictor):
    encoders: Encoders
    bank: Bank
    controls: Controls
    bands: Bands = None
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
        bank = self.bank if is_same or not controls.normal else References(self.encoders, controls, self.bands).bank()
        return replace(self, bank=bank, controls=controls)

    def save(self, folder: Path) -> None:
        self.bank.save(folder)

    def prepare(self, view: View) -> Prepared:
        placed = self.bank.template.place(working_copy(view), self.controls.align == "auto")
        return Prepared([placed.pixels], None, view.after.size, view.valid, placed)

    def _over_image(self, values: np.ndarray, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """A picture over the anchor → one of this size over the image that `matrix` leads to."""
        to_anchor = scaling(self.anchor_size, size_of(values)) @ np.linalg.inv(matrix) @ scaling(size, (1, 1))
        return warp_affine(values, to_anchor, size, cv2.BORDER_REPLICATE)

    def _seen(self, matrix: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Turning a part turns the image's corners out of the anchor's frame."""
        frame = np.ones(self.anchor_size[::-1], np.uint8)
        return warp_affine(frame, np.linalg.inv(matrix) @ scaling(size, (1, 1)), size) > 0

    def _explain(
        self, placed: Placed, cells: np.ndarray, match: Match, size: tuple[int, int], regions: list[Region]
    ) -> Detections:
        framing, small, told = self.bank.template.framing, _small(size), []
        nearest = match.nearest
        for region in regions:
            mask = painted([region.at(region.outline.scaled(size, small))], small).astype(np.float32)
            over_anchor = warp_affine(mask, scaling((1, 1), small) @ placed.matrix, self.anchor_size)
            inside = framing.squeeze(over_anchor)
            share = cv2.resize(inside, framing.grid[::-1], interpolation=cv2.INTER_AREA)
            change = by_match(match, core := share >= share.max() / 2)
            change = change or by_ground(self.bank.template.squeezed, placed.pixels, inside >= inside.max() / 2)
            change = change or by_surroundings(self.bank.features[nearest], cells, core)
            before = Outline.of(self._over_image(over_anchor, self.bank.matrices[nearest], small) > 0.5)
            told.append(replace(region, change=change, before=before and before.scaled(small, size)))
        # The sentence names places in this image, also for what is gone: the normal one may lie at another angle.
        told.sort(key=lambda region: -region.score)
        items = [Detection(replace(change_of(one), place=place_of(one.box, size)), (one,)) for one in told]
        return Detections(items, has_things=True)

    def _predict(self, placed: Placed, size: tuple[int, int]) -> Prediction:
        bank, small, framing = self.bank, _small(size), self.bank.template.framing
        match = bank.match(cells := bank.template.encode(self.encoders, placed.pixels))
        names, without = bank.names, None
        if self.holds_out and len(names) > 1 and np.median(match.distances[1]) < SAME_IMAGE:
            names, without = names[: match.nearest] + names[match.nearest + 1 :], match.nearest
            match = bank.match(cells, without)
        calibration, nearest = self.calibration(placed.valid, without), match.nearest
        by_cell = calibration.strength(match.distances).reshape(framing.grid) * placed.inside**2
        score, threshold = float(peak(by_cell.ravel())), self.controls.threshold or calibration.threshold
        over_anchor, seen = framing.spread(by_cell, _small(self.anchor_size)), self._seen(placed.matrix, small)
        if placed.shown is not None:
            seen &= cv2.resize(placed.shown * np.uint8(255), small, interpolation=cv2.INTER_AREA) > 0
        strength = self._over_image(over_anchor, placed.matrix, small) * seen
        strength *= score / threshold / (strength.max() + 1e-9)  # so the first region gives the verdict
        proposals = [
            Region((0, 0, 1, 1), None, float(expit(SLOPE * math.log(top))), 1).at(outline.scaled(small, size))
            for outline, top in peaks(strength, math.exp(-REACH / SLOPE))
        ]
        warnings = [*bank.warnings, *calibration.warnings(names, is_pinned=bool(self.controls.threshold))]
        if placed.unseen > MOST_UNSEEN:
            warnings.append(f"{placed.unseen:.0%} of what the normal images show lies outside this one, unchecked.")
        grid, matrices = framing.grid[::-1], (bank.matrices[nearest], placed.matrix)
        attention = np.stack([self._over_image(over_anchor, matrix, grid) for matrix in matrices])
        return Prediction(
            size,
            score,
            proposals=proposals,
            explain=partial(self._explain, placed, cells, match, size),
            attention=(attention / (2 * threshold)).clip(0, 1),
            overlap_mask=seen,
            warnings=warnings,
            reference=bank.pictures[nearest],
            score_threshold=threshold,
        )

    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]:
        return (self._predict(pair.extra, pair.size) for pair in pairs)


def load_normal(encoders: Encoders, controls: Controls, folder: Path | None, bands: Bands = None) -> NormalPredictor:
    """Loads the model from `controls.normal`, or else from an export's `folder`."""
    bank = Bank.load(folder) if folder and not controls.normal else References(encoders, controls, bands).bank()
    return NormalPredictor(encoders, bank, controls, bands)
