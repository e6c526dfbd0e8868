"""A map's pieces. They are polygons, so a lake costs little memory, and sheets may lie on different grids."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import rasterize

from r3net.artifacts.shards import Ground
from r3net.outputs.maps import outline_of
from r3net.regions.change import Change
from r3net.regions.detections import Detection
from r3net.regions.region import Corners, Region, grown
from r3net.tasks.predict.grid import around, boxes_around
from r3net.tiling.merger import TilePiece, described, groups

GAP = 0.75  # pixels: sheets on different grids do not meet exactly
NEAR = 2  # pixels from another shard's tiles, within which a piece may go on there


@dataclass(frozen=True, eq=False, kw_only=True)
class MapPiece(TilePiece):
    shape: shapely.Geometry
    is_box: bool
    address: tuple[int, int]  # its shard, and its place among that one's

    @cached_property
    def _reach(self) -> shapely.Geometry:
        return self.shape.buffer(GAP / 2, join_style="mitre")

    def over(self, box: Corners) -> np.ndarray:
        part, shape = shapely.clip_by_rect(self._reach, *grown(box, 1)), (box[3] - box[1], box[2] - box[0])
        if part.is_empty:
            return np.zeros(shape, bool)
        return np.asarray(rasterize([part], shape, transform=Affine.translation(*box[:2]), dtype="uint8") > 0)


def stored(pieces: Sequence[TilePiece]) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Gives the `pieces` and the `changes` of a `Ground`."""
    return [
        piece.region.as_json()
        | {"outline": shapely.to_wkb(outline_of(piece.region), hex=True), "of": [place], "tile": str(piece.tile)}
        | {"score": piece.region.score, "is_box": piece.region.pixels is None}
        | {"is_patch": piece.is_patch, "is_cut": piece.is_cut}
        for place, piece in enumerate(pieces)
    ], [asdict(piece.detection.change) for piece in pieces]


def restored(ground: Ground, shard: int, sheet: str, place: Callable[[Any], Any]) -> list[MapPiece]:
    """`place` brings geometries from the shard's pixels to those of the whole."""
    changes, pieces = [Change(**ground.changes[one["of"][0]]) for one in ground.pieces], []
    shapes = place(shapely.from_wkb(np.array([one["outline"] for one in ground.pieces], object)))
    olds = place(shapely.box(*np.reshape([one.before_box or (0, 0, 1, 1) for one in changes], (-1, 4)).T))
    rows = zip(ground.pieces, changes, shapes, boxes_around(shapes), boxes_around(olds), strict=True)
    for number, (one, change, shape, box, before_box) in enumerate(rows):
        caption = one.get("caption", ground.said["caption"] if ground.is_written else None)
        region = Region(box, one["label"], one["score"], _area(shape), caption, one.get("change"))
        old = change.before_box and before_box
        detection = Detection(replace(change, before_box=old, after_box=change.after_box and region.box), (region,))
        tile, own = (shard, one["tile"]), {"shape": shape, "is_box": one["is_box"]}
        pieces.append(MapPiece(detection, tile, one["is_patch"], one["is_cut"], sheet, address=(shard, number), **own))
    return pieces


def _area(shape: shapely.Geometry) -> int:
    return max(1, round(shape.area))


def joined(pieces: Sequence[MapPiece]) -> tuple[Detection, shapely.Geometry]:
    """Gives a whole region, without its pixels, and its outline."""
    if not pieces[1:]:
        return pieces[0].detection, pieces[0].shape
    shape = shapely.union_all([piece.shape for piece in pieces])
    if all(piece.is_box for piece in pieces):
        shape = shape.envelope
    elif len(shapely.get_parts(shape)) > 1:  # closes the slivers between grids, and bridges corners
        swollen = shape.buffer(GAP / 2 + 0.05, join_style="mitre")
        shape = shape.union(swollen.buffer(-GAP / 2 - 0.03, join_style="mitre"))
    shape = shape.simplify(0)  # the points where a seam crossed it
    return described(pieces, Region(around(shape), None, 0, _area(shape))), shape


def grouped(pieces: Sequence[MapPiece]) -> list[list[MapPiece]]:
    return [[pieces[place] for place in group] for group in groups(pieces)]


def sweep(boxes: shapely.STRtree, pieces_of: Callable[[int], list[MapPiece]]) -> Iterator[list[MapPiece]]:
    """Groups a map's pieces from the top down, holding only those that may go on. `boxes` has each shard's ground."""
    bounds = shapely.bounds(boxes.geometries).round(2)
    order, waiting, swept = np.lexsort((bounds[:, 0], bounds[:, 1])).tolist(), list[MapPiece](), -np.inf
    for shard, next_top in zip(order, [*bounds[order[1:], 1], np.inf], strict=True):
        for group in grouped(pieces_of(shard)):
            if (boxes.query([piece.shape for piece in group], "dwithin", NEAR)[1] != shard).any():
                waiting += group
            else:
                yield group
        if waiting and next_top >= swept + (bounds[shard, 3] - bounds[shard, 1]) / 2:
            open_groups, waiting, swept = grouped(waiting), [], next_top
            for group in open_groups:
                if max(piece.region.box[3] for piece in group) + NEAR < next_top:
                    yield group
                else:
                    waiting += group
