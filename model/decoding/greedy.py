"""Greedy decoding, as in the paper."""

from r3net.model.interface import Change
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.writing import Written, most_probable, write


def greedy(decoder: Decoder, change: Change, steps: int) -> Written:
    return write(decoder, change, steps, most_probable)
