"""Training batches. Each is a function of the seed and the step, so a resumed run has no sampler state to lose."""

from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch

from r3net.artifacts.pairs import Dataset
from r3net.artifacts.vocabulary import Vocab
from r3net.model.interface import Targets
from r3net.model.settings import END, PAD, START, UNKNOWN
from r3net.runtime.prefetch import batched
from r3net.text.no_change import denying_pairs, is_changed
from r3net.text.tokenizer import tokenize
from r3net.training.feature_source import DigestPair
from r3net.training.settings import TrainSettings

LARGEST_SCENE = 8  # pairs
TAUGHT_SHARE = 0.85  # of the draws. The others keep people's words likely, for consensus decoding to choose from.


class Batch(NamedTuple):
    images: list[DigestPair]
    rows: list[int]  # the training pairs whose captions they have. A self pair has those of another.
    targets: Targets

    def part(self, rows: slice) -> "Batch":
        targets = Targets._make(None if tensor is None else tensor[rows] for tensor in self.targets)
        return Batch(self.images[rows], self.rows[rows], targets)


def loss_shares(lengths: torch.Tensor, unchanged: torch.Tensor, halves: bool) -> dict[str, torch.Tensor]:
    """With `halves`, changed pairs and distractors are averaged apart, as the authors do."""
    groups = [group for group in (unchanged, ~unchanged) if group.any()] if halves else [torch.ones_like(unchanged)]
    by_token = torch.stack([group / lengths[group].sum() for group in groups]).mean(0)
    return {
        "token_share": by_token[:, None].expand_as(lengths).contiguous(),
        "pair_share": torch.stack([group / group.sum() for group in groups]).mean(0),
        "attention_share": ~unchanged / (~unchanged).sum().clamp(min=1),
    }


@lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, scenes: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(scenes)


class Sampler:
    def __init__(self, dataset: Dataset, vocabulary: Vocab, labels: list[list[str]], settings: TrainSettings):
        self.settings = settings
        self.tokens = {word: token for token, word in enumerate(vocabulary.words) if token > END}
        labelled = zip(dataset.split("train"), labels, strict=True)
        usable = [(pair, words) for pair, words in labelled if any(map(tokenize, pair.captions))]
        self.pairs = pairs = [pair for pair, _ in usable]
        self.marks: torch.Tensor | None = None  # (pairs, cells), for `Targets.marked`
        self.taught: dict[int, list[int]] = {}  # a row's consensus caption, as tokens
        self.captions = [pair.captions for pair in pairs]
        self.with_words: dict[int, list[str]] = {}
        self.images = dataset.image_digests(pairs)
        self.unchanged = torch.tensor([pair.unchanged for pair in pairs])
        self.changed = torch.tensor([bool(is_changed(pair)) for pair in pairs])
        self.denying = np.array(denying_pairs(pairs), int)
        self.has_both_kinds = bool(self.changed.any() and len(self.denying))
        self.labels = torch.tensor([[word in words for word in vocabulary.skeleton] for _, words in usable])

        scenes = defaultdict(list)
        for row, (before, _) in enumerate(self.images):
            scenes[before].append(row)
        # One reference image behind every pair would make each step the whole dataset.
        self.scenes = [
            part for rows in scenes.values() for part in batched(rows, 1 if len(rows) > LARGEST_SCENE else len(rows))
        ]
        self.has_distractors = any(len({pairs[row].unchanged for row in scene}) == 2 for scene in self.scenes)

    def sample(self, count: int) -> list[DigestPair]:
        """Draws pairs from all over the split, since a dataset may be sorted by type."""
        return [self.images[row] for row in np.random.default_rng(0).permutation(len(self.images))[:count]]

    def _draw_caption(self, row: int, rng: np.random.Generator) -> list[int]:
        if row in self.taught and rng.random() < TAUGHT_SHARE:
            return [START, *self.taught[row], END]
        if row not in self.with_words:
            self.with_words[row] = list(filter(tokenize, self.captions[row]))
        captions = self.with_words[row]
        words = tokenize(captions[rng.integers(len(captions))])[: self.settings.max_words]
        return [START, *(self.tokens.get(word, UNKNOWN) for word in words), END]

    def _with_self_pairs(self, rows: list[int], rng: np.random.Generator) -> Iterator[tuple[int, DigestPair]]:
        """The row whose captions each pair takes, and its images."""
        for row in rows:
            if self.has_both_kinds and rng.random() < self.settings.self_pairs:
                yield int(rng.choice(self.denying)), (self.images[row][1],) * 2
            else:
                yield row, self.images[row]

    def at(self, step: int) -> Batch:
        seed, count = self.settings.seed, len(self.scenes)
        size = min(self.settings.batch_size, count)
        places = (divmod(place, count) for place in range(step * size, (step + 1) * size))
        rows = [row for epoch, place in places for row in self.scenes[_epoch_order(seed, epoch, count)[place]]]
        drawn = list(self._with_self_pairs(rows, np.random.default_rng([seed, 5, step])))
        rows, rng = [row for row, _ in drawn], np.random.default_rng([seed, 1, step])
        captions = [self._draw_caption(row, rng) for row in rows for _ in range(self.settings.captions_per_pair)]

        longest = max(map(len, captions))
        tokens = torch.from_numpy(np.array([caption + [PAD] * (longest - len(caption)) for caption in captions]))
        lengths = torch.tensor([len(caption) - 1 for caption in captions]).view(len(rows), -1)
        index, differs = torch.tensor(rows), torch.tensor([before != after for _, (before, after) in drawn])
        targets = Targets(
            tokens.view(len(rows), -1, longest),
            lengths,
            skeleton=self.labels[index].float(),
            changed=self.changed[index].float(),
            changed_share=torch.full((len(rows),), self.has_both_kinds / len(rows)),
            marked=None if self.marks is None else self.marks[index].float() * differs[:, None],
            **loss_shares(lengths, self.unchanged[index], self.has_distractors),
        )
        return Batch([images for _, images in drawn], rows, targets)
