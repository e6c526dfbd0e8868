"""Predicts how much each phrase of one to four words weighs in what people would write of a pair.

CIDEr is linear in those weights. So their prediction gives the expected CIDEr of any caption, also of a new one.
It is a ridge regression on frozen features, which a few hundred pairs are enough for.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from r3net.model.additions.layout import LAYOUT_SIZE, layout
from r3net.model.interface import ImagePairs

POOLED = 5  # kinds of pooled features in a summary
RANK = 256
PENALTIES = (0.1, 0.3, 1.0)  # a summary's squared length is about 1; more would fit better, and write vaguer captions


def summarise(pairs: ImagePairs, maps: Sequence[Tensor], rows: int) -> Tensor:
    """Both images' features, over all cells and where the `maps` (pairs, cells) see change; and those maps' layouts."""
    before, after = pairs.sides(pairs.cells.float())
    marks = torch.stack(list(maps)).mean(0)[:, None]
    shares = marks / (marks.sum(-1, keepdim=True) + 1)
    pooled = [before.mean(1), after.mean(1), (before - after).abs_().mean(1)]
    pooled += [
        (shares @ x)[:, 0] + (1 - shares.sum(-1)) * mean for x, mean in zip((before, after), pooled, strict=False)
    ]
    return torch.cat([*pooled, *(layout(one, rows) for one in maps)], 1)


@dataclass(frozen=True)
class Phrases:
    tokens: Tensor  # (phrases, 4), padded
    rarity: Tensor  # (phrases + 1,): the inverse document frequency of each, then of any other
    centre: Tensor  # (summary size,)
    scale: Tensor
    directions: Tensor  # (summary size, rank)
    effects: Tensor  # (rank, phrases + lengths)
    usual: Tensor  # (phrases + lengths,)

    def expect(self, summaries: Tensor) -> tuple[Tensor, Tensor]:
        """Each phrase's weight (pairs, phrases), and CIDEr-D's factor for each length of caption (pairs, lengths)."""
        expected = (
            (summaries - self.centre) * self.scale
        ) @ self.directions.float() @ self.effects.float() + self.usual
        return expected[:, : len(self.tokens)], expected[:, len(self.tokens) :].clamp(min=1e-3)

    @classmethod
    def fit(
        cls, tokens: Tensor, rarity: Tensor, channels: int, train: Sequence[Tensor], val: Sequence[Tensor]
    ) -> "Phrases":
        """Each split is summaries, and what `expect` should give for them, joined. `val` chooses the penalty."""
        (summaries, wanted), (held_out, held_out_wanted) = train, val
        deviation, centre = torch.std_mean(summaries, 0, correction=0)
        maps = (summaries.shape[1] - POOLED * channels) // LAYOUT_SIZE
        # Each kind of pooled features counts alike, and so do the layouts' places and their amounts.
        sizes = torch.tensor(
            [channels] * POOLED * channels + ([(LAYOUT_SIZE - 2) * maps] * (LAYOUT_SIZE - 2) + [2 * maps] * 2) * maps
        )
        scale = (deviation > 1e-6) / (deviation + 1e-6) / (sizes * (POOLED + 2)).sqrt()
        x, usual = (summaries - centre) * scale, wanted.mean(0)
        squares, left = (part[..., -RANK:].float() for part in torch.linalg.eigh((x @ x.T).double()))
        lengths = squares.clamp(min=1e-4).sqrt()
        directions, along = x.T @ left / lengths, left.T @ (wanted - usual)

        def effects(penalty: float) -> Tensor:
            return (lengths / (lengths**2 + penalty))[:, None] * along

        seen = ((held_out - centre) * scale) @ directions
        penalty = min(
            reversed(PENALTIES), key=lambda one: float((seen @ effects(one) + usual - held_out_wanted).square().sum())
        )
        return cls(tokens, rarity, centre, scale, directions.half(), effects(penalty).half(), usual)
