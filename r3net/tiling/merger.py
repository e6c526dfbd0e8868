"""Joins what neighbouring tiles found, whether they belong to one picture, to several shards or to several sheets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import Any

import cv2
import numpy as np

from r3net.regions.detections import Detection, Detections
from r3net.regions.moves import WITH_ONE_NAME
from r3net.regions.region import Corners, Outline, Region, components, grown, hull, intersection, shifted, union, window
from r3net.tiling.tiles import Tile

SAME_THING = 0.3  # of the smaller piece, shared with a neighbouring tile's
LONG_SEAM = 4  # pixels: pieces that share more of a sheet's edge are one thing, whatever each half was called
CELL = 64  # pixels, of the index that finds neighbours


@dataclass(frozen=True, eq=False)
class TilePiece:
    """One region of one tile, in the pixels of the whole."""

    detection: Detection
    tile: object
    is_patch: bool  # of a mask, and cut to its tile's core. A proposal is kept as far as its tile shows it.
    is_cut: bool  # whether it ends where its tile or its core does
    sheet: object = None

    @property
    def region(self) -> Region:
        return self.detection.regions[0]

    def over(self, box: Corners) -> np.ndarray:
        return self.region.outline.over(box)


def _patches(region: Region, core: Corners) -> Iterator[Region]:
    """Gives its parts inside the core."""
    if not (shared := intersection(region.box, core)):
        return
    numbers, boxes = components(region.outline.over(shared))
    for number, box in enumerate(boxes, 1):
        yield region.at(Outline(shifted(box, *shared[:2]), numbers[window(box)] == number))


def pieces_of(tile: Tile, detections: Detections, has_boxes: bool) -> Iterator[TilePiece]:
    """`detections` are in the tile's pixels. What lies only outside its core is left to the neighbour."""
    inner = grown(tile.box if has_boxes else tile.core, -2)
    for half in (half.shifted(*tile.box[:2]) for item in detections.items for half in item.halves()):
        [region] = half.regions
        if not intersection(region.box, tile.core):
            continue
        for part in [region] if has_boxes else _patches(region, tile.core):
            own = half if part.area == region.area else Detection.of(replace(part, before=None))
            yield TilePiece(own, tile, not has_boxes, intersection(part.box, inner) != part.box)


def _belong_together(one: TilePiece, other: TilePiece) -> bool:
    near = intersection(grown(one.region.box, 1), grown(other.region.box, 1))
    if one.tile == other.tile or not near:  # within a tile, the model has told them apart
        return False
    if not one.is_patch and {one.region.change, other.region.change} == {"gone", "appeared"}:
        return False  # they are in different images
    first, second, is_like = one.over(near), other.over(near), one.region.label == other.region.label
    looks = one.region.appearance, other.region.appearance
    if not is_like and looks[0] and looks[1] and looks[0].likeness(looks[1]) < WITH_ONE_NAME:
        return False
    if np.count_nonzero(first & second) > SAME_THING * (min if is_like else max)(one.region.area, other.region.area):
        return True
    contact = np.count_nonzero(cv2.dilate(first.view(np.uint8), np.ones((3, 3))).view(bool) & second)
    is_long = one.sheet != other.sheet and contact > LONG_SEAM + 2
    return bool((one.is_cut or other.is_cut) and contact and (is_like or is_long))


def groups(pieces: Sequence[TilePiece]) -> Iterator[list[int]]:
    """Gives the places in `pieces` of each whole region's."""
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and most pairs have no tiles

    cells, sets = defaultdict[tuple[int, int], list[int]](list), DisjointSet(range(len(pieces)))
    for place, piece in enumerate(pieces):
        if piece.is_cut or not piece.is_patch or piece.sheet is not None:  # sheets may overlap anywhere
            left, top, right, bottom = (edge // CELL for edge in piece.region.box)
            for cell in product(range(left, right + 1), range(top, bottom + 1)):
                cells[cell].append(place)
    for one, other in {couple for places in cells.values() for couple in combinations(places, 2)}:
        if not sets.connected(one, other) and _belong_together(pieces[one], pieces[other]):
            sets.merge(one, other)
    yield from sorted(map(sorted, sets.subsets()))


def described(pieces: Sequence[TilePiece], whole: Region) -> Detection:
    """Gives the region that the pieces make up, with the box, area and pixels of `whole`, and its change."""
    areas, scores = zip(*((piece.region.area, piece.region.score) for piece in pieces), strict=True)
    is_patch = pieces[0].is_patch
    best = pieces[int(np.argmax(areas if is_patch else scores))]
    score = float(np.average(scores, weights=areas)) if is_patch and pieces[1:] else best.region.score
    region = replace(best.region, box=whole.box, area=whole.area, pixels=whole.pixels, score=score, before=whole.before)
    change = best.detection.change
    old = hull(piece.detection.change.before_box or piece.region.box for piece in pieces)
    old = region.box if change.before_box == best.region.box else old
    boxes: dict[str, Any] = {"before_box": change.before_box and old, "after_box": change.after_box and region.box}
    return Detection(replace(change, score=score if is_patch else change.score, **boxes), (region,))


def merged(pieces: Sequence[TilePiece]) -> Detection:
    regions = [piece.region for piece in pieces]
    if all(region.pixels is None for region in regions):
        left, top, right, bottom = box = hull(region.box for region in regions)
        return described(pieces, Region(box, None, 0, (right - left) * (bottom - top)))
    before = union([one.before or one.outline for one in regions]) if any(one.before for one in regions) else None
    return described(pieces, replace(regions[0].at(union([one.outline for one in regions])), before=before))
