"""The one place that decides whether anything changed, which regions stay, and what is said."""

import math
from dataclasses import dataclass

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.caption import Caption
from r3net.controls import Controls
from r3net.predictors.base import Prediction, Words
from r3net.regions.detections import Detections
from r3net.regions.region import Region, blobs, components, resized
from r3net.text.compose import sentence

REACH = 4.0  # logits by which a sensitivity of 0 or 1 moves a threshold
SLOPE = 5.0  # logits for a factor of e in a score, so that sensitivity scales its threshold from 2.2 times to 0.45
NEAR_PEAK = 0.8  # where a change is certain but no region is, the strongest spot counts, down to this share of its peak


def _strongest(strength: np.ndarray) -> list[Region]:
    numbers, _ = components(strength >= NEAR_PEAK * strength.max())
    return blobs(np.where(numbers == numbers.flat[strength.argmax()], strength, -1), -1)


def regions_above(
    seen: Prediction, threshold: float, valid: np.ndarray | None = None, at_least_one: bool = False
) -> list[Region]:
    if seen.heatmap is None:
        wanted = [one for one in seen.proposals if at_least_one or one.score > threshold]
        regions = list(filter(None, (one.within(valid) for one in wanted)))
        return [one for one in regions if one.score > threshold] or regions[:1]
    strength = resized(seen.heatmap, seen.size) * (1 if valid is None else valid)
    regions = blobs(strength, threshold, seen.least_area)
    return _strongest(strength) if at_least_one and not regions and strength.any() else regions


@dataclass(frozen=True)
class PostProcessor:
    sensitivity: float = 0.5
    least_pixels: int = 0

    @classmethod
    def of(cls, controls: Controls, pixel_area: float | None = None) -> "PostProcessor":
        """`pixel_area` is in square metres."""
        try:
            return cls(controls.sensitivity, controls.least_pixels(pixel_area))
        except ValueError as error:
            raise R3NetError(f"{error}.") from None

    def threshold(self, usual: float) -> float:
        """Gives a probability's threshold at this sensitivity."""
        odds = math.exp(REACH * (1 - 2 * self.sensitivity))
        return usual * odds / (1 + usual * (odds - 1))

    def noise_floor(self, usual: float) -> float:
        """Gives a difference's threshold: the ends of the sensitivity halve and double it."""
        return usual * 2 ** (1 - 2 * self.sensitivity)

    def is_large_enough(self, region: Region) -> bool:
        return region.area >= self.least_pixels

    def _verdict(self, seen: Prediction) -> tuple[bool, Words | None]:
        """Whether the pair may have changed, if it has regions."""
        is_likely = seen.probability is not None and seen.probability >= self.threshold(0.5)
        if seen.decided_by == "regions":
            return True, None
        # Greedy and beam search have the last word, as in the paper, unless the user asks for more or for less.
        asks_less = self.sensitivity < 0.5 and seen.probability is not None
        if not is_likely and (seen.decided_by == "probability" or asks_less):
            return False, None
        words = seen.words() if seen.words else None
        if words and words.denies:
            return (True, None) if is_likely and self.sensitivity > 0.5 else (False, words)
        return True, words

    def __call__(self, seen: Prediction, valid: np.ndarray | None = None) -> Caption:
        """`valid` is false in zones to ignore, and where an image has no data."""
        may_differ, words = self._verdict(seen)
        is_certain = seen.decided_by == "probability" or (
            seen.decided_by == "words" and (not words or words.text != "")
        )
        regions = regions_above(seen, self.threshold(seen.threshold), valid, is_certain) if may_differ else []
        detections = seen.explain(regions) if seen.explain and regions else Detections.of(regions)
        detections = detections.filtered(self.is_large_enough).within(valid)
        if detections and seen.words and seen.decided_by == "regions":
            words = seen.words()
        if words and words.text is not None and (detections or words.denies):
            text, beta = words.text, words.beta
        else:
            text, beta = sentence(detections, seen.size, seen.no_change, seen.doubt), None
        skipped = None if valid is None else ~valid
        if seen.overlap_mask is not None and not seen.overlap_mask.all():
            skipped = (resized(seen.overlap_mask, seen.size) < 0.5) | (False if skipped is None else skipped)
        return Caption(
            text,
            seen.size,
            detections,
            seen.score,
            seen.attention,
            seen.skeleton,
            seen.probability,
            seen.unfamiliar,
            list(seen.warnings),
            skipped,
            beta,
            seen.reference,
            seen.score_threshold and seen.score_threshold * math.exp(REACH / SLOPE * (1 - 2 * self.sensitivity)),
            doubt=seen.doubt,
        )
