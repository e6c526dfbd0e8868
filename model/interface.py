"""What a caption model takes and gives. Training, decoding and export know nothing else of it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.settings import PAD, DataShape


class ImagePairs(NamedTuple):
    """Backbone features of distinct images, and which two make each pair."""

    cells: Tensor  # (images, cells, channels), perhaps as float16
    before: Tensor  # (pairs,)
    after: Tensor

    def sides(self, by_image: Tensor) -> tuple[Tensor, Tensor]:
        """Turns one row per image into one per pair, before and after."""
        return by_image.index_select(0, self.before), by_image.index_select(0, self.after)


class Encoded(NamedTuple):
    """What a model makes of a batch of pairs. Every tensor but the losses has one row per pair."""

    memory: Tensor  # (pairs, tokens, width)
    losses: Mapping[str, Tensor] = MappingProxyType({})  # means over the pairs, which are added to the caption loss
    attention: Tensor | None = None  # from 0 to 1: (pairs, 2, cells) for before and after, or (pairs, cells) for both
    skeleton: Tensor | None = None  # (pairs, skeleton words): the logit that each is in the caption
    extras: tuple[Tensor, ...] = ()  # whatever else the decoder needs

    def map(self, change: Callable[[Tensor], Tensor]) -> "Encoded":
        attention, skeleton = (None if rows is None else change(rows) for rows in (self.attention, self.skeleton))
        return Encoded(change(self.memory), self.losses, attention, skeleton, tuple(map(change, self.extras)))

    def repeated(self, times: int) -> "Encoded":
        """Gives each pair one row for each of its captions."""
        return self if times == 1 else self.map(lambda rows: rows.repeat_interleave(times, 0))

    @staticmethod
    def join(parts: Sequence["Encoded"]) -> "Encoded":
        if len(parts) == 1:
            return parts[0]
        memories, losses, attentions, skeletons, extras = zip(*parts, strict=True)
        shares = [len(memory) / sum(map(len, memories)) for memory in memories]
        means: dict[str, Any] = {
            name: sum(one[name] * share for one, share in zip(losses, shares, strict=True)) for name in losses[0]
        }
        attention, skeleton = (None if rows[0] is None else torch.cat(rows) for rows in (attentions, skeletons))
        return Encoded(
            torch.cat(memories), means, attention, skeleton, tuple(map(torch.cat, zip(*extras, strict=True)))
        )


class Targets(NamedTuple):
    """What is known of some of a batch's pairs.

    A share is a row's factor in a mean over the whole batch, so the losses of a batch's parts simply add up.
    """

    tokens: Tensor  # (pairs, captions, steps + 1): start, words, end, padding
    lengths: Tensor | None  # (pairs, captions), on the CPU: words + 1. A CUDA graph can't use them, and gets None.
    token_share: Tensor  # (pairs, captions), of each of a caption's tokens
    pair_share: Tensor  # (pairs,)
    skeleton: Tensor  # (pairs, skeleton words): 1 if a caption of the pair has the word
    attention_share: Tensor  # (pairs,), in the mean over the pairs that are not known to be unchanged
    changed: Tensor  # (pairs,): 1 or 0
    changed_share: Tensor  # (pairs,), which is 0 if all training pairs are of one kind
    marked: Tensor | None = None  # (pairs, cells) from 0 to 1, and -1 where it is not known. See `reads_marks`.


class Stepped(NamedTuple):
    """The result of one step of decoding."""

    logits: Tensor  # (rows, words), of the next word
    state: tuple[Tensor, ...]  # replaces as many tensors at the end of the state; those before them never change
    beta: Tensor | None = None  # (rows, 3): the word's weight on before, difference and after


@dataclass(frozen=True)
class NoSettings:
    pass


class CaptionModel(nn.Module):
    """A subclass gives `encode` and `logits`. It may override the rest."""

    Settings: Any = NoSettings
    # A model that encodes each pair on its own may name the width of its encoded cells here. Its batches are then cut
    # to fit a CPU's caches, and filled up with idle pairs so that few CUDA graphs serve.
    cell_width: int | None = None
    reads_marks = False  # True fills `Targets.marked`, where masks or boxes show which cells changed
    capturable = True  # False keeps a step out of CUDA graphs, which would replay Python's own choices unchanged

    def __init__(self, settings: Any, shape: DataShape) -> None:
        super().__init__()
        self.settings, self.shape = settings, shape

    def encode(self, before: Tensor, after: Tensor) -> Encoded:
        """Both are float32 (pairs, cells, channels), with the cells row by row."""
        raise NotImplementedError

    def logits(self, encoded: Encoded, tokens: Tensor) -> Tensor:
        """(pairs, steps) → (pairs, steps, words). Each step's are for the next word, and see no later token."""
        raise NotImplementedError

    def fit_statistics(self, sample: Callable[[], ImagePairs]) -> None:
        """Runs once before training, with no gradients. `sample` loads up to 256 of the training pairs."""

    def encode_images(self, images: ImagePairs) -> Encoded:
        """Override this to encode an image once where several pairs share it."""
        before, after = images.sides(images.cells)
        return self.encode(before.float().contiguous(), after.float().contiguous())

    def caption_loss(self, encoded: Encoded, targets: Targets) -> Tensor:
        tokens = targets.tokens.flatten(0, 1)
        logits = self.logits(encoded.repeated(targets.tokens.shape[1]), tokens[:, :-1])
        return token_loss(logits, targets)

    def loss_terms(self, encoded: Encoded, targets: Targets) -> dict[str, Tensor]:
        """Gives the same names at every step. Each term is logged, and their weighted sum is minimised."""
        own = {name: mean * targets.pair_share.sum() for name, mean in encoded.losses.items()}
        return {"caption": self.caption_loss(encoded, targets)} | own

    def loss_weights(self) -> dict[str, float]:
        """A term that is not named here has the weight 1."""
        return {}

    def decoding_state(self, encoded: Encoded) -> tuple[Tensor, ...]:
        """The state before the first word: tensors with one row per pair. A search drops, copies and reorders rows."""
        memory = encoded.memory
        absent = memory.new_zeros(len(memory))  # an exported graph can't pass None on
        attention, skeleton = (absent if rows is None else rows for rows in (encoded.attention, encoded.skeleton))
        tokens = torch.full((len(memory), self.shape.steps), PAD, device=memory.device)
        return memory, attention, skeleton, *encoded.extras, tokens, torch.zeros_like(tokens[:, :1])

    def decoding_step(self, words: Tensor, state: Sequence[Tensor]) -> Stepped:
        """Takes each row's last word. This one runs `logits` on all the words so far; one with a cache is faster."""
        memory, *optional = state[:3]
        *extras, tokens, place = state[3:]
        attention, skeleton = (None if rows.ndim == 1 else rows for rows in optional)
        encoded = Encoded(memory, attention=attention, skeleton=skeleton, extras=tuple(extras))
        tokens = tokens.scatter(1, place, words[:, None])
        # Few layers can be exported for a length that varies, so an export reads the padding too.
        length = self.shape.steps if torch.compiler.is_exporting() else int(place[0]) + 1
        logits = self.logits(encoded, tokens[:, :length])
        return Stepped(logits.gather(1, place[..., None].expand(-1, 1, logits.shape[2]))[:, 0], (tokens, place + 1))

    def prepared_step(self) -> Callable[[Tensor, Sequence[Tensor]], Stepped]:
        """Gives `decoding_step`, for weights that no longer change. Override this to rearrange them once."""
        return self.decoding_step


def token_loss(logits: Tensor, targets: Targets) -> Tensor:
    """The mean negative log-likelihood of the tokens that are not padding. `logits` has one row per caption."""
    following = targets.tokens[..., 1:]
    losses = F.cross_entropy(logits.flatten(0, -2).float(), following.flatten(), ignore_index=PAD, reduction="none")
    return (losses.view(following.shape).sum(-1) * targets.token_share).sum()
