"""One caption for a scene, from those of its tiles."""

from collections import Counter
from dataclasses import replace

import numpy as np

from r3net.caption import Caption
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.detections import Detections
from r3net.regions.region import Corners, Region, shifted, window
from r3net.text.compose import CLOUD, place_of, sentence
from r3net.tiling.merger import TilePiece, groups, merged, pieces_of
from r3net.tiling.tiles import Tile

MOST_QUOTED = 3
DOUBTFUL = 0.1  # of the tiles, from which the whole scene is in doubt


def _summary(regions: list[Region], size: tuple[int, int], changed: int, tiles: int) -> str:
    """Quotes the tiles' captions that account for the most area, each for another part of the scene."""
    areas: Counter[tuple[str, str | None]] = Counter()
    for region in regions:
        areas[place_of(region.box, size), region.caption] += region.area
    quoted: dict[str, str | None] = {}
    for (place, caption), _ in areas.most_common():
        if place not in quoted and caption not in quoted.values() and len(quoted) < MOST_QUOTED:
            quoted[place] = caption
    return f"changes in {changed:,} of {tiles:,} tiles: " + "; ".join(
        f"{place}, {text}" for place, text in quoted.items()
    )


def _is_centred_in(box: Corners, core: Corners) -> bool:
    return all(core[axis] <= (box[axis] + box[axis + 2]) / 2 < core[axis + 2] for axis in (0, 1))


class Mosaic:
    """`writes` says that the model learned its words from captions."""

    def __init__(self, size: tuple[int, int], has_boxes: bool, writes: bool, no_change: str) -> None:
        self.no_change = no_change
        self.size, self.has_boxes, self.writes, self.pieces = size, has_boxes, writes, list[TilePiece]()
        self.skipped = np.zeros(size[::-1], bool)  # memory that is never written costs none
        self.calm, self.unfamiliar, self.warnings = Counter[str](), Counter[bool | None](), dict[str, None]()
        self.skeleton: dict[str, float] = {}
        self.peaks: dict[int, list[np.ndarray]] = {}  # by row of tiles
        self.probabilities: list[float] = []
        self.doubts = Counter[str]()
        self.hidden: list[Corners] = []
        self.score, self.skips, self.has_things = 0.0, False, False

    def add(self, tile: Tile, said: Caption) -> None:
        """Tiles come in reading order."""
        items = [one.at([replace(part, caption=said.text) for part in one.regions]) for one in said.detections.items]
        self.pieces += pieces_of(tile, Detections(items), self.has_boxes)
        self.peaks.setdefault(tile.core[1], []).append(said.attention.max((1, 2)))
        if said.skipped is not None:
            self.skipped[window(tile.core)], self.skips = said.skipped[tile.inner], True
        self.calm[self.no_change if said.doubt else said.text] += not said.changed
        self.doubts.update(filter(None, [said.doubt if not said.changed or said.doubt == CLOUD else None]))
        self.unfamiliar[said.unfamiliar] += 1
        self.skeleton |= {word: max(p, self.skeleton.get(word, 0)) for word, p in said.skeleton.items()}
        self.probabilities += [] if said.change_probability is None else [said.change_probability]
        self.score, self.has_things = max(self.score, said.score), self.has_things or said.detections.has_things
        self.warnings |= dict.fromkeys(said.warnings)
        boxes = (shifted(box, *tile.box[:2]) for box in said.detections.hidden)
        self.hidden += [box for box in boxes if _is_centred_in(box, tile.core)]

    def caption(self, post: PostProcessor) -> Caption:
        """A region's area is known only now that its pieces are joined, and so is where a thing went."""
        items = [merged([self.pieces[place] for place in group]) for group in groups(self.pieces)]
        detections = Detections(items, self.has_things, self.hidden).by_importance().with_moves()
        detections = detections.filtered(post.is_large_enough)
        tiles = self.unfamiliar.total()
        doubt = self.doubts.most_common(1)[0][0] if self.doubts.total() >= DOUBTFUL * tiles else None
        if not (detections or doubt):
            text = self.calm.most_common(1)[0][0] if self.calm.total() else self.no_change
        elif self.writes and detections:
            text = _summary(detections.regions, self.size, tiles - self.calm.total(), tiles)
        else:
            text = sentence(detections, self.size, self.no_change, doubt)
        return Caption(
            text,
            self.size,
            detections,
            self.score,
            np.array(list(self.peaks.values())).transpose(2, 0, 1),
            dict(sorted(self.skeleton.items(), key=lambda word: -word[1])),
            max(self.probabilities, default=None),
            self.unfamiliar[True] > self.unfamiliar[False] if self.unfamiliar[None] < tiles else None,
            list(self.warnings),
            self.skipped if self.skips else None,
            doubt=doubt,
        )
