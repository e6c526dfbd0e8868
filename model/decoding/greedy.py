"""Greedy decoding, as in the paper."""

import numpy as np

from r3net.model.decoding.writer import Writer, Written
from r3net.model.settings import END, PAD, START


def greedy(writer: Writer, steps: int) -> Written:
    """Finished captions leave the batch."""
    rows, words = np.arange(len(writer)), np.full(len(writer), START)
    tokens, beta = np.full((len(rows), steps), PAD), np.zeros((len(rows), steps, 3), np.float32)
    for step in range(steps):
        writer, log_probs, beta[rows, step] = writer.offer(words)
        tokens[rows, step] = words = log_probs.argmax(1)
        if not (going := words != END).any():
            break
        if not going.all():
            writer, rows, words = writer[going], rows[going], words[going]
    return Written(tokens, beta)
