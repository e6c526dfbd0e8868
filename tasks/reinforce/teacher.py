"""Writes the training pairs' consensus captions, for the network to learn as its own (Finkelstein and Freitag, 2024).

People word one change in many ways, so a network's likeliest caption is a short and vague one. The consensus caption
has the phrases that most of them share, and it follows from the images alone, so a network can learn it.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.pairs import Pair
from r3net.model.decoding.consensus import ConsensusSearch
from r3net.model.settings import END
from r3net.predictors.trained.observer import Graphs, Observer
from r3net.text.no_change import is_changed
from r3net.training.data import TrainingData
from r3net.training.inference import observations
from r3net.training.phrases import MOST_PAIRS, fit_phrases, no_change_captions, references_of

BEAM = 8


def consensus_captions(trained: Bundle, graphs: Graphs, data: TrainingData, folder: Path) -> dict[int, list[int]]:
    """Gives the tokens for each of the sampler's rows whose pair changed."""
    pairs = data.sampler.pairs
    if not (rows := [row for row, pair in enumerate(pairs) if is_changed(pair)]):
        return {}
    observer = Observer(replace(trained, parts={}, no_change=no_change_captions(pairs)), graphs, summarises=True)

    def summarised(some: list[Pair]) -> tuple[list[Pair], np.ndarray]:
        some = some[:: -(-len(some) // MOST_PAIRS)]
        return some, np.vstack(
            [one.summaries for one in observations(observer, data.source, data.dataset, folder, some)]
        )

    changed = [pairs[row] for row in rows]
    held_out = [pair for pair in data.dataset.split("val") if is_changed(pair) and references_of(pair)]
    phrases = fit_phrases(trained, [summarised(changed), summarised(held_out or changed)])
    search = ConsensusSearch(phrases, trained.max_words + 1, BEAM, observer.no_change)
    seen = observations(observer, data.source, data.dataset, folder, changed)
    written = (tokens for one in seen for tokens in search(observer.writer(one), one.summaries).tokens.tolist())
    captions = {row: [token for token in tokens if token > END] for row, tokens in zip(rows, written, strict=True)}
    return {row: tokens for row, tokens in captions.items() if tokens}
