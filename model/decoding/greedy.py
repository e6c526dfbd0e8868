"""Greedy decoding, as in the paper."""

import numpy as np

from r3net.model.decoding.state import DecoderState, Written
from r3net.model.settings import END, PAD, START


def greedy(state: DecoderState, steps: int, rng: np.random.Generator | None = None) -> Written:
    """Finished captions leave the batch. With `rng`, each word is sampled, by Gumbel's trick."""
    rows, words = np.arange(len(state)), np.full(len(state), START)
    tokens, beta = np.full((len(rows), steps), PAD), np.zeros((len(rows), steps, 3), np.float32)
    for step in range(steps):
        state, log_probs, beta[rows, step] = state.offer(words)
        if rng:
            log_probs = log_probs + rng.gumbel(size=log_probs.shape)
        tokens[rows, step] = words = log_probs.argmax(1)
        if not (going := words != END).any():
            break
        if not going.all():
            state, rows, words = state[going], rows[going], words[going]
    return Written(tokens, beta)
