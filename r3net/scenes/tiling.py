"""Decides whether a scene needs tiles, and captions it tile by tile."""

import logging
import math
from collections.abc import Generator
from contextlib import closing
from itertools import chain

from tqdm import tqdm

from r3net.artifacts.errors import R3NetError
from r3net.caption import Caption
from r3net.images import MAX_PIXELS
from r3net.predictor import Predictor, Prepared
from r3net.prefetch import batched, prefetched
from r3net.scenes.mosaic import mosaic
from r3net.scenes.scene import Scene
from r3net.scenes.tiles import LARGEST_TILE, LEAST_TILE, Tile, tile_rows

MUCH_LARGER = 1.9  # times the side of the training images
PROBED_TILES = 3
BATCH, LARGE_TILE = 8, 1024  # larger tiles go two at a time

logger = logging.getLogger("r3net")


def may_need_tiles(predict: Predictor, scene: Scene, tile: int | None) -> bool:
    if tile:
        return max(scene.size) > tile
    learned = predict.bundle.side or 2 * predict.extract.backbone.pixels  # the first release did not record it
    return max(scene.size) > MUCH_LARGER * learned or math.prod(scene.size) > MAX_PIXELS


def _choose_tile(predict: Predictor, scene: Scene) -> int | None:
    """A large picture may show more ground, or the usual view in more pixels. Then its tiles look strange."""
    size, is_huge = f"{scene.size[0]:,} × {scene.size[1]:,} pixels", math.prod(scene.size) > MAX_PIXELS
    if predict.bundle.side:
        side = min(max(predict.bundle.side, LEAST_TILE), LARGEST_TILE)
        tiles = list(chain(*tile_rows(scene.size, side)))
        probed = (scene.view(tiles[n * len(tiles) // (PROBED_TILES + 1)].box) for n in range(1, PROBED_TILES + 1))
        if scene.map or is_huge or predict.strangeness(probed) < max(1, predict.strangeness([scene.whole()])):
            logger.warning(
                f"The model learned on {side:,} pixels, so it cuts larger images into such tiles. See --tile."
            )
            return side
    if is_huge:
        raise R3NetError(f"An image of {size} is too large to take whole. Give --tile, at the training images' size.")
    logger.warning(f"An image of {size} is shrunk whole, so small changes may be lost. --tile N cuts it into tiles.")
    return None


def _caption_tiles(predict: Predictor, scene: Scene, tiles: list[Tile], size: int) -> Generator[Caption, None, None]:
    def prepare(tile: Tile) -> Prepared | Caption:
        view = scene.view(tile.box)
        is_same = view.before == view.after  # as where there is no data
        return predict.describe.of_identical(view.after.size) if is_same else predict.prepare(view)

    with tqdm(desc="tiles", total=len(tiles), unit="tile", delay=2, disable=None, leave=False) as progress:
        for batch in batched(prefetched(prepare, tiles, size, 1), size):
            fresh = predict([tile for tile in batch if isinstance(tile, Prepared)])
            yield from (next(fresh) if isinstance(tile, Prepared) else tile for tile in batch)
            progress.update(len(batch))


def caption_scene(predict: Predictor, scene: Scene, tile: int | None) -> Caption:
    if not (side := tile or _choose_tile(predict, scene)):
        return next(predict([predict.prepare(scene.whole())]))
    rows, observe = tile_rows(scene.size, side), predict.describe.observe
    has_boxes = bool(observe.region_net and observe.region_net.shape.has_boxes)
    with closing(_caption_tiles(predict, scene, list(chain(*rows)), BATCH if side <= LARGE_TILE else 2)) as captions:
        return mosaic(scene.size, rows, captions, has_boxes, writes=bool(observe.network))
