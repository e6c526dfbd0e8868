"""The terms of the training loss (Eq. 14, 19)."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import PackedSequence, pack_padded_sequence

from r3net.model.interface import Encoded, Targets
from r3net.model.paper.decoder import Decoder
from r3net.model.settings import PAD


def caption_loss(decoder: Decoder, encoded: Encoded, targets: Targets) -> Tensor:
    """Eq. 19, † a mean."""
    encoded = encoded.repeated(targets.tokens.shape[1])
    views, skeleton, tokens = encoded.memory, encoded.extras[0], targets.tokens.flatten(0, 1)
    columns = (tokens[:, :-1], tokens[:, 1:], targets.token_share.reshape(-1, 1).expand_as(tokens[:, 1:]))
    if targets.lengths is None:
        sizes = torch.full((tokens.shape[1] - 1,), len(tokens))
        words, following, shares = (PackedSequence(rows.T.flatten(), sizes) for rows in columns)
    else:
        lengths, order = targets.lengths.flatten().sort(descending=True, stable=True)
        order = order.to(tokens.device, non_blocking=True)
        views, skeleton = views[order], skeleton[order]
        words, following, shares = (pack_padded_sequence(rows[order], lengths, True) for rows in columns)
    logits, _ = decoder(views, skeleton, words)
    return (F.cross_entropy(logits, following.data, reduction="none", ignore_index=PAD) * shares.data).sum()


def skeleton_loss(logits: Tensor, targets: Targets) -> Tensor:
    """Eq. 14."""
    losses = F.binary_cross_entropy_with_logits(logits.float(), targets.skeleton, reduction="none")
    return (losses.sum(1) * targets.pair_share).sum()


def attention_penalty(attention: Tensor, targets: Targets) -> Tensor:
    """† The authors' code adds this term."""
    return (attention.float().sum((1, 2)) / 2 * targets.attention_share).sum()
