"""From what the network sees to captions, with the weights behind each word."""

import numpy as np

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.predictions import Predictions
from r3net.model.decoding.beam import beam_search
from r3net.model.decoding.greedy import greedy
from r3net.model.interface import Change, Network
from r3net.model.paper.writing import words_of


def describe(network: Network, bundle: Bundle, change: Change, beam_size: int) -> Predictions:
    steps = bundle.max_words + 1
    tokens, beta = (
        greedy(network.decode, change, steps)
        if beam_size == 1
        else beam_search(network.decode, change, steps, beam_size)
    )
    return Predictions(
        captions=[" ".join(bundle.vocabulary.words[token] for token in row) for row in words_of(tokens)],
        skeleton_words=bundle.vocabulary.skeleton if network.settings.has_skeleton else [],
        skeleton=change.skeleton_logits.sigmoid().cpu().numpy(),
        attention=change.attention.unflatten(-1, (network.shape.rows, -1)).cpu().numpy(),
        beta=beta.half().cpu().numpy(),
    )


def joined(parts: list[Predictions]) -> Predictions:
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("skeleton", "attention", "beta"))
    return Predictions([caption for part in parts for caption in part.captions], parts[0].skeleton_words, *arrays)
