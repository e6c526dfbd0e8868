"""Runs any predictor on a scene: whole, or tile by tile."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from r3net.artifacts.errors import R3NetError
from r3net.io.scene import Scene, View
from r3net.predictors.base import Prediction, Predictor, Prepared
from r3net.predictors.postprocess import PostProcessor
from r3net.runtime.prefetch import batched, prefetched
from r3net.tiling.mosaic import Mosaic
from r3net.tiling.tiles import LARGEST_TILE, LEAST_TILE, Tile, tiles_of

BATCH, LARGE_TILE = 8, 1024  # larger tiles go two at a time
PROBED_TILES = 3


class Ready(NamedTuple):
    """A view, with its large images let go."""

    work: Prepared | Prediction  # the latter if the networks need not look
    valid: np.ndarray | None
    missing: float  # the share that has no data


def make_ready(predict: Predictor, view: View, may_skip: bool) -> Ready:
    is_void = view.valid is not None and not view.valid.any()
    if is_void or (may_skip and predict.is_same(view)):
        return Ready(predict.of_identical(view.after.size), view.valid, view.missing)
    return Ready(predict.prepare(view), view.valid, view.missing)


def predictions(predict: Predictor, batch: Sequence[Ready]) -> Generator[Prediction, None, None]:
    fresh = predict([one.work for one in batch if isinstance(one.work, Prepared)])
    return (next(fresh) if isinstance(one.work, Prepared) else one.work for one in batch)


def may_need_tiles(predict: Predictor, scene: Scene, tile: int | None) -> bool:
    return max(scene.size) > (tile or predict.tile_size(scene).largest_whole) or (scene.is_huge and not tile)


def _tiles_look_familiar(predict: Predictor, scene: Scene, side: int) -> bool:
    """A large picture may show more ground, or the usual view in more pixels. Then its tiles look strange."""
    tiles = tiles_of(scene.size, side)
    probed = (scene.view(tiles[n * len(tiles) // (PROBED_TILES + 1)].box) for n in range(1, PROBED_TILES + 1))
    score = predict.ood_score(probed)
    return score is not None and score < max(1, predict.ood_score([scene.whole()]) or 0)


def choose_tile(predict: Predictor, scene: Scene, tile: int | None) -> int | None:
    """The side of the scene's tiles, or None to take it whole. What the user did not ask for is warned of."""
    if not may_need_tiles(predict, scene, tile):
        return None
    if tile:
        return tile
    size = f"{scene.size[0]:,} × {scene.size[1]:,} pixels"
    if side := predict.tile_size(scene).side:
        side = min(max(side, LEAST_TILE), LARGEST_TILE)
        if scene.map or scene.is_huge or _tiles_look_familiar(predict, scene, side):
            scene.warnings.append(
                f"The model works best on {side:,} pixels, so it cuts larger images into such tiles. See --tile."
            )
            return side
    if scene.is_huge:
        raise R3NetError(f"An image of {size} is too large to take whole. Give --tile, at the training images' size.")
    scene.warnings.append(
        f"An image of {size} is shrunk whole, so small changes may be lost. --tile N cuts it into tiles."
    )
    return None


def predict_tiles(
    predict: Predictor, scene: Scene, tiles: Sequence[Tile]
) -> Generator[tuple[Prediction, Ready], None, None]:
    """Tiles with no data, or with none that differs, never reach the networks."""
    is_large = any(max(tile.box[2] - tile.box[0], tile.box[3] - tile.box[1]) > LARGE_TILE for tile in tiles[:1])
    size = 2 if is_large else BATCH
    ready = prefetched(lambda tile: make_ready(predict, scene.view(tile.box), True), tiles, size, 1)
    with tqdm(desc="tiles", total=len(tiles), unit="tile", delay=2, disable=None, leave=False) as progress:
        for batch in batched(ready, size):
            yield from zip(predictions(predict, batch), batch, strict=True)
            progress.update(len(batch))


def find_in_tiles(
    predict: Predictor, scene: Scene, tiles: Sequence[Tile], posts: Sequence[PostProcessor]
) -> tuple[list[Mosaic], float]:
    """Gives a mosaic for each post-processor, and the share of the tiles that has no data."""
    no_change = predict.of_identical(scene.size).no_change
    mosaics, missing = [Mosaic(scene.size, predict.has_boxes, predict.writes, no_change) for _ in posts], []
    with closing(predict_tiles(predict, scene, tiles)) as predicted:
        for tile, (seen, ready) in zip(tiles, predicted, strict=True):
            missing.append(ready.missing)
            for mosaic, post in zip(mosaics, posts, strict=True):
                mosaic.add(tile, replace(post, least_pixels=0)(seen, ready.valid))
    return mosaics, float(np.mean(missing))
