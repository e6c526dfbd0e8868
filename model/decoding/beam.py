"""Batched beam search for the most probable caption, with no length penalty."""

import torch

from r3net.model.interface import Change
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.writing import Written, allowed_log_probs
from r3net.model.settings import END, PAD, START


def beam_search(decoder: Decoder, change: Change, steps: int, size: int) -> Written:
    state, weights = decoder.start(change.views, change.skeleton_feature)
    pairs, device = len(change.views), change.views.device
    scores = torch.zeros(pairs, 1, device=device)  # (pairs, beams), best first
    tokens = torch.full((pairs, steps), PAD, device=device)  # (pairs × beams, steps)
    beta = torch.zeros(pairs, steps, 3, device=device)
    words = torch.full((pairs,), START, device=device)
    for step in range(steps):
        state, beta[:, step] = decoder.step(state, weights, decoder.word_gates(words))
        log_probs = allowed_log_probs(decoder, state.h_caption)
        # A finished caption keeps its score, and goes on with padding alone.
        finished = (words == END) | (words == PAD)
        log_probs[finished] = -torch.inf
        log_probs[finished, PAD] = 0

        beams, vocabulary = scores.shape[1], log_probs.shape[1]
        candidates = (scores.view(-1, 1) + log_probs).view(pairs, -1)
        scores, chosen = candidates.topk(min(size, candidates.shape[1]))
        parents = (chosen // vocabulary + beams * torch.arange(pairs, device=device)[:, None]).flatten()
        state, tokens, words = state.select(parents), tokens[parents], (chosen % vocabulary).flatten()
        tokens[:, step], beta = words, beta[parents]
        if (words.view(pairs, -1)[:, 0] <= END).all():  # scores only fall, so a finished leader has won
            break
    best = slice(None, None, scores.shape[1])
    return Written(tokens[best], beta[best] * (tokens[best, :, None] != PAD))
