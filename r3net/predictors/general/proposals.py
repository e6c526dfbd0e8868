"""From the scorer's odds to patches that may be changes."""

import cv2
import numpy as np

from r3net.regions.region import Outline, Region, components, ranked, window

LEVELS = (-1.0, -2.5)  # log-odds at which a patch is outlined; the lower serves those that never reach the higher
DOUBT = 1.0  # log-odds taken off a patch's peak, since among thousands of points some peak by chance
MOST_PROPOSALS = 2000


def propose(odds: np.ndarray, differs: np.ndarray, size: tuple[int, int]) -> list[Region]:
    """Gives the regions in an image of this size, highest score first.

    Features see far, so a patch must also hold pixels that differ.
    """
    smooth, taken, found = cv2.GaussianBlur(odds, (0, 0), 0.7), np.zeros(odds.shape, bool), []
    for level in LEVELS:
        numbers, boxes = components(odds > level)
        for number, box in enumerate(boxes, 1):
            inside = numbers[window(box)] == number
            if differs[window(box)][inside].any() and not taken[window(box)][inside].any():
                score = 0.5 + 0.5 * np.tanh((smooth[window(box)][inside].max() - DOUBT) / 2)
                found.append(Region(box, None, float(score), 0).at(Outline(box, inside)))
        taken = numbers > 0
    return [one.at(one.outline.scaled(odds.shape[::-1], size)) for one in ranked(found)[:MOST_PROPOSALS]]
