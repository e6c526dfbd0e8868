"""Predicts how much each phrase of one to four words weighs in what people would write of a pair.

CIDEr is linear in those weights. So their prediction gives the expected CIDEr of any caption, also of a new one.
It is a ridge regression on frozen features, which a few hundred pairs are enough for.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from r3net.model.settings import LAYOUT_SIZE

POOLED = 5  # kinds of pooled features in a summary, which `graphs.Summarise` makes
RANK = 256
PENALTIES = (0.1, 0.3, 1.0)  # a summary's squared length is about 1; more would fit better, and write vaguer captions


@dataclass(frozen=True)
class Phrases:
    tokens: np.ndarray  # (phrases, 4), padded
    rarity: np.ndarray  # (phrases + 1,): the inverse document frequency of each, then of any other
    centre: np.ndarray  # (summary size,)
    scale: np.ndarray
    directions: np.ndarray  # (summary size, rank), as float16
    effects: np.ndarray  # (rank, phrases + lengths), as float16
    usual: np.ndarray  # (phrases + lengths,)

    @cached_property
    def _factors(self) -> tuple[np.ndarray, np.ndarray]:
        return self.directions.astype(np.float32), self.effects.astype(np.float32)

    def expect(self, summaries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each phrase's weight (pairs, phrases), and CIDEr-D's factor for each length of caption (pairs, lengths)."""
        expected = (summaries - self.centre) * self.scale
        for factor in self._factors:  # not by BLAS, whose idle threads would spin beside the network's
            expected = np.einsum("pi,ij->pj", expected, factor)
        expected += self.usual
        return expected[:, : len(self.tokens)], expected[:, len(self.tokens) :].clip(min=1e-3)

    @classmethod
    def fit(
        cls,
        tokens: np.ndarray,
        rarity: np.ndarray,
        channels: int,
        train: Sequence[np.ndarray],
        val: Sequence[np.ndarray],
    ) -> "Phrases":
        """Each split is summaries, and what `expect` should give for them, joined. `val` chooses the penalty."""
        (summaries, wanted), (held_out, held_out_wanted) = train, val
        deviation, centre = summaries.std(0, dtype=float), summaries.mean(0, dtype=float)
        maps = (summaries.shape[1] - POOLED * channels) // LAYOUT_SIZE
        # Each kind of pooled features counts alike, and so do the layouts' places and their amounts.
        sizes = np.array(
            [channels] * POOLED * channels + ([(LAYOUT_SIZE - 2) * maps] * (LAYOUT_SIZE - 2) + [2 * maps] * 2) * maps
        )
        scale = (deviation > 1e-6) / (deviation + 1e-6) / np.sqrt(sizes * (POOLED + 2))
        x, usual = (summaries - centre) * scale, wanted.mean(0)
        squares, left = (part[..., -RANK:] for part in np.linalg.eigh(x @ x.T))
        lengths = np.sqrt(squares.clip(min=1e-4))
        directions, along = x.T @ left / lengths, left.T @ (wanted - usual)

        def effects(penalty: float) -> np.ndarray:
            return (lengths / (lengths**2 + penalty))[:, None] * along

        seen = ((held_out - centre) * scale) @ directions
        penalty = min(
            reversed(PENALTIES), key=lambda one: np.square(seen @ effects(one) + usual - held_out_wanted).sum()
        )
        single, half = np.float32, np.float16
        return cls(
            tokens,
            rarity,
            centre.astype(single),
            scale.astype(single),
            directions.astype(half),
            effects(penalty).astype(half),
            usual,
        )
