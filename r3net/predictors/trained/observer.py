"""Runs a model's networks on pairs. What they see is the ground for captions, regions and probabilities alike."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.recipe import restore
from r3net.model.additions.region_shape import RegionShape, Thresholds
from r3net.model.decoding.state import DecoderState
from r3net.model.settings import UNKNOWN
from r3net.predictors.trained.calibration import log_odds, says_change
from r3net.predictors.trained.explain import direction_shares
from r3net.predictors.trained.region_maps import RegionMaps, find_regions, region_maps
from r3net.regions.region import painted

OTHER_WAY = {"appeared": "gone", "gone": "appeared"}
NO_CHANGE_CAPTIONS = 8  # whose probability is summed
Graphs = Mapping[str, Callable[..., Sequence[np.ndarray]]]  # those of `model.graphs`, run by torch or by onnxruntime


class Observation(NamedTuple):
    """One row per pair. What a model lacks has no columns."""

    maps: list[RegionMaps]  # from the region network
    directions: list[dict[str, float]]  # from `direction_shares`
    identical: np.ndarray
    summaries: np.ndarray  # for `Phrases`
    embeddings: np.ndarray  # (pairs, 2, channels), for `OodDetector`
    attention: np.ndarray  # (pairs, 2, cells)
    peak: np.ndarray  # of the attention, as a logit
    skeleton: np.ndarray  # probabilities
    state: tuple[np.ndarray, ...]  # starts the decoder

    @staticmethod
    def join(parts: Sequence["Observation"]) -> "Observation":
        maps, directions, *arrays, states = zip(*parts, strict=True)
        lists = list(chain.from_iterable(maps)), list(chain.from_iterable(directions))
        state = tuple(map(np.concatenate, zip(*states, strict=True)))
        return Observation._make([*lists, *map(np.concatenate, arrays), state])


def _strongest_patch(mask: np.ndarray) -> float:
    """The highest mean of three by three pixels."""
    rows = mask[:-2] + mask[1:-1] + mask[2:]
    return float((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]).max() / 9)


class Observer:
    def __init__(self, bundle: Bundle, graphs: Graphs, summarises: bool) -> None:
        self.bundle, self.graphs, self.writes = bundle, graphs, bundle.vocabulary.has_words
        self.grid, self.summarises = (bundle.model["rows"], bundle.model["columns"]), summarises and self.writes
        regions = bundle.parts.get("regions")
        self.shape = restore(RegionShape, regions.config) if regions else None
        self.thresholds = restore(Thresholds, regions.config.get("thresholds", {}) if regions else {})
        tokens = {word: token for token, word in enumerate(bundle.vocabulary.words)}
        self.no_change = [[tokens.get(word, UNKNOWN) for word in caption.split()] for caption in bundle.no_change]

    def _coverage(self, maps: RegionMaps) -> np.ndarray:
        """(cells,): 1 where at least half of a cell changed."""
        assert self.shape
        rows, columns = self.grid
        marks = maps.mask
        if marks is None:
            size = (8 * columns, 8 * rows)
            marks = painted(find_regions(maps, size, self.shape.labels, self.thresholds), size)
        means = Image.fromarray(marks.astype(np.float32)).resize((columns, rows), Image.Resampling.BOX)
        return (2 * np.asarray(means)).clip(max=1).ravel()

    def __call__(self, features: Any, sides: np.ndarray, canvases: Sequence[np.ndarray]) -> Observation:
        """Features (images, channels, rows, columns), each pair's two, and for a region network each `on_canvas`."""
        maps, directions, is_reversed = [], [dict[str, float]()] * len(sides), np.zeros(len(sides), bool)
        if shape := self.shape:
            given = zip(sides, canvases, strict=True)
            maps = [region_maps(shape, *self.graphs["region_head"](canvas, features[rows])) for rows, canvas in given]
            if self.writes:
                directions = [direction_shares(one, shape.labels, self.thresholds) for one in maps]
            # A caption network that knows only construction sees nothing in a demolition, so it gets that backwards.
            is_reversed = np.array([self.untaught(shares) > 0.5 for shares in directions])
        sides = np.where(is_reversed[:, None], sides[:, ::-1], sides)
        embeddings, *read = self.graphs["pair_encoder"](features, sides)
        nothing, marks = embeddings[:, 0, :0], [read[0][:, 1]] if read else []
        if self.shape:
            identical = np.array([np.array_equal(*canvas) for canvas in canvases])
            marks.append(np.stack(list(map(self._coverage, maps))))
        else:
            identical = (embeddings[:, 0] == embeddings[:, 1]).all(1)
        summaries = self.graphs["summarise"](features, sides, np.stack(marks))[0] if self.summarises else nothing
        attention, peak, skeleton, *state = read or [np.stack(marks * 2, 1), nothing, nothing]
        attention = np.where(is_reversed[:, None, None], attention[:, ::-1], attention)
        return Observation(maps, directions, identical, summaries, embeddings, attention, peak, skeleton, tuple(state))

    def untaught(self, shares: dict[str, float]) -> float:
        """Gives, of a pair's `direction_shares`, the one that the training captions do not tell of."""
        return shares.get(OTHER_WAY[self.bundle.caption_direction], 0) if self.bundle.caption_direction else 0

    def writer(self, seen: Observation) -> DecoderState:
        return DecoderState(self.graphs["step"], seen.state)

    def evidence(self, seen: Observation) -> np.ndarray:
        """(pairs, kinds): log-odds and the like, each higher where something changed."""
        kinds = [seen.peak] if self.writes else []
        if self.writes and self.no_change:
            state, captions = self.writer(seen), self.no_change[:NO_CHANGE_CAPTIONS]
            kinds.append(np.concatenate([says_change(state[rows], captions) for rows in state.batches(len(captions))]))
        if masks := [maps.mask for maps in seen.maps if maps.mask is not None]:
            kinds.append(log_odds(np.array(list(map(_strongest_patch, masks)))))
            kinds.append(np.log1p([(mask > self.thresholds.mask).sum() for mask in masks]))
        if boxes := [maps.boxes for maps in seen.maps if maps.boxes]:
            kinds.append(log_odds(np.array([found.scores[0] for found in boxes])))
        return np.stack(kinds, 1, dtype=float)
