"""Chooses on the validation split: the best weights, and the best caption that looks at no image."""

from collections import Counter

import torch

from artifacts.pairs import Dataset
from model.network import R3Net
from model.search import greedy, words_of
from tasks.shared.cider import cider_by_pair
from tasks.shared.feature_source import FeatureSource
from tasks.shared.inference import changes
from tasks.shared.tokenizer import normalise

BLIND_CANDIDATES, BLIND_PAIRS = 20, 500


class Validation:
    def __init__(self, dataset: Dataset, words: list[str], max_words: int) -> None:
        pairs = dataset.split("val")
        self.images = dataset.image_digests(pairs)
        self.references = [[normalise(caption) for caption in pair.captions] for pair in pairs]
        self.words, self.max_words = words, max_words

    @torch.no_grad()
    def __call__(self, network: R3Net, source: FeatureSource) -> tuple[float, list[str]]:
        """CIDEr × 100 of the greedy captions, and the captions."""
        network.eval()
        batches = (
            greedy(network.decode, change, self.max_words + 1) for change in changes(network, source, self.images)
        )
        captions = [" ".join(self.words[token] for token in row) for tokens, _ in batches for row in words_of(tokens)]
        network.train()
        cider = float(cider_by_pair(list(map(normalise, captions)), self.references).mean())
        return cider, captions

    def blind_caption(self, training_captions: list[list[str]]) -> str:
        """Of the commonest training captions, the one with the best CIDEr when given for every pair."""
        counts = Counter(filter(None, (normalise(caption) for group in training_captions for caption in group)))
        references = self.references[:BLIND_PAIRS]
        candidates = [caption for caption, _ in counts.most_common(BLIND_CANDIDATES)]
        return max(candidates, key=lambda caption: cider_by_pair([caption] * len(references), references).mean())
