"""From what the networks see to a `Prediction`."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from r3net.artifacts.bundle import Bundle, tells_changes
from r3net.artifacts.errors import R3NetError
from r3net.model.decoding.beam import beam_search
from r3net.model.decoding.consensus import ConsensusSearch
from r3net.model.decoding.greedy import greedy
from r3net.model.decoding.phrases import Phrases
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.decoding.state import DecoderState, Written
from r3net.predictors.base import Judge, Prediction, Words
from r3net.predictors.trained.calibration import Calibration, OodDetector
from r3net.predictors.trained.explain import explain
from r3net.predictors.trained.observer import OTHER_WAY, Graphs, Observation, Observer
from r3net.predictors.trained.parts import load_part
from r3net.predictors.trained.region_maps import as_prediction
from r3net.regions.region import resized
from r3net.text.direction import directions_told
from r3net.text.no_change import DEFAULT_CAPTION, says_no_change

MOST_UNTOLD = 0.3  # of the changed area; if learned words must leave out more, a sentence is composed


class Describer:
    def __init__(self, bundle: Bundle, graphs: Graphs, decoding: DecodeSettings) -> None:
        self.bundle, self.decoding, self.steps = bundle, decoding, bundle.max_words + 1
        self.observe = Observer(bundle, graphs, summarises=decoding.consensus)
        self.calibration = load_part(bundle, "calibration", Calibration)
        self.familiarity = load_part(bundle, "familiarity", OodDetector)
        self.no_change, self.consensus = next(iter(bundle.no_change), DEFAULT_CAPTION), None
        if self.observe.summarises:
            if not (phrases := load_part(bundle, "phrases", Phrases)):
                raise R3NetError("This model is too old for --consensus. Leave that out, or train it again.")
            self.consensus = ConsensusSearch(phrases, self.steps, decoding.beam_size, self.observe.no_change)
        self.explains = tells_changes(bundle)
        self.decided_by: Judge = "words" if self.observe.writes else "regions"
        if self.calibration and (self.consensus or not self.observe.writes):
            self.decided_by = "probability"

    def of_identical(self, size: tuple[int, int]) -> Prediction:
        attention, probability = np.zeros((2, *self.observe.grid), np.float32), 0.0 if self.calibration else None
        return Prediction(size, probability=probability, no_change=self.no_change, attention=attention)

    def _search(self, state: DecoderState, summaries: np.ndarray) -> Written:
        if self.consensus:
            return self.consensus(state, summaries)
        if self.decoding.beam_size == 1:
            return greedy(state, self.steps)
        return beam_search(state, self.steps, self.decoding.beam_size)

    def _write(self, seen: Observation, rows: list[int]) -> dict[int, Words]:
        if not rows:
            return {}
        state, summaries = self.observe.writer(seen)[np.array(rows)], seen.summaries[rows]
        found = Written.join(
            self._search(state[some], summaries[some]) for some in state.batches(self.decoding.beam_size)
        )
        texts, written = found.texts(self.bundle.vocabulary.words), {}
        for row, text, weights in zip(rows, texts, found.beta.astype(np.float16), strict=True):
            denies = text in self.bundle.no_change or says_no_change(text)
            is_fit = denies or self._can_tell(text, seen.directions[row])
            written[row] = Words((text or (None if self.consensus else "")) if is_fit else None, denies, weights)
        return written

    def _can_tell(self, text: str, shares: dict[str, float]) -> bool:
        """Not if much went the way that it never learned, nor if it says that things came and they only went."""
        told = directions_told(text)
        contradicts = len(told) == 1 and shares.get(OTHER_WAY[min(told)], 0) > 1 - MOST_UNTOLD
        return self.observe.untaught(shares) <= MOST_UNTOLD and not contradicts

    def _marks(self, seen: Observation, row: int, size: tuple[int, int]) -> Prediction:
        if shape := self.observe.shape:
            marks = as_prediction(seen.maps[row], size, shape.labels, self.observe.thresholds)
            return replace(
                marks, explain=partial(explain, seen.maps[row], shape.labels, size) if self.explains else None
            )
        # The best that captions alone can teach: where the attention is above half of its peak.
        heatmap = resized(seen.attention[row, 1].reshape(self.observe.grid), size)
        return Prediction(size, float(heatmap.max()), heatmap, threshold=float(heatmap.max()) / 2)

    def __call__(self, seen: Observation, sizes: Sequence[tuple[int, int]]) -> Iterator[Prediction]:
        """`sizes` are the after images'."""
        unknown: list = [None] * len(sizes)
        probabilities = (
            (self.calibration(self.observe.evidence(seen)) * ~seen.identical).tolist() if self.calibration else unknown
        )
        unfamiliar = self.familiarity.is_unfamiliar(seen.embeddings).tolist() if self.familiarity else unknown
        likely = [self.decided_by != "probability" or p >= 0.5 for p in probabilities]
        # Those that will be asked for at the usual sensitivity are decoded as one batch.
        written = self._write(seen, np.flatnonzero(likely & ~seen.identical & self.observe.writes).tolist())

        def words(row: int) -> Words:
            if row not in written:
                written.update(self._write(seen, [row]))
            return written[row]

        for row, (size, skeleton) in enumerate(zip(sizes, seen.skeleton.tolist(), strict=True)):
            marks = Prediction(size)
            if not seen.identical[row]:
                marks = replace(
                    self._marks(seen, row, size),
                    decided_by=self.decided_by,
                    words=partial(words, row) if self.observe.writes else None,
                )
            yield replace(
                marks,
                score=marks.score if probabilities[row] is None else probabilities[row],
                probability=probabilities[row],
                no_change=self.no_change,
                attention=seen.attention[row].reshape(2, *self.observe.grid),
                skeleton=dict(
                    sorted(zip(self.bundle.vocabulary.skeleton, skeleton, strict=False), key=lambda word: -word[1])
                ),
                unfamiliar=unfamiliar[row],
            )
