"""Minimum-risk decoding: a beam search, among the decoder's likely words, for the highest expected CIDEr."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from r3net.model.decoding.phrases import Phrases
from r3net.model.decoding.state import DecoderState, Written, highest
from r3net.model.settings import END, PAD, START

CHOICES, SLACK = 8, 5.0  # the next words that are tried: so many, within so many nats of the likeliest
LEAST_END = -1.0  # a caption may end only where that has this log-probability, so not in mid-phrase
PATIENCE = 8  # words past the best caption so far, after which the search stops
FLUENCY = 0.008  # CIDEr, from 0 to 10, that one nat of the decoder's is worth
WELL_ENDED = 1e4  # puts a caption that may end above all that may not
BASE = 2**16 - 15  # a phrase's key is its tokens, as the digits of a number
TOGETHER = 16  # pairs


class Drafts(NamedTuple):
    """Unfinished captions, all of one length. Rows are sorted by pair, and then best first."""

    pair: np.ndarray
    tokens: np.ndarray  # (rows, length)
    beta: np.ndarray  # (rows, length, 3)
    keys: np.ndarray  # (rows, length + 1, 4): of the phrases of one to four words that end at each word, or 0
    log_prob: np.ndarray
    overlaps: np.ndarray  # (rows, 4): with the expected references, for each length of phrase
    squares: np.ndarray  # (rows, 4): of its own weights
    merit: np.ndarray


def _best_of_each(pairs: np.ndarray, merits: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-merits, pairs))
    return order[np.arange(len(order)) - np.searchsorted(pairs[order], pairs[order]) < count]


class ConsensusSearch:
    def __init__(self, phrases: Phrases, steps: int, size: int, banned: Collection[Sequence[int]]) -> None:
        self.phrases, self.steps, self.size, self.banned = phrases, steps, size, banned
        keys = np.zeros(len(phrases.tokens), np.int64)
        for column in phrases.tokens.T:
            keys = np.where(column == PAD, keys, keys * BASE + column)
        self.order = np.argsort(keys)
        self.keys = keys[self.order]

    def _places(self, keys: np.ndarray) -> np.ndarray:
        """-1 for a phrase that no training caption has."""
        found = np.searchsorted(self.keys, keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == keys, self.order[found], -1)

    def _longer(
        self, drafts: Drafts, log_probs: np.ndarray, beta: np.ndarray, weights: np.ndarray, by_length: np.ndarray
    ) -> tuple[Drafts, np.ndarray]:
        """Each pair's best drafts of one more word, and their parents."""
        length, choices = drafts.tokens.shape[1], highest(log_probs, CHOICES)
        values = np.take_along_axis(log_probs, choices, 1)
        slack = SLACK if length else np.inf  # the likeliest start may be that of a banned caption
        rows, columns = np.nonzero((values > values[:, :1] - slack) & (choices != END))
        words, pair = choices[rows, columns], drafts.pair[rows]
        keys = np.pad(drafts.keys[rows, -1, :-1], [(0, 0), (1, 0)]) * BASE + words[:, None]
        fits = np.arange(keys.shape[1]) <= length
        keys *= fits
        places, repeats = self._places(keys), (drafts.keys[rows] == keys[:, None]).any(1)
        rarity = self.phrases.rarity[places] * fits
        squares = drafts.squares[rows] + rarity**2 * np.where(repeats, 3, 1)
        overlaps = drafts.overlaps[rows] + rarity * weights[pair[:, None], places] * ~repeats  # as CIDEr-D clips
        log_prob = drafts.log_prob[rows] + values[rows, columns]
        merit = (overlaps / np.sqrt(squares + 1e-30)).sum(1) * by_length[pair, length + 1] + FLUENCY * log_prob
        parents = rows[kept := _best_of_each(pair, merit, self.size)]
        grown = zip(drafts[1:4], (words[kept], beta[parents], keys[kept]), strict=True)
        history = [np.concatenate([old[parents], new[:, None]], 1) for old, new in grown]
        return Drafts._make(
            [pair[kept], *history, *(part[kept] for part in (log_prob, overlaps, squares, merit))]
        ), parents

    def _endings(self, drafts: Drafts, log_probs: np.ndarray) -> np.ndarray:
        merits = drafts.merit + FLUENCY * log_probs[:, END] + WELL_ENDED * (log_probs[:, END] > LEAST_END)
        for caption in (caption for caption in [(), *self.banned] if len(caption) == drafts.tokens.shape[1]):
            merits[(drafts.tokens == caption).all(1)] = -np.inf
        return merits

    def _search(self, state: DecoderState, summaries: np.ndarray) -> Written:
        count, (weights, by_length) = len(state), self.phrases.expect(summaries)
        weights, longest = np.pad(weights, [(0, 0), (0, 1)]), self.phrases.tokens.shape[1]
        best = Written(np.full((count, self.steps), PAD), np.zeros((count, self.steps, 3), np.float32))
        best_merits, best_lengths, words = np.full(count, -np.inf), np.zeros(count, int), np.full(count, START)
        shapes = {"tokens": (0,), "beta": (0, 3), "keys": (1, longest), "overlaps": (longest,), "squares": (longest,)}
        kinds = {"tokens": np.int64, "keys": np.int64, "beta": np.float32}
        empty = (np.zeros((count, *shapes.get(name, ())), kinds.get(name, float)) for name in Drafts._fields[1:])
        drafts = Drafts._make([np.arange(count), *empty])
        for step in range(self.steps):
            state, log_probs, beta = state.offer(words)
            rows = _best_of_each(drafts.pair, merits := self._endings(drafts, log_probs), 1)
            rows = rows[merits[rows] > best_merits[drafts.pair[rows]]]
            pairs = drafts.pair[rows]
            best_merits[pairs], best_lengths[pairs] = merits[rows], step
            best.tokens[pairs, :step], best.tokens[pairs, step] = drafts.tokens[rows], END
            best.beta[pairs, :step], best.beta[pairs, step] = drafts.beta[rows], beta[rows]
            if step + 1 == self.steps:
                break
            drafts, parents = self._longer(drafts, log_probs, beta, weights, by_length)
            going = ((best_merits < WELL_ENDED / 2) | (step < best_lengths + PATIENCE))[drafts.pair]
            if not going.any():
                break
            drafts, state = Drafts(*(part[going] for part in drafts)), state[parents[going]]
            words = drafts.tokens[:, -1].copy()
        return best

    def __call__(self, state: DecoderState, summaries: np.ndarray) -> Written:
        """A row has no words if the decoder offers nothing but banned captions."""
        parts = (slice(start, start + TOGETHER) for start in range(0, len(state), TOGETHER))
        return Written.join(self._search(state[rows], summaries[rows]) for rows in parts)
