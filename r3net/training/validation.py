"""Scores a network on the validation split, to choose its weights."""

from statistics import fmean

import torch

from r3net.artifacts.pairs import Dataset
from r3net.model.decoding.greedy import greedy
from r3net.model.interface import CaptionModel
from r3net.text.cider import Cider
from r3net.text.tokenizer import tokenize
from r3net.training.feature_source import FeatureSource
from r3net.training.inference import decoder_state, encodings


class Validation:
    def __init__(self, dataset: Dataset, words: list[str], max_words: int) -> None:
        pairs = [pair for pair in dataset.split("val") if pair.captions]
        self.images = dataset.image_digests(pairs)
        self.references = [[tokenize(caption) for caption in pair.captions] for pair in pairs]
        self.words, self.max_words, self.cider = words, max_words, Cider(self.references)

    @torch.no_grad()
    def __call__(self, network: CaptionModel, source: FeatureSource) -> tuple[float, list[str]]:
        """CIDEr × 100 of the greedy captions, and the captions."""
        if not self.images:
            return 0.0, []  # a tie, so the last weights are kept
        network.eval()
        states = (decoder_state(network, encoded) for encoded in encodings(network, source, self.images))
        captions = [text for state in states for text in greedy(state, self.max_words + 1).texts(self.words)]
        network.train()
        judged = zip(captions, self.references, strict=True)
        return 100 * fmean(self.cider([tokenize(caption)], group)[0] for caption, group in judged), captions
