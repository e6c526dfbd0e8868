"""A researcher's own code, as text, to write into a project's folder."""

from tests.support import ROOT

CROSS = (ROOT / "examples/cross.py").read_text()

MINE = """\
from __future__ import annotations

import csv
from dataclasses import dataclass

import torch
from torch import nn

from layers import block
from r3net.plugins import CaptionModel, Encoded, Pair, Stepped


class Mine(CaptionModel):
    @dataclass(frozen=True)
    class Settings:
        size: int = 32

    def __init__(self, settings, shape):
        super().__init__(settings, shape)
        self.project = block(shape.channels, settings.size)
        self.norm = nn.BatchNorm1d(settings.size)
        self.words = nn.Embedding(shape.words, settings.size)
        self.gru = nn.GRU(settings.size, settings.size, batch_first=True)
        self.out = nn.Linear(settings.size, shape.words)
        self.out.weight = self.words.weight

    def encode(self, before, after):
        cells = self.project(after - before)
        memory = self.norm(cells.mean(1))[:, None]
        return Encoded(memory, losses={"small": cells.square().mean() / 100}, attention=cells[..., 0].sigmoid())

    def logits(self, encoded, tokens):
        return self.out(self.gru(self.words(tokens) + encoded.memory)[0])


class Cached(Mine):
    def logits(self, encoded, tokens):
        return self.out((self.words(tokens).cumsum(1) + encoded.memory).tanh())

    def decoding_state(self, encoded):
        return (encoded.memory,)

    def decoding_step(self, words, state):
        seen = torch.cat([state[0], self.words(words)[:, None]], 1)
        return Stepped(self.out(seen.sum(1).tanh()), (seen,))


def read(folder):
    with (folder / "pairs.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [Pair(r["id"], folder / r["before"], r["after"], [r["caption"]], r["split"], type=r["type"]) for r in rows]
"""
LAYERS = """\
from torch import nn


def block(inputs, outputs):
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def spare():
    return 1
"""


def write_plugin(folder):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "layers.py").write_text(LAYERS)
    (folder / "mine.py").write_text(MINE)
    return folder / "mine.py"


def line_of(file, text):
    return next(number for number, line in enumerate(file.read_text().splitlines(), 1) if text in line)
