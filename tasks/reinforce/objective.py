"""Self-critical sequence training (Rennie et al., 2017), with the other samples' mean as the baseline (Luo, 2020)."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.decoding.greedy import greedy
from r3net.model.interface import CaptionModel
from r3net.model.settings import END, PAD, START
from r3net.text.cider import Cider, Words
from r3net.text.tokenizer import tokenize
from r3net.training.captions import CaptionObjective, MicroBatch
from r3net.training.inference import decoder_state
from r3net.training.sampler import Sampler

SAMPLES = 5  # captions drawn for each pair


def _turn_dropout_off(network: nn.Module) -> None:
    """Dropout would make the policy that is scored differ from the one that was sampled."""
    for layer in network.eval().modules():
        if isinstance(layer, nn.RNNBase):  # cuDNN's have no gradient outside training mode
            layer.train().dropout = 0.0


class SelfCritical(CaptionObjective):
    """The caption loss of the model's own samples, each times its lead in CIDEr. The other terms stay as they are."""

    def __init__(self, network: CaptionModel, sampler: Sampler, words: list[str]) -> None:
        super().__init__(network)
        self.words, self.captions = words, sampler.captions
        self.cider = Cider(map(self._references, range(len(self.captions))))

    def _references(self, row: int) -> list[Words]:
        """The end counts as a word, or it would pay to stop in mid-phrase."""
        return [(*words, self.words[END]) for words in map(tokenize, self.captions[row]) if words]

    def leads(self, tokens: Tensor, rows: list[int]) -> Tensor:
        """(pairs, samples): each sample's CIDEr less the mean of its pair's other samples."""
        scores = []
        for samples, row in zip(tokens.tolist(), rows, strict=True):
            captions = [tuple(self.words[token] for token in sample if token != PAD) for sample in samples]
            scores.append(self.cider(captions, self._references(row)))
        rewards = torch.tensor(scores)
        return (rewards - rewards.mean(1, keepdim=True)) * SAMPLES / (SAMPLES - 1)

    def loss_terms(self, part: MicroBatch) -> dict[str, Tensor]:
        _turn_dropout_off(self.network)
        encoded = self.encode(part)
        device, rng = encoded.memory.device, np.random.default_rng(int(torch.randint(2**62, ())))
        # Autocast would keep this pass's casts of the weights, which have no gradient, for the next.
        with torch.no_grad(), torch.autocast(device.type, enabled=False):
            exact = encoded.map(lambda rows: rows.float() if rows.is_floating_point() else rows)
            state = decoder_state(self.network, exact.repeated(SAMPLES))
            tokens = torch.from_numpy(greedy(state, self.network.shape.steps, rng).tokens).unflatten(0, (-1, SAMPLES))
        lengths = (tokens != PAD).sum(2)
        targets = part.targets._replace(
            tokens=F.pad(tokens[..., : int(lengths.max())], (1, 0), value=START).to(device),
            lengths=lengths,
            token_share=part.targets.token_share.sum(1, keepdim=True)
            * self.leads(tokens, part.rows).to(device)
            / SAMPLES,
        )
        return self.network.loss_terms(encoded, targets)
