"""What the `Captioner` asks of a model, and what a model answers."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from r3net.artifacts.errors import R3NetError
from r3net.controls import Controls
from r3net.io.scene import Scene, View
from r3net.regions.detections import Detections
from r3net.regions.region import Region
from r3net.text.no_change import DEFAULT_CAPTION

MUCH_LARGER = 1.9  # times a model's input side

Judge = Literal["regions", "probability", "words"]  # what says whether a pair changed


class Prepared(NamedTuple):
    """A pair or a tile, shrunk to what the networks need."""

    pixels: list[np.ndarray]
    canvas: np.ndarray | None  # for a region network
    size: tuple[int, int]  # of the after image
    valid: np.ndarray | None
    extra: Any = None  # whatever else its predictor needs


class Words(NamedTuple):
    """What a decoder wrote."""

    text: str | None  # None if its words can't say what happened, so that a sentence is composed
    denies: bool = False  # whether it says that nothing changed
    beta: np.ndarray | None = None  # (steps, 3): each word's weight on before, difference and after


class TileSize(NamedTuple):
    """How large a tile is, in a scene's pixels."""

    side: int | None  # the longer side at which a model works best, if it knows
    largest_whole: float  # a scene with a longer side loses much if it is taken whole

    @classmethod
    def around(cls, side: int) -> "TileSize":
        return cls(side, MUCH_LARGER * side)


@dataclass(frozen=True, eq=False)
class Prediction:
    """What a model sees in a pair or a tile, before any threshold. With neither heatmap nor proposals, nothing."""

    size: tuple[int, int]
    score: float = 0.0  # how strongly the pair changed
    heatmap: np.ndarray | None = None  # from 0 to 1, over the after image, at any resolution
    proposals: Sequence[Region] = ()  # highest score first
    threshold: float = 0.5  # for either, at a sensitivity of 0.5
    least_area: float = 0.0  # of a patch of the heatmap, as a share of the image
    decided_by: Judge = "regions"
    probability: float | None = None
    # These two cost time, so they are called only if they are needed.
    words: Callable[[], Words | None] | None = None
    explain: Callable[[list[Region]], Detections] | None = None
    no_change: str = DEFAULT_CAPTION
    attention: np.ndarray = field(default_factory=lambda: np.zeros((2, 1, 1), np.float32))  # before, after
    skeleton: dict[str, float] = field(default_factory=dict)
    unfamiliar: bool | None = None
    overlap_mask: np.ndarray | None = None  # booleans at any resolution: where the before image shows the place too
    warnings: Sequence[str] = ()
    doubt: str | None = None  # why a change can't be ruled out, if none is found
    reference: Path | None = None  # the normal image that stands in for the before image
    score_threshold: float | None = None  # with normal images: the score that rejects, at a sensitivity of 0.5


def identity(pixels: np.ndarray) -> tuple[object, ...]:
    """By this, an image that comes again is not encoded again."""
    return pixels.shape, hashlib.sha256(np.ascontiguousarray(pixels).data).digest()


class Predictor(ABC):
    batch: int  # pairs that it likes to get at once
    has_boxes: bool  # whether its regions are proposals, and so more than the patches of a mask
    writes: bool  # whether it learned its words from captions
    notes: dict[str, object]  # the device and the precision
    needs_before = True

    @abstractmethod
    def prepare(self, view: View) -> Prepared:
        """May run on another thread."""

    @abstractmethod
    def __call__(self, pairs: Sequence[Prepared]) -> Iterator[Prediction]: ...

    def is_same(self, view: View) -> bool:
        """Whether all that it would read of the two images is equal."""
        return self.needs_before and view.before == view.after

    def of_identical(self, size: tuple[int, int]) -> Prediction:
        """What it says of two equal images, without looking at them."""
        return Prediction(size)

    def for_scene(self, scene: Scene) -> "Predictor":
        """Itself, or one that has learned from the whole scene what it needs for any part."""
        return self

    def but(self, controls: Controls, look_for: tuple[str, ...] | None = None) -> "Predictor":
        """The same networks under other settings."""
        if look_for:
            raise R3NetError("--look-for is for the general model: a trained one has its own labels.")
        return self

    def tile_size(self, scene: Scene) -> TileSize:
        return TileSize(None, np.inf)

    def ood_score(self, views: Iterable[View]) -> float | None:
        """How unlike its training images these are: above 1 is unfamiliar. None if it can't tell."""
        return None
