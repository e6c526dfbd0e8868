"""From what the network sees to captions, with the weights behind each word."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

from artifacts.bundle import Bundle
from artifacts.predictions import Predictions
from model.beam import beam_search
from model.network import Change, R3Net
from model.search import greedy, words_of
from model.settings import END, START


def word_weights(network: R3Net, change: Change, tokens: Tensor) -> Tensor:
    """β (pairs, steps, 3) with which each token was written."""
    previous = torch.cat([torch.full_like(tokens[:, :1], START), tokens[:, :-1]], 1)
    lengths = (tokens > END).sum(1).clamp(min=1).cpu()
    words = pack_padded_sequence(previous, lengths, batch_first=True, enforce_sorted=False)
    order = words.sorted_indices
    _, beta = network.decode(change.views[order], change.skeleton_feature[order], words)
    return pad_packed_sequence(words._replace(data=beta), batch_first=True, total_length=tokens.shape[1])[0]


def describe(network: R3Net, bundle: Bundle, change: Change, beam_size: int) -> Predictions:
    steps = bundle.max_words + 1
    tokens = (
        greedy(network.decode, change, steps)
        if beam_size == 1
        else beam_search(network.decode, change, steps, beam_size)
    )
    return Predictions(
        captions=[" ".join(bundle.vocabulary.words[token] for token in row) for row in words_of(tokens)],
        skeleton_words=bundle.vocabulary.skeleton if network.settings.has_skeleton else [],
        skeleton=change.skeleton_logits.sigmoid().cpu().numpy(),
        attention=change.attention.unflatten(-1, (network.shape.rows, -1)).cpu().numpy(),
        beta=word_weights(network, change, tokens).half().cpu().numpy(),
    )


def joined(parts: list[Predictions]) -> Predictions:
    arrays = (np.concatenate([getattr(part, name) for part in parts]) for name in ("skeleton", "attention", "beta"))
    return Predictions([caption for part in parts for caption in part.captions], parts[0].skeleton_words, *arrays)
