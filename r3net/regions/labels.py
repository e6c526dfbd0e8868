"""Loads a dataset's pair: its images, and the regions that are marked in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image

from r3net.artifacts.pairs import IGNORED, Box, Dataset, Pair
from r3net.io.pictures.images import load_as, load_image
from r3net.io.pictures.masks import load_mask
from r3net.regions.region import components, filled

VALIDATION_PAIRS = 500


@dataclass(frozen=True)
class Labelled:
    """Whichever of the two the dataset lacks is made from the other."""

    mask: np.ndarray  # what changed; never an ignored pixel
    boxes: list[Box]
    known: np.ndarray | None = None  # False where a pixel is ignored or unlabelled; None where none is
    classes: np.ndarray | None = None  # 0 outside `mask`, else 1 + its place in `labels`; None if no pixel has a label
    labels: tuple[str | None, ...] = ()

    def class_map(self, labels: Sequence[str]) -> np.ndarray:
        """Each pixel's place in `labels`: -1 where it is unchanged, ignored, or has none of them."""
        if self.classes is None:
            return np.full(self.mask.shape, -1, np.int16)
        places = [labels.index(label) if label in labels else -1 for label in self.labels]
        return np.array([-1, *places], np.int16)[self.classes]


def labels_of(pairs: Sequence[Pair]) -> tuple[str, ...]:
    """Gives the labels of the pairs' boxes and masks, in order."""
    labels = (label for pair in pairs for label in [*(box[4] for box in pair.boxes or []), *(pair.classes or [])])
    return tuple(sorted({label for label in labels if label}))


def load_pair(dataset: Dataset, folder: Path, pair: Pair) -> list[Image.Image]:
    return [load_image(folder / path, dataset.images[path]) for path in (pair.before, pair.after)]


def load_spectra(folder: Path, pair: Pair) -> np.ndarray | None:
    """With --bands all: float32 (2, bands, height, width), the files' own values, and NaN where there is no data."""
    return np.load(folder / pair.spectra, allow_pickle=False) if pair.spectra else None


def class_boxes(classes: np.ndarray, labels: Sequence[str | None]) -> list[Box]:
    """One for each patch of one class."""
    return [(*box, label) for value, label in enumerate(labels, 1) for box in components(classes == value)[1]]


def load_labelled(dataset: Dataset, folder: Path, pair: Pair) -> Labelled:
    if pair.mask is None:
        return Labelled(filled([box[:4] for box in pair.boxes or []], dataset.size(pair)), pair.boxes or [])
    if pair.classes is not None:
        values = np.asarray(load_as(folder / pair.mask, dataset.masks[pair.mask], Image.Image.copy))
        known = values != IGNORED
        values = values * known
        boxes = class_boxes(values, pair.classes) if pair.boxes is None else pair.boxes
        classes = values if any(pair.classes) else None
        return Labelled(values > 0, boxes, None if known.all() else known, classes, tuple(pair.classes))
    mask = load_mask(folder / pair.mask, dataset.masks[pair.mask])
    return Labelled(mask, [(*box, None) for box in components(mask)[1]] if pair.boxes is None else pair.boxes)
