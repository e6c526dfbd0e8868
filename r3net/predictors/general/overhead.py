"""Land seen from above, in two seasons. Fields and trees never look the same twice, so pixels say little there.

Made-up scenes did not teach the scorer this. The weights here were chosen on validation pairs of aerial photographs.
"""

import cv2
import numpy as np

from r3net.predictors.general.frames import MEANING
from r3net.predictors.general.naming import Namer, softmax
from r3net.predictors.general.pair import AlignedPair, resize
from r3net.predictors.general.scorer import Odds
from r3net.predictors.general.vocabulary import FROM_ABOVE, view_vectors
from r3net.predictors.general.words import unit

AFFINITY = 10.0
SCORER_WEIGHT, DRIFT_WEIGHT, LEAST_DISTANCE = 0.02, 0.4, 0.39
USUAL_WEIGHT, WANTED_WEIGHT, LEAST_PRESENCE = 0.3, 1.0, 0.7  # of a landmark, and of a thing that is looked for
STEEPNESS, AT_THRESHOLD = 15.0, -1.0  # from a margin to log-odds


def is_from_above(pair: AlignedPair, namer: Namer) -> bool:
    whole = namer.encoders.meanings(np.array([frame.values.mean((0, 1)) for frame in pair.frames]))
    return bool((view_vectors() @ whole.sum(0)).argmax() < len(FROM_ABOVE))


def _presence(pair: AlignedPair, namer: Namer) -> np.ndarray:
    """(2, rows, columns): how likely each point of each image is to show a thing, or one that is looked for."""
    shares = namer.landmark_shares(namer.encoders.meanings(pair.values)).sum(-1).clip(1e-6, 1 - 1e-6)
    maps = []
    for share, patches in zip(shares, pair.patches[:, MEANING], strict=True):
        # SigLIP's cells are coarse and noisy. Cells that look alike to DINOv2 pool their votes (Wysoczańska, 2024).
        cells = unit((patches - patches.mean((0, 1))).reshape(-1, patches.shape[2]))
        odds = softmax(AFFINITY * cells @ cells.T) @ resize(np.log(share / (1 - share)), pair.grid).ravel()
        maps.append(resize(0.5 + 0.5 * np.tanh(odds.reshape(pair.grid) / 2), pair.fine))
    return np.array(maps)


def across_seasons(pair: AlignedPair, odds: Odds, namer: Namer) -> Odds:
    """The features' distance leads, and a thing with a name that came or went counts for more."""
    before, after = _presence(pair, namer)
    margin = resize(pair.distances[MEANING], pair.fine) - DRIFT_WEIGHT * pair.drift - LEAST_DISTANCE
    margin += SCORER_WEIGHT * cv2.GaussianBlur(odds.changed.clip(-8, 6), (0, 0), 2)
    margin += (WANTED_WEIGHT if namer.look_for else USUAL_WEIGHT) * (np.abs(after - before) - LEAST_PRESENCE)
    return Odds(STEEPNESS * margin + AT_THRESHOLD, odds.things + STEEPNESS * np.array([before - after, after - before]))
