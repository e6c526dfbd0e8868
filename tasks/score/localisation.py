"""Scores a heat map against masks with no threshold, as the anomaly benchmarks do: pixel AUROC and AUPRO."""

import numpy as np

from r3net.regions.region import components, resized

BINS = 1000
MOST_FALSE = 0.3  # the false positive rate up to which AUPRO is taken (Bergmann and others, 2021)


class Localisation:
    """Takes one image at a time, and keeps only histograms."""

    def __init__(self) -> None:
        self.good, self.bad, self.by_region = np.zeros((3, BINS))

    def add(self, heat: np.ndarray, mask: np.ndarray) -> None:
        """`heat` is from 0 to 1, at any resolution."""
        bins = (resized(heat, mask.shape[::-1]) * BINS).astype(int).clip(0, BINS - 1)
        numbers = components(mask)[0][mask]
        self.good += np.bincount(bins[~mask], minlength=BINS)
        self.bad += np.bincount(bins[mask], minlength=BINS)
        self.by_region += np.bincount(bins[mask], 1 / np.bincount(numbers)[numbers], BINS)  # each defect counts once

    def scores(self) -> dict[str, float] | None:
        if not (self.good.any() and self.bad.any()):
            return None
        false, true, overlap = (
            np.append(0, one[::-1].cumsum() / one.sum()) for one in (self.good, self.bad, self.by_region)
        )
        within = false < MOST_FALSE
        curve = np.append(overlap[within], np.interp(MOST_FALSE, false, overlap)), np.append(false[within], MOST_FALSE)
        return {
            "AUROC": 100 * float(np.trapezoid(true, false)),
            "AUPRO": 100 * float(np.trapezoid(*curve)) / MOST_FALSE,
        }
