"""Says where a thing is, by another thing."""

import cv2
import numpy as np

from r3net.predictors.general.frames import MEANING
from r3net.predictors.general.pair import FINE, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.things import Thing
from r3net.regions.region import components

UNLIKE_GROUND, LEAST_CELLS, MOST_SHARE = 0.45, 4, 0.4
FARTHEST = 0.35  # between the two boxes, as a share of the picture


def neighbour(thing: Thing, odds: Odds) -> Thing | None:
    """The nearest thing that stayed. It is found as what the after image's rim, which is mostly ground, lacks."""
    pair = thing.pair
    cells = pair.patches[1, MEANING]
    rim = np.concatenate([cells[0], cells[-1], cells[:, 0], cells[:, -1]])
    stands_out = resize(1 - (cells @ rim.T).max(2), pair.fine) > UNLIKE_GROUND
    changed = cv2.dilate((odds.changed > 0).view(np.uint8), np.ones((2 * FINE + 1,) * 2)) > 0
    numbers, boxes = components(stands_out & ~changed)
    masks = (numbers == number for number in range(1, len(boxes) + 1))
    large = [mask for mask in masks if LEAST_CELLS * FINE**2 <= mask.sum() <= MOST_SHARE * mask.size]
    away = cv2.distanceTransform((~thing.mask).view(np.uint8), cv2.DIST_L2, 3)
    return Thing(pair, 1, min(large, key=lambda mask: away[mask].min() / mask.sum() ** 0.5), 0) if large else None


def relation(thing: Thing, other: Thing, name: str) -> str | None:
    """Places two things as the picture shows them: it does not know which is the nearer to the camera."""
    own, its = np.reshape(thing.box, (2, 2)), np.reshape(other.box, (2, 2))
    if (np.maximum(own[0] - its[1], its[0] - own[1]) / thing.mask.shape[::-1]).max() > FARTHEST:
        return None
    across, down = (own.mean(0) - its.mean(0)) / (its[1] - its[0]) * 2
    if max(abs(across), abs(down)) < 1:
        return f"to the {('top', 'foot')[int(down > 0)]} of the {name}" if abs(down) > 0.25 else f"to the {name}"
    if abs(across) >= abs(down):
        return f"to the {('left', 'right')[int(across > 0)]} of the {name}"
    return f"{('above', 'below')[int(down > 0)]} the {name}"
