"""The measures that tell whether a place changed. None decides alone: the scorer weighs them."""

from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np

from r3net.predictors.general.frames import MEANING, TEXTURE
from r3net.predictors.general.pair import FINE, USUAL, AlignedPair, resize
from r3net.predictors.general.pixels import difference

NEAR, WIDE = 1.5, 4.5  # cells: how far swaying may carry a thing, and how far parallax
FLOW_SIDE = 320


class Evidence(NamedTuple):
    """Each at every point of the fine grid."""

    sides: np.ndarray  # (2, rows, columns, measures): how unexplained that image is there
    joint: np.ndarray  # (rows, columns, measures): how far the two differ there
    overall: np.ndarray  # (measures,): how far they differ anyway


@lru_cache(4)
def _windows(rows: int, columns: int) -> list[np.ndarray]:
    """Gives, for each reach, (cells, cells): 0 for a cell within it, and else a cost that rules it out."""
    y, x = np.indices((rows, columns), np.float32).reshape(2, -1)
    apart = (y[:, None] - y) ** 2 + (x[:, None] - x) ** 2
    return [np.float32(9) * (apart > reach**2) for reach in (NEAR, WIDE)]


def _blurred(values: np.ndarray, cells: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), cells * FINE)


def _lab(image: np.ndarray) -> np.ndarray:
    """Lightness counts for less, since light changes it most."""
    return cv2.cvtColor(image, cv2.COLOR_RGB2Lab) * np.array([0.005, 0.01, 0.01], np.float32)


def _apart(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.sqrt(np.maximum((one**2).sum(1)[:, None] + (other**2).sum(1) - 2 * one @ other.T, 0))


def _by_cell(pair: AlignedPair, colours: list[np.ndarray], contrast: np.ndarray) -> list[dict[str, np.ndarray]]:
    """Measures each image's cells against the other's nearest, within each reach. The scorer knows them by order."""
    cells = pair.patches.reshape(*pair.patches.shape[:2], -1, pair.patches.shape[-1])
    meaning, texture = (1 - cells[0, layer] @ cells[1, layer].T for layer in (MEANING, TEXTURE))
    colour = _apart(*(resize(image, pair.grid).reshape(-1, 3) for image in colours))
    near, wide = _windows(*pair.grid)
    both = meaning + 2 * colour
    costs = {"meaning_near": meaning + near, "meaning_wide": meaning + wide, "meaning_anywhere": meaning}
    costs |= {"texture_near": texture + near, "texture_wide": texture + wide, "texture_anywhere": texture}
    costs |= {"both_near": both + near, "both_wide": both + wide}
    costs |= {"colour_near": colour + near, "colour_wide": colour + wide}
    sides = [{name: cost.min(axis) for name, cost in costs.items()} for axis in (1, 0)]
    for side, axis in zip(sides, (1, 0), strict=True):  # the same thing in another colour is still the nearest
        nearest = (costs["meaning_wide"] + 0.3 * colour).argmin(axis, keepdims=True)
        side["colour_of_nearest"] = np.take_along_axis(colour, nearest, axis).ravel()
    whole = pair.frames[0].patches[MEANING].reshape(-1, cells.shape[-1])  # also what has left the view
    sides[1]["meaning_anywhere"] = np.minimum(sides[1]["meaning_anywhere"], 1 - (cells[1, MEANING] @ whole.T).max(1))
    is_calm, changed = resize(pair.calm, pair.grid).ravel() > 0.5, resize(contrast, pair.grid).ravel()
    for side, own in zip(sides, cells[:, MEANING], strict=True):
        alike = own @ own.T
        # A thing is unlike the ground that stayed, and the ground that it leaves is like it.
        side["unlike_ground"] = (1 - np.where(is_calm & (near > 0), alike, 0).max(1)).clip(max=1)
        side["rarity"] = 1 - alike.mean(1)
        weights = np.exp(20 * (alike - 1))  # cells of one thing share their evidence
        shared = {"meaning_here": pair.distances[MEANING].ravel()}
        shared |= {name: side[name] for name in ("meaning_wide", "both_wide", "colour_of_nearest")}
        shared["contrast"] = changed
        pooled = weights @ np.column_stack(list(shared.values())) / weights.sum(1)[:, None]
        side |= {f"pooled_{name}": values for name, values in zip(shared, pooled.T, strict=True)}
    return [{name: values.astype(np.float32).reshape(pair.grid) for name, values in side.items()} for side in sides]


def _after_flow(old: np.ndarray, new: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The difference that is left once each part has been moved to fit, and how far it had to move, in cells."""
    scale = FLOW_SIDE / max(new.shape)
    shape = tuple(max(48, round(length * scale)) for length in new.shape[:2])
    old, new = resize(old, shape), resize(new, shape)
    greys = (cv2.convertScaleAbs(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), alpha=255) for image in (new, old))
    flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST).calc(*greys, None)  # type: ignore[call-overload]
    places = flow + np.indices(shape, np.float32)[::-1].transpose(1, 2, 0)
    brought = cv2.remap(old, places, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return difference(brought, new), np.hypot(flow[..., 0], flow[..., 1]) / 10


def _own(colours: np.ndarray, edges: np.ndarray) -> list[np.ndarray]:
    """How much a place stands out in its own image."""
    around = cv2.medianBlur((255 * (colours + (0, 0.5, 0.5))).clip(0, 255).astype(np.uint8), 8 * FINE + 1) / 255
    odd = np.linalg.norm(colours + (0, 0.5, 0.5) - around, axis=2).astype(np.float32)
    return [odd, _blurred(odd, 0.5), _blurred(edges, 0.25), _blurred(edges, 1)]


def _edges(image: np.ndarray) -> np.ndarray:
    """(height, width, 2). They are of the logarithm, so a shadow leaves them as they were."""
    grey = cv2.GaussianBlur(np.log(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) + 0.1), (0, 0), 1)
    return np.dstack([cv2.Sobel(grey, -1, *order, scale=0.25) for order in ((1, 0), (0, 1))])


def gather(pair: AlignedPair) -> Evidence:
    def fine(values: np.ndarray) -> np.ndarray:
        return resize(values, pair.fine)

    def usual(values: np.ndarray, share: float = USUAL) -> float:
        return float(np.quantile(values[shared][::3], share))

    shared = fine(pair.shared) > 0
    contrast = pair.contrast
    colours, edges = list(map(_lab, pair.balanced)), [_edges(image) for image in pair.lit]
    left, flow = (fine(values) * shared for values in _after_flow(*pair.lit))
    box, mean, shift = np.ones((3, 3)), fine(contrast), colours[1] - colours[0]
    strengths = [fine(cv2.magnitude(*cv2.split(one))) for one in edges]
    turned = _blurred(fine(cv2.magnitude(*cv2.split(edges[1] - edges[0]))), 0.25) * shared
    texture, matching, meaning = map(fine, pair.distances)
    joint = [
        mean,
        fine(cv2.dilate(contrast, box)),
        fine(cv2.erode(contrast, box)),
        _blurred(mean, 0.4),
        _blurred(mean, 1.2),
    ]
    joint += [cv2.morphologyEx(mean, cv2.MORPH_CLOSE, np.ones((2 * FINE + 1,) * 2)), cv2.dilate(mean, np.ones((5, 5)))]
    joint += [left, _blurred(left, 0.5), np.hypot(shift[..., 1], shift[..., 2]), np.abs(shift[..., 0]), turned]
    joint += [turned / (_blurred(strengths[0] + strengths[1], 0.25) + 0.02), _blurred(flow, 1).clip(max=3)]
    joint += [texture, matching, meaning, _blurred(meaning, 2), cv2.dilate(meaning, np.ones((4 * FINE + 1,) * 2))]
    by_cell = [{name: fine(values) for name, values in side.items()} for side in _by_cell(pair, colours, contrast)]
    sides = [[*cells.values(), *_own(*own)] for cells, *own in zip(by_cell, colours, strengths, strict=True)]
    nearby, wide, anywhere = (
        (by_cell[0][name] + by_cell[1][name]) / 2 for name in ("meaning_near", "meaning_wide", "meaning_anywhere")
    )
    parallax = meaning - wide
    overall = [
        usual(mean, 0.7),
        usual(left, 0.7),
        usual(meaning),
        usual(texture),
        usual(anywhere),
        usual(parallax, 0.6),
    ]
    overall += [usual(flow, 0.5), usual(mean, 0.95)]
    levels = np.quantile(np.stack([np.dstack(side)[shared][::3] for side in sides]), USUAL, (0, 1))
    together = np.dstack(joint)
    return Evidence(
        _compressed(np.stack([np.dstack(side) for side in sides]) - levels),
        np.dstack([_compressed(together - np.quantile(together[shared][::3], USUAL, 0)), 4 * anywhere, 4 * nearby]),
        _compressed(np.array(overall)),
    )


def _compressed(values: np.ndarray) -> np.ndarray:
    return np.arcsinh(8 * values.astype(np.float32))
