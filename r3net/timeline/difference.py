"""Where a small frame differs from a reference by more than light, noise or a shake would explain."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from scipy.spatial.distance import cdist

from r3net.predictors.general.pixels import out_of_range
from r3net.regions.region import Corners, Outline, shifted, window
from r3net.registration.translation import subpixel_shift

BLACK = 8.0  # added before taking ratios, which noise would rule in the dark
CELL = 16  # pixels; light is measured by the cell
UNEVEN = 0.15  # how far, in logarithms, the light may drift in one part of the picture
SHADE = (0.55, 1.4)  # how far a shadow or a gleam may scale a surface, if it keeps its colour and texture
HIGHLIGHT, BURNT_OUT = 180, 245  # grey levels
LEAST_SHARE, LEAST_PIXELS = 4e-4, 16  # of a blob
MARGIN = 6  # pixels round a thing that may hold its blur and its shadow
MOST_SHAKE = 0.02  # of the picture's side
NUDGE = 3  # pixels by which a stabiliser or the wind may move one part of the picture
SAME_PATTERN = 0.85  # a correlation
UPSET_SHARE = 0.4  # of the cells: with so many newly changed, the camera or the light has changed


def padded(box: Corners, margin: int = MARGIN) -> Corners:
    return max(0, box[0] - margin), max(0, box[1] - margin), box[2] + margin, box[3] + margin


def grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)).view(bool)


def largest(values: np.ndarray) -> np.ndarray:
    """Gives the largest of the three channels. numpy's `max` is ten times as slow along a short last axis."""
    return np.maximum(np.maximum(values[..., 0], values[..., 1]), values[..., 2])


def _grey(values: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(values, cv2.COLOR_RGB2GRAY)


def _relief(values: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(values, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))


def _by_cell(values: np.ndarray) -> np.ndarray:
    return cv2.resize(values, [max(4, side // CELL) for side in values.shape[1::-1]], interpolation=cv2.INTER_AREA)


def _is_monochrome(values: np.ndarray) -> bool:
    return bool(np.median(np.ptp(values[::CELL, ::CELL], axis=2)) < 1.5)


def _gain(reference: np.ndarray, pixels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """(height, width, 3): the smooth change of light and white balance, measured outside the `known` things."""
    ratios = np.log((_by_cell(pixels) + BLACK) / (_by_cell(reference) + BLACK))
    is_free = _by_cell(known.astype(np.float32)) < 0.25
    overall = np.median(ratios[is_free] if is_free.mean() > 0.1 else ratios.reshape(-1, 3), axis=0)
    local = cv2.medianBlur((ratios - overall).clip(-UNEVEN, UNEVEN) * is_free[..., None], 5)
    return cv2.resize(np.exp(overall + local), pixels.shape[1::-1])


def plainly_same(one: np.ndarray, other: np.ndarray, tolerance: "Tolerance") -> bool:
    """A quick test of two frames' bytes, which most frames of most videos pass."""
    amount = largest(cv2.blur(cv2.absdiff(one, other), (3, 3)))
    return bool(np.count_nonzero((amount > tolerance.floor) & tolerance.valid) < LEAST_PIXELS / 2)


def relit(values: np.ndarray, gain: np.ndarray) -> np.ndarray:
    return np.minimum((values + BLACK) * gain - BLACK, 255)


def _expected(reference: np.ndarray, gain: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Cameras flatten highlights, so these follow the light less. What was burnt out may have been brighter still."""
    expected = relit(reference, gain)
    if np.abs(gain[::CELL, ::CELL] - 1).max() < 0.05:
        return expected
    low, high = np.minimum(expected, reference), np.maximum(expected, reference)
    return np.where(high > HIGHLIGHT, seen.clip(low, np.where(reference > BURNT_OUT, 255, high)), expected)


class Difference:
    def __init__(self, reference: np.ndarray, pixels: np.ndarray, tolerance: "Tolerance", known: np.ndarray) -> None:
        """Both are floats (height, width, 3). `known` is where things are expected."""
        self.pixels, self.known, self.valid, self.is_shaken = pixels, known, tolerance.valid, False
        self._measure(reference, tolerance)
        if tolerance.may_shake and (count := np.count_nonzero(self.faint & ~known)) > 0.005 * known.size:
            across, down = subpixel_shift(_grey(reference), _grey(pixels))
            if 0.3 < np.hypot(across, down) < MOST_SHAKE * max(known.shape):
                unmoved, back = dict(vars(self)), np.array([[1, 0, -across], [0, 1, -down]])
                self.pixels = cv2.warpAffine(
                    pixels, back, known.shape[::-1], reference.copy(), borderMode=cv2.BORDER_TRANSPARENT
                )
                self._measure(reference, tolerance)
                self.is_shaken = True
                if np.count_nonzero(self.faint & ~known) > count / 2:
                    vars(self).update(unmoved)

    def _measure(self, reference: np.ndarray, tolerance: "Tolerance") -> None:
        self.seen, unknown = self.pixels, self.known | ~self.valid
        self.has_switched = _is_monochrome(reference) != _is_monochrome(self.seen)  # to or from a night mode
        if self.has_switched:
            reference, self.seen = (cv2.cvtColor(_grey(one), cv2.COLOR_GRAY2RGB) for one in (reference, self.seen))
        self.gain = _gain(reference, self.seen, unknown)
        self.expected = _expected(reference, self.gain, self.seen)
        self.amount = cv2.medianBlur(largest(cv2.absdiff(self.seen, self.expected)), 3)
        sample = self.amount[::4, ::4][~unknown[::4, ::4]]
        grain = min(float(np.median(sample)) if sample.size else 0, tolerance.floor)
        self.limit = tolerance.floor + 2 * np.maximum(tolerance.noise, grain)
        self.faint = (self.amount > self.limit + 0.25 * _relief(_grey(self.expected))) & self.valid
        """Every pixel that differs, shadows included."""

    @cached_property
    def _solid(self) -> np.ndarray:
        return cv2.morphologyEx(self.faint.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8)).view(bool)

    @cached_property
    def is_upset(self) -> bool:
        """Whether so much has changed that pixels can't tell things from the rest."""
        if not self._solid.any():
            return False
        changed = _by_cell((self._solid & ~grown(self.known, CELL)).astype(np.float32)) > 0.05
        return bool(changed.mean() > UPSET_SHARE * self.valid.mean())

    @cached_property
    def blobs(self) -> list[Outline]:
        """What a shadow can't explain, with the fainter pixels that touch it. Largest first."""
        least = max(LEAST_PIXELS, LEAST_SHARE * self.faint.size)
        if np.count_nonzero(self._solid) < least:
            return []
        seen, expected = self.seen + BLACK, self.expected + BLACK
        scale = cv2.blur(_grey(seen), (5, 5)) / cv2.blur(_grey(expected), (5, 5))
        shaded = expected * scale.clip(*SHADE)[..., None]
        strong = self._solid & (cv2.medianBlur(largest(cv2.absdiff(seen, shaded)), 3) > self.limit)
        mask = cv2.morphologyEx((self._solid & grown(strong, 7)).view(np.uint8), cv2.MORPH_CLOSE, np.ones((5, 5)))
        found = []
        for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            left, top, width, height = cv2.boundingRect(contour)
            box, inside = (left, top, left + width, top + height), np.zeros((height, width), np.uint8)
            cv2.drawContours(inside, [contour], 0, 1, cv2.FILLED, offset=(-left, -top))
            if inside.sum() >= least and np.count_nonzero(strong[window(box)] & inside.view(bool)) >= least / 2:
                found.append(Outline(box, inside.view(bool)))
        return sorted((blob for blob in found if not self._is_nudged(blob)), key=lambda blob: -blob.pixels.sum())

    def _is_nudged(self, blob: Outline) -> bool:
        """Whether the reference shows the same pattern, and the same colours, a few pixels away."""
        left, top, _, _ = box = padded(blob.box, NUDGE)
        seen, expected = self.seen[window(box)], self.expected[window(box)]
        near = cv2.copyMakeBorder(_grey(expected), NUDGE, NUDGE, NUDGE, NUDGE, cv2.BORDER_REPLICATE)
        if cv2.matchTemplate(near, _grey(seen), cv2.TM_CCOEFF_NORMED).max() < SAME_PATTERN:
            return False
        is_new = out_of_range(expected, seen, NUDGE) > self.limit[window(box)]
        return bool(is_new[window(shifted(blob.box, -left, -top))][blob.pixels].mean() < 0.2)

    def presence(self, outline: Outline) -> float:
        """Above 0 if the frame has a thing there, and below 0 if the reference had one.

        A thing has an edge all round, and colours that its surroundings lack. Bare ground has neither.
        """
        place, inside = window(padded(outline.box)), np.zeros(self.faint.shape, bool)
        inside[window(outline.box)] = outline.pixels
        inside = inside[place].copy()
        rim, around = _relief(inside.view(np.uint8)) > 0, grown(inside, MARGIN) & ~grown(inside, 2)
        if not around.any():
            return 0.0
        evidence = []
        for image in (self.seen[place], self.expected[place]):
            own, others = (image[where][:: 1 + where.sum() // 200] for where in (inside, around))
            edge, unlike = largest(_relief(image))[rim].mean(), cdist(own, others).min(1).mean()
            evidence.append(np.log(edge + 4) + np.log(unlike + 4))
        return float(evidence[0] - evidence[1]) / 2


@dataclass
class Tolerance:
    floor: float  # grey levels
    noise: np.ndarray  # how far each pixel strays with nothing there
    valid: np.ndarray
    may_shake: bool
