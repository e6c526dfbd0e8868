"""The training loss (Eq. 14, 19, 20)."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pack_padded_sequence

from model.decoder import Decoder
from model.network import Change

TERMS = ("caption", "skeleton", "attention")


class Targets(NamedTuple):
    tokens: Tensor  # (pairs, steps + 1): start, words, end, padding
    lengths: Tensor  # (pairs,), on the CPU: words + 1
    skeleton: Tensor  # (pairs, skeleton words)
    shares: Tensor  # (pairs, 3), from `loss_shares`


def loss_shares(lengths: Tensor, unchanged: Tensor, halves: bool) -> Tensor:
    """Each pair's factor in each term's mean over a whole batch, so that the losses of its parts simply add up.

    † With `halves`, changed pairs and distractors are averaged apart, and then together.
    """
    groups = [group for group in (unchanged, ~unchanged) if group.any()] if halves else [torch.ones_like(unchanged)]
    caption = sum(group / lengths[group].sum() for group in groups) / len(groups)
    skeleton = sum(group / group.sum() for group in groups) / len(groups)
    attention = ~unchanged / (~unchanged).sum().clamp(min=1)
    return torch.stack([torch.as_tensor(caption), torch.as_tensor(skeleton), attention], 1)


def loss_terms(decoder: Decoder, change: Change, targets: Targets) -> Tensor:
    """The three `TERMS`, before Eq. 20 weighs them."""
    caption_share, skeleton_share, attention_share = targets.shares.unbind(1)
    lengths, order = targets.lengths.sort(descending=True, stable=True)
    order = order.to(targets.tokens.device, non_blocking=True)
    tokens = targets.tokens[order]
    shares = caption_share[order, None].expand_as(tokens)
    words, following, token_shares = (
        pack_padded_sequence(rows, lengths, batch_first=True) for rows in (tokens, tokens[:, 1:], shares)
    )
    log_probs, _ = decoder(change.views[order], change.skeleton_feature[order], words)
    caption = F.nll_loss(log_probs, following.data, reduction="none") * token_shares.data  # Eq. 19, † a mean

    logits = change.skeleton_logits.float()
    labels = targets.skeleton[:, : logits.shape[1]]
    skeleton = F.binary_cross_entropy_with_logits(logits, labels, reduction="none").sum(1) * skeleton_share  # Eq. 14
    attention = change.attention.float().sum((1, 2)) / 2 * attention_share  # †
    return torch.stack([caption.sum(), skeleton.sum(), attention.sum()])
