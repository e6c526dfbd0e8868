"""Finds a black or white border that holds no data, though the file does not say so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Protocol

import numpy as np

Size = tuple[int, int]
Reader = Callable[[Sequence[int], Size], tuple[np.ndarray, np.ndarray]]

SAMPLE_SIDE = 1024
CORNERS = ([0, 0, -1, -1], [0, -1, 0, -1])
DEEP_FILLS = (0, 65535, -9999, -32768)
EXACT, NOISY, RINGING = 2, 20, 32  # levels of a byte from black or white: a fill, a scanned border, and JPEG's fringe
TINT = 8  # levels between the bands
FRINGE = 8  # pixels: a JPEG block
AT_A_CORNER, AT_A_SIDE = 0.25, 0.4  # of a side: how much of the image's edge a border lies along
LEAST_FOOTPRINT = 0.35  # of the image
DENTS = (0.02, 0.25)  # by how much it may fall short of its convex hull: of itself, and of the border
RAGGED = 2  # pixels, by which noise frays a straight edge
CRUSHED = 0.1  # a footprint with more of the border's colour is an image whose shadows or lights are clipped
TEXTURED = 0.35  # the share of a photograph's pixels that differ from their neighbour is above this


class BorderedImage(Protocol):
    size: Size

    def shown(self, box: Sequence[int], size: Size) -> tuple[np.ndarray, np.ndarray]:
        """Stored values (bands, height, width), and where the file says that they are valid."""


def _near(values: np.ndarray, fill: float, tolerance: int) -> np.ndarray:
    tolerance = tolerance if values.dtype == np.uint8 else 0
    return (values.min(0) >= np.float64(fill - tolerance)) & (values.max(0) <= np.float64(fill + tolerance))


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    import cv2

    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2, np.uint8)) > 0


@dataclass(frozen=True)
class Border:
    fill: float
    tolerance: int
    rough: np.ndarray  # booleans, over a sample of the image
    size: Size  # of the image

    @property
    def name(self) -> str:
        return "black" if self.fill == 0 else "white" if self.fill > 0 else f"{self.fill:g}"

    def covers(self, box: Sequence[int], size: Size, read: Reader) -> np.ndarray:
        """(height, width). The sample says where to look, and the pixels themselves where the border ends."""
        import cv2

        # At full resolution, a margin makes a pixel's answer the same from whichever window it is asked.
        is_full = size == (box[2] - box[0], box[3] - box[1])
        margin = (FRINGE + 6) * is_full
        start, end = np.subtract(box[:2], margin).clip(0), np.add(box[2:], margin).clip(0, self.size)
        wider = tuple((end - start).tolist()) if is_full else size
        xs, ys = (
            (first + (np.arange(count) + 0.5) * (last - first) / count) * cells // length
            for first, last, count, cells, length in zip(
                start, end, wider, self.rough.shape[::-1], self.size, strict=True
            )
        )
        (left, right), (top, bottom) = ((max(0, int(along[0]) - 2), int(along[-1]) + 3) for along in (xs, ys))
        rough, cells = self.rough[top:bottom, left:right], np.ix_(ys.astype(int) - top, xs.astype(int) - left)
        if rough.all() or not rough.any():
            return np.full(size[::-1], rough.any())
        values, _ = read((*start.tolist(), *end.tolist()), wider)
        covered = ~_grown(~rough, 1)[cells] | (_grown(rough, 2)[cells] & _near(values, self.fill, self.tolerance))
        fringe, cross = _near(values, self.fill, RINGING), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        for _ in range(FRINGE):
            covered |= fringe & (cv2.dilate(covered.astype(np.uint8), cross) > 0)
        x, y = np.subtract(box[:2], start)
        # Specks close up, and one more pixel goes, since a resampled edge is half border.
        return ~_grown(~_grown(covered, 3), 2)[y : y + size[1], x : x + size[0]]


def _sample(image: BorderedImage) -> tuple[np.ndarray, np.ndarray]:
    step = -(-max(image.size) // SAMPLE_SIDE)
    return image.shown((0, 0, *image.size), (-(-image.size[0] // step), -(-image.size[1] // step)))


def _is_textured(values: np.ndarray, where: np.ndarray, share: float = TEXTURED) -> bool:
    """Whether it is textured, as photographs are, and drawings, screens and classified maps are not."""
    inside = where[:, 1:] & where[:, :-1]
    return bool((values[..., 1:] != values[..., :-1]).any(0)[inside].sum() > share * inside.sum())


def _fills(image: BorderedImage) -> list[float]:
    """Gives the values in its corners. Most images have none, and then no more of them is read."""
    corners = [
        image.shown((x, y, x + 1, y + 1), (1, 1)) for x in (0, image.size[0] - 1) for y in (0, image.size[1] - 1)
    ]
    fills = (0, 255) if corners[0][0].dtype == np.uint8 else DEEP_FILLS
    return [fill for fill in fills if any((_near(values, fill, NOISY) & valid).all() for values, valid in corners)]


def _along_the_edge(flat: np.ndarray) -> np.ndarray:
    """Its patches that lie along much of the image's edge. A shadow or a bright roof lies along little."""
    import cv2

    count, numbers = cv2.connectedComponents(_grown(~_grown(~flat, 1), 1).view(np.uint8), connectivity=4)
    sides = (numbers[0], numbers[-1], numbers[:, 0], numbers[:, -1])
    contact = np.sum([np.bincount(side, minlength=count) / len(side) for side in sides], 0)
    is_border, corners = contact >= AT_A_SIDE, numbers[CORNERS]
    is_border[corners] = contact[corners] >= AT_A_CORNER
    is_border[0] = False
    if is_border.any():  # a turned image has small corners too
        is_border[corners[corners > 0]] = True
    return is_border[numbers]


def _is_straight(footprint: np.ndarray) -> bool:
    """Whether it is large, and convex: the shape of a sheet or a frame, and not of a coast or a skyline."""
    import cv2

    rows = np.flatnonzero(footprint.any(1))
    lefts, rights = footprint[rows].argmax(1), footprint.shape[1] - footprint[rows, ::-1].argmax(1)
    points = np.concatenate([np.column_stack([xs, rows + down]) for xs in (lefts, rights) for down in (0.4, 0.6)])
    hull = cv2.convexHull(points.astype(np.float32))
    dents = cv2.contourArea(hull) - RAGGED * cv2.arcLength(hull, True) - footprint.sum()
    return bool(
        footprint.mean() >= LEAST_FOOTPRINT and dents <= min(np.multiply(DENTS, [footprint.sum(), (~footprint).sum()]))
    )


def _border_of(values: np.ndarray, valid: np.ndarray, fill: float, tolerance: int, is_map: bool) -> np.ndarray | None:
    """On a map, an exact fill may have any shape. Anything else must look like the edge of a sheet."""
    if not (rough := _along_the_edge(_near(values, fill, tolerance) & valid)).any():
        return None
    footprint, is_fill = valid & ~rough, is_map and tolerance == EXACT
    if not footprint.any():
        return rough if is_fill else None
    if not _is_textured(values, footprint) or _near(values, fill, EXACT)[footprint].mean() > CRUSHED:
        return None
    if is_fill:
        return rough
    is_grey = np.ptp(values[:, rough].mean(1)) <= TINT  # unlike dark water
    has_corners = rough[CORNERS].sum() > 1 or (fill, tolerance) == (0, EXACT)  # many a photograph has one dark corner
    return rough if is_grey and has_corners and _is_straight(footprint) else None


def _border(image: BorderedImage, is_map: bool) -> Border | None:
    if min(image.size) < 2 * FRINGE or not (fills := _fills(image)):
        return None
    values, valid = _sample(image)
    if not is_map and not _is_textured(values[:, ::8], valid[::8], TEXTURED * LEAST_FOOTPRINT):
        return None
    found = None
    for fill, tolerance in product(fills, (EXACT, NOISY) if values.dtype == np.uint8 else (EXACT,)):
        rough = _border_of(values, valid, fill, tolerance, is_map)
        # The exact one is preferred, but JPEG may leave only parts of a border exact.
        if rough is not None and (not found or rough.sum() > 1.5 * found.rough.sum()):
            found = Border(fill, tolerance, rough, image.size)
    return found


def _sides_reached(border: Border) -> int:
    rough = border.rough
    return sum(not side.all() for side in (rough[0], rough[-1], rough[:, 0], rough[:, -1]))


def _hides_ground(border: Border, other: BorderedImage, has_border: bool) -> bool:
    """Off a map, a black or white background is far more common than a border. So the other image must show that
    a photograph goes on there, and not the same background, on which a thing may have come or moved."""
    values, valid = other.shown((0, 0, *other.size), border.rough.shape[::-1])
    hidden = border.rough & valid & ~_grown(_near(values, border.fill, RINGING) & border.rough, 1)
    if has_border:
        return _sides_reached(border) >= 3 and hidden.mean() > 0.01 and _is_textured(values, hidden)
    return hidden.sum() > 0.6 * border.rough.sum() and _is_textured(values, hidden)


def find_borders(images: Sequence[BorderedImage], is_map: bool) -> list[Border | None]:
    """Gives the borders of the two images of a pair."""
    borders, kept = [_border(image, is_map) for image in images], []
    for border, other, others in zip(borders, images[::-1], borders[::-1], strict=True):
        if border and not is_map:
            border = border if _hides_ground(border, other, others is not None) else None
        elif border and border.rough.all() and not others:  # a blank sheet, unless the other is a drawing too
            border = border if _is_textured(*_sample(other)) else None
        kept.append(border)
    return kept
