"""Shows a map to a model at the ground size that it learned."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image

from r3net.artifacts.bundle import Bundle
from r3net.io.scene import BLANK, Scene, View
from r3net.predictors.base import MUCH_LARGER, Prediction, TileSize
from r3net.regions.region import Outline, resized

SAME_SIZE = 1.25  # two ground sizes within this ratio are not worth resampling
MUCH_COARSER = 1.5


def ground_sizes(scene: Scene) -> list[float]:
    """Metres per pixel of the after image, then of the before image if it lies on another grid. Empty off a map."""
    areas = [scene.pixel_area]
    if scene.warped and (place := getattr(scene.images[0], "place", None)):
        areas.append(place.pixel_area(*(length / 2 for length in scene.images[0].size)))
    return [math.sqrt(area) for area in areas if area] if scene.pixel_area else []


def working_size(bundle: Bundle, sizes: Sequence[float]) -> float | None:
    """Gives the metres to a pixel that a map is resampled to, if it is. `sizes` are as from `ground_sizes`."""
    if not (sizes and bundle.side):
        return None
    finer = min(sizes) if max(sizes) > SAME_SIZE * min(sizes) else None  # it loses nothing of either image
    return bundle.metres_per_pixel or finer


def trained_tile(bundle: Bundle, sizes: Sequence[float]) -> TileSize:
    """A tile covers as much ground as a training image."""
    if not bundle.side:  # training images are seldom over twice what the backbone takes
        return TileSize(None, MUCH_LARGER * 2 * bundle.backbone["image_size"])
    if not (size := working_size(bundle, sizes)):
        return TileSize.around(bundle.side)
    side = max(1, round(bundle.side * size / sizes[0]))
    return TileSize(side, SAME_SIZE * side)


def metres(size: float) -> str:
    return f"{float(f'{size:.2g}'):g} m"


def padded(view: View, side: int) -> View:
    """Puts the view in the corner of a blank square, so that a small view is not enlarged more than its pixels call
    for.
    """
    width, height = view.after.size

    def placed(image: Image.Image) -> Image.Image:
        square = Image.new("RGB", (side, side), (BLANK,) * 3)
        square.paste(image.resize((width, height)))
        return square

    def spectra() -> np.ndarray:
        assert view.spectra
        return np.pad(view.spectra(), ((0, 0), (0, 0), (0, side - height), (0, side - width)), constant_values=np.nan)

    return View(placed(view.before), placed(view.after), None, spectra=spectra if view.spectra else None)


def unpadded(seen: Prediction, size: tuple[int, int]) -> Prediction:
    """Makes, from the prediction for the square, that for the view in its corner."""
    if seen.size == size:
        return seen
    (width, height), proposals = size, []
    for region in seen.proposals:
        left, top = region.box[:2]
        if outline := Outline.of(region.outline.pixels[: max(0, height - top), : max(0, width - left)], left, top):
            proposals.append(region.at(outline))
    rows, columns = (
        math.ceil(cells * own / seen.size[0]) for cells, own in zip(seen.attention.shape[1:], size[::-1], strict=True)
    )
    attention = np.array([resized(one[:rows, :columns], one.shape[::-1]) for one in seen.attention])
    return replace(
        seen,
        size=size,
        heatmap=None if seen.heatmap is None else resized(seen.heatmap, seen.size)[:height, :width],
        proposals=proposals,
        least_area=seen.least_area * math.prod(seen.size) / math.prod(size),
        attention=attention,
    )
