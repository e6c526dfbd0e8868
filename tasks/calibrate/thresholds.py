"""Chooses, on validation, how strong and how large a mark must be to count as a region."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import Dataset
from r3net.model.additions.region_net import RegionNet
from r3net.model.additions.region_shape import RegionShape, Thresholds
from r3net.model.graphs import RegionHead
from r3net.predictors.trained.networks import call
from r3net.predictors.trained.region_maps import RegionMaps, find_regions, region_maps
from r3net.regions.labels import VALIDATION_PAIRS, Labelled, load_labelled
from r3net.regions.matching import f_score, match
from r3net.regions.region import resized, window
from r3net.text.no_change import labelled_pairs
from r3net.training.inference import load_canvas

LEVELS = np.arange(0.2, 0.96, 0.05).round(2).tolist()
SPECK = 0.25  # of the area that nineteen in twenty labelled regions exceed


def _best(counts: np.ndarray) -> tuple[float, float]:
    """Chooses a level from each level's hits, found and true.

    Neighbouring levels vote too, and a tie goes to the middle.
    """
    scores = [f_score(*row) for row in counts]
    smooth = np.convolve(np.pad(scores, 1, "edge"), [0.25, 0.5, 0.25], "valid")
    place = max(range(len(LEVELS)), key=lambda place: (smooth[place], -abs(LEVELS[place] - 0.5)))
    return LEVELS[place], scores[place]


def validated(
    network: RegionNet, dataset: Dataset, data: Path, store: FeatureStore
) -> Iterator[tuple[RegionMaps, Labelled, bool]]:
    head = RegionHead(network)
    for pair in labelled_pairs(dataset, "val")[:VALIDATION_PAIRS]:
        canvas = load_canvas(network.shape, dataset, data, pair)
        features = np.stack(store.read(dataset.image_digests([pair])[0]))
        maps = region_maps(network.shape, *call(head, network.mean.device, canvas, features))
        yield maps, load_labelled(dataset, data, pair), pair.mask is not None


def choose_thresholds(
    shape: RegionShape, seen: Iterable[tuple[RegionMaps, Labelled, bool]], least_area: float
) -> tuple[Thresholds, dict[str, float]]:
    """`seen` has each pair's maps, its labels and whether its mask was given. Also gives the F-scores reached."""
    pixels, boxes = np.zeros((2, len(LEVELS), 3))
    for maps, labelled, has_mask in seen:
        mask, true, known = labelled.mask, labelled.boxes, labelled.known
        size = (mask.shape[1], mask.shape[0])
        if maps.mask is not None and (has_mask or not true):
            strength = resized(maps.mask, size) * (1 if known is None else known)
            pixels += [((strength[mask] > level).sum(), (strength > level).sum(), mask.sum()) for level in LEVELS]
        if maps.boxes:
            regions = find_regions(maps._replace(mask=None), size, shape.labels, Thresholds(box=LEVELS[0]))
            regions = [one for one in regions if known is None or known[window(one.box)].mean() >= 0.5]
            partners = match([(*region.box, region.label) for region in regions], true)
            for place, count in enumerate(sum(region.score > level for region in regions) for level in LEVELS):
                boxes[place] += sum(partner is not None for partner in partners[:count]), count, len(true)
    (mask_level, f1), (box_level, f) = _best(pixels), _best(boxes)
    reached = ({"validation/pixel F1": f1} if shape.has_masks else {}) | (
        {"validation/box F": f} if shape.has_boxes else {}
    )
    return Thresholds(mask_level, box_level, SPECK * least_area), reached
