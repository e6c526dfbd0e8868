"""The decoder as the searches see it: arrays in and out, whichever library runs it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from r3net.model.settings import END

Step = Callable[..., Sequence[Any]]  # `graphs.Step`
BATCH_BYTES = 2**26


class Written(NamedTuple):
    tokens: np.ndarray  # (pairs, steps): words, the end token if there is room, padding
    beta: np.ndarray  # (pairs, steps, 3): the weights with which each token was written, and 0 for padding

    @staticmethod
    def join(parts: Iterable["Written"]) -> "Written":
        return Written(*map(np.concatenate, zip(*parts, strict=True)))

    def texts(self, words: Sequence[str]) -> list[str]:
        return [" ".join(words[token] for token in row if token > END) for row in self.tokens.tolist()]


class DecoderState:
    """A model's decoding state, with one row for each caption that is being written. Its parts may be tensors."""

    def __init__(self, step: Step, state: Sequence[Any], fixed: int = 0, pairs: np.ndarray | None = None) -> None:
        """The first `fixed` parts depend only on each row's pair."""
        self.step, self.state, self.fixed = step, state, fixed
        self.pairs = np.arange(len(state[0])) if pairs is None else pairs

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, rows: np.ndarray | slice) -> "DecoderState":
        """A beam reorders rows only within their pair, so the fixed parts, which may be large, are seldom copied."""
        kept = self.fixed if np.array_equal(self.pairs[rows], self.pairs) else 0
        state = [*self.state[:kept], *(part[rows] for part in self.state[kept:])]
        return DecoderState(self.step, state, self.fixed, self.pairs[rows])

    def batches(self, copies: int) -> list[slice]:
        """Cuts the rows into batches that fit in memory when each row is copied so many times."""
        row_bytes = sum(part.nbytes for part in self.state) // len(self)
        size = max(1, BATCH_BYTES // (row_bytes * copies))
        return [slice(start, start + size) for start in range(0, len(self), size)]

    def read(self, words: np.ndarray) -> tuple["DecoderState", np.ndarray, np.ndarray]:
        """Gives the state after these words, the log-probabilities of the next, and β."""
        log_probs, beta, *changed = self.step(words, *self.state)
        fixed = len(self.state) - len(changed)
        return DecoderState(self.step, [*self.state[:fixed], *changed], fixed, self.pairs), log_probs, beta

    def offer(self, words: np.ndarray) -> tuple["DecoderState", np.ndarray, np.ndarray]:
        """As `read`, but padding, unknown and start are never offered."""
        after, log_probs, beta = self.read(words)
        log_probs[:, :END] = -np.inf
        return after, log_probs, beta


def highest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's highest values, highest first."""
    count = min(count, values.shape[1])
    columns = np.sort(np.argpartition(-values, count - 1, 1)[:, :count], 1)
    return np.take_along_axis(columns, np.argsort(-np.take_along_axis(values, columns, 1), 1, "stable"), 1)
