"""Names a region's change by two indices, where the bands say what they measure."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from r3net.regions.detections import Detections
from r3net.regions.region import Region, window

NEEDED = ("green", "red", "nir")
GREEN, LEAST_STEP = 0.3, 0.2  # NDVI from which ground is vegetation, and by how much an index must move


def index_bands(measured: Sequence[str | None]) -> list[int] | None:
    return [measured.index(name) for name in NEEDED] if set(NEEDED) <= set(measured) else None


def _named(region: Region, spectra: np.ndarray) -> Region:
    """`spectra` are (2, green red nir, height, width)."""
    green, red, nir = np.nanmedian(spectra[(..., *window(region.box))][..., region.outline.pixels], 2).T
    ndwi, ndvi = (green - nir) / (green + nir + 1e-9), (nir - red) / (nir + red + 1e-9)  # McFeeters 1996; Rouse 1974
    for label, (before, after), level in (("water", ndwi, 0), ("vegetation", ndvi, GREEN)):
        if abs(after - before) >= LEAST_STEP and min(before, after) < level < max(before, after):
            return replace(region, label=label, change="appeared" if after > before else "gone")
    return replace(region, change="changed")


def explain(spectra: np.ndarray | None, regions: list[Region]) -> Detections:
    return Detections.of(replace(one, change="changed") if spectra is None else _named(one, spectra) for one in regions)
