"""The two-LSTM caption decoder (Eq. 16–18).

A cell's gates are linear in its inputs. So the share of every input that is known
beforehand is computed once, and each step adds only what depends on the last one.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from r3net.model.dropout import Dropout
from r3net.model.paper.fused import fused_lstm_update
from r3net.model.settings import DataShape, ModelSettings


class State(NamedTuple):
    """One row per caption being written."""

    views: Tensor  # (rows, 3, width)
    attention_gates: Tensor  # (rows, 4 × LSTM size), from v, E and the biases
    caption_gates: Tensor  # from E and the biases
    h_attention: Tensor
    c_attention: Tensor
    h_caption: Tensor
    c_caption: Tensor

    def select(self, rows: Tensor | slice) -> "State":
        return State(*(tensor[rows] for tensor in self))


class StepWeights(NamedTuple):
    attention: Tensor  # applied to [h_caption; h_attention]
    caption: Tensor  # applied to [attended view; h_caption]


def lstm_update(gates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    if gates.is_cuda:
        return fused_lstm_update(gates, cell)
    admit, forget, candidate, emit = gates.chunk(4, -1)
    cell = torch.addcmul(forget.sigmoid() * cell, admit.sigmoid(), candidate.tanh())
    return emit.sigmoid() * cell.tanh(), cell


class Decoder(nn.Module):
    def __init__(self, settings: ModelSettings, shape: DataShape, has_skeleton: bool = True) -> None:
        super().__init__()
        skeleton_size = settings.width * has_skeleton
        self.attention_inputs = [settings.visual_size, settings.lstm_size, skeleton_size]
        self.caption_inputs = [settings.word_size, settings.width, skeleton_size]
        self.visual = nn.Linear(3 * settings.width, settings.visual_size)
        self.attention_lstm = nn.LSTMCell(sum(self.attention_inputs), settings.lstm_size)
        self.beta = nn.Linear(settings.lstm_size, 3)
        self.words = nn.Embedding(shape.words, settings.word_size)
        self.caption_lstm = nn.LSTMCell(sum(self.caption_inputs), settings.lstm_size)
        self.out = nn.Linear(settings.lstm_size, shape.words)
        self.drop = Dropout(settings.dropout)

    def fixed_gates(self, views: Tensor, skeleton: Tensor) -> tuple[Tensor, Tensor]:
        """Each LSTM's share from v, E and the biases. `skeleton` is E, with no columns in the variants that lack it."""
        first, second = self.attention_lstm, self.caption_lstm
        from_visual, _, first_from_skeleton = first.weight_ih.split(self.attention_inputs, 1)
        second_from_skeleton = second.weight_ih.split(self.caption_inputs, 1)[2]
        visual = self.drop(self.visual(views.flatten(1)).relu())  # Eq. 16
        attention_gates = F.linear(visual, from_visual, first.bias_ih + first.bias_hh)
        caption_bias = second.bias_ih + second.bias_hh
        if not skeleton.shape[1]:
            return attention_gates, caption_bias.expand(len(views), -1)
        attention_gates = attention_gates + F.linear(skeleton, first_from_skeleton)
        return attention_gates, F.linear(skeleton, second_from_skeleton) + caption_bias

    def step_weights(self, dtype: torch.dtype) -> StepWeights:
        first, second = self.attention_lstm, self.caption_lstm
        from_caption = first.weight_ih.split(self.attention_inputs, 1)[1]
        from_view = second.weight_ih.split(self.caption_inputs, 1)[1]
        recurrent = ([from_caption, first.weight_hh], [from_view, second.weight_hh])
        return StepWeights(*(torch.cat(parts, 1).to(dtype) for parts in recurrent))  # cast once

    def start(self, views: Tensor, skeleton: Tensor) -> State:
        gates = self.fixed_gates(views, skeleton)
        zero = torch.zeros(len(views), self.beta.in_features, device=views.device)  # the cells add up in float32
        return State(views, *gates, zero, zero, zero, zero)

    def word_gates(self, words: Tensor) -> Tensor:
        return F.linear(self.drop(self.words(words).relu()), self.caption_lstm.weight_ih[:, : self.caption_inputs[0]])

    def step(self, state: State, weights: StepWeights, word_gates: Tensor) -> tuple[State, Tensor]:
        """The next state, and β (rows, 3)."""
        # Eq. 17
        recurrent = torch.cat([state.h_caption, state.h_attention], -1)
        gates = torch.addmm(state.attention_gates, recurrent, weights.attention.T)
        h_attention, c_attention = lstm_update(gates, state.c_attention)
        beta = self.beta(h_attention).softmax(-1)
        # Eq. 18
        recurrent = torch.cat([(beta.unsqueeze(-1) * state.views).sum(1), state.h_caption], -1)
        gates = torch.addmm(state.caption_gates + word_gates, recurrent, weights.caption.T)
        return State(*state[:3], h_attention, c_attention, *lstm_update(gates, state.c_caption)), beta

    def logits(self, h_caption: Tensor) -> Tensor:
        return self.out(self.drop(h_caption)).float()

    def forward(self, views: Tensor, skeleton: Tensor, words: PackedSequence) -> tuple[Tensor, Tensor]:
        """Teacher forcing, rows longest first. Gives the logits and β after each word, packed as `words` is."""
        state = self.start(views, skeleton)
        weights = self.step_weights(state.attention_gates.dtype)
        hidden, betas = [], []
        for gates in self.word_gates(words.data).split(words.batch_sizes.tolist()):
            if len(gates) < len(state.views):
                state = state.select(slice(len(gates)))
            state, beta = self.step(state, weights, gates)
            hidden.append(state.h_caption)
            betas.append(beta)
        return self.logits(torch.cat(hidden)), torch.cat(betas)
