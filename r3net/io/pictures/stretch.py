"""Turns values that are not bytes into bytes."""

from typing import NamedTuple

import numpy as np

PERCENTILES = (0.5, 99.5)
WHITES = (1, 255, 65535)
WELL_EXPOSED = (0.4, 1.05)  # of white
NARROW = 0.8  # of the brightest: if the darkest is above this, as in a thermal image, the usual range would be all grey
MARGIN = 0.13  # of the usual range, on each side of it: shadows and glints keep some detail, as in a photograph


class Stretch(NamedTuple):
    black: float
    white: float

    @classmethod
    def of(cls, values: np.ndarray) -> "Stretch":
        """Data that fills a usual range keeps it. Any other is spread by its percentiles, which outliers don't move."""
        values = values[np.isfinite(values)].astype(float)
        if not values.size:
            return cls(0, 1)
        low, high = np.percentile(values, PERCENTILES)
        for white in WHITES:
            if 0 <= low <= NARROW * high and WELL_EXPOSED[0] * white <= high <= WELL_EXPOSED[1] * white:
                return cls(0, white)
        if low == high:  # a plain ground, with at most a few specks
            low, high = values.min(), values.max()
        margin = MARGIN * ((high - low) or abs(high) or 1)
        return cls(float(max(0, low - margin) if low >= 0 else low - margin), float(high + margin))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        scaled = (np.nan_to_num(values).clip(self.black, self.white) - self.black) * (255 / (self.white - self.black))
        return scaled.round().astype(np.uint8)
