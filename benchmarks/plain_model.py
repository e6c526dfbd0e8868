"""R3Net computed the plain way, on a network's weights: the baseline for speed, and the reference for gradients.

Each pair's images are encoded apart, attention is written out, and the decoder
recomputes every input at each step over the padded batch.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from r3net.model.paper.encoder import RelationEmbedding
from r3net.model.paper.network import R3Net
from r3net.model.settings import END, PAD, START

LstmStates = tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]


def conv(layer: nn.Linear, x: Tensor) -> Tensor:
    return F.conv2d(x, layer.weight[:, :, None, None], layer.bias)


class PlainModel:
    def __init__(self, network: R3Net) -> None:
        self.net = network

    def drop(self, x: Tensor) -> Tensor:
        return F.dropout(x, self.net.settings.dropout, self.net.training)

    def encode(self, features: Tensor) -> Tensor:
        """(pairs, channels, rows, columns) → (pairs, cells, width)."""
        pairs, _, rows, columns = features.shape
        across = (2 * torch.arange(columns) / columns - 1).expand(pairs, 1, rows, columns)
        down = (2 * torch.arange(rows)[:, None] / rows - 1).expand(pairs, 1, rows, columns)
        x = (
            conv(self.net.project, torch.cat([features, across.to(features), down.to(features)], 1))
            .relu()
            .flatten(2)
            .mT
        )
        relation = self.net.relation
        assert isinstance(relation, RelationEmbedding)
        query, key, value = (
            layer(x).view(pairs, rows * columns, relation.heads, -1).transpose(1, 2)
            for layer in (relation.query, relation.key, relation.value)
        )
        weights = (query @ key.mT / query.shape[-1] ** 0.5).softmax(-1)
        weights = F.dropout(weights, self.net.settings.attention_dropout, self.net.training)
        return relation.norm(x + (weights @ value).transpose(1, 2).reshape(x.shape))

    def see(self, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The three views, the attention's sum, the skeleton's logits and its feature."""
        grid, rrm, localize, skeleton = before.shape[2:], self.net.reconstruct, self.net.localize, self.net.skeleton
        assert rrm
        assert skeleton
        before, after = self.encode(before), self.encode(after)
        rests = [p - (rrm.source(p) + rrm.other(s)).sigmoid() * s for p, s in ((before, after), (after, before))]
        difference = self.drop(rrm.merge(torch.cat(rests, -1)).relu())

        maps, pooled = [], []
        for x in (before, after):
            hidden = conv(localize.hidden, torch.cat([x, difference], -1).mT.unflatten(2, grid).contiguous())
            maps.append(conv(localize.out, self.drop(localize.norm(hidden)).relu()).sigmoid().flatten(1))
            pooled.append((maps[-1][..., None] * x).sum(1))
        l_diff = self.drop(localize.merge(torch.cat([pooled[1] - pooled[0], pooled[0] - pooled[1]], -1)).relu())

        summary = torch.cat([before, after, difference], -1).mean(1)
        logits = self.drop(skeleton.out(self.drop(skeleton.hidden(summary)).relu()))
        feature = self.drop(skeleton.feature(self.drop(skeleton.embed(logits.sigmoid())))).relu()
        return torch.stack([pooled[0], l_diff, pooled[1]], 1), (maps[0] + maps[1]).sum(1) / 2, logits, feature

    def step(
        self, views: Tensor, skeleton: Tensor, words: Tensor, states: LstmStates | None
    ) -> tuple[Tensor, LstmStates]:
        decode = self.net.decode
        zero = views.new_zeros(len(views), self.net.settings.lstm_size)
        first, second = states or ((zero, zero), (zero, zero))
        visual = self.drop(decode.visual(views.flatten(1)).relu())
        first = decode.attention_lstm(torch.cat([visual, second[0], skeleton], 1), first)
        attended = (decode.beta(first[0]).softmax(1)[..., None] * views).sum(1)
        second = decode.caption_lstm(torch.cat([self.drop(decode.words(words).relu()), attended, skeleton], 1), second)
        return decode.out(self.drop(second[0])).log_softmax(1), (first, second)

    def loss(self, before: Tensor, afters: list[Tensor], tokens: list[Tensor], labels: list[Tensor]) -> Tensor:
        """Each list has the changed half, then the distractors."""
        total = before.new_zeros(())
        for half, (after, words, label) in enumerate(zip(afters, tokens, labels, strict=True)):
            views, attention, logits, feature = self.see(before, after)
            words = words[:, : int((words != PAD).sum(1).max())]
            outputs, states = [], None
            for previous in words[:, :-1].unbind(1):
                log_probs, states = self.step(views, feature, previous, states)
                outputs.append(log_probs)
            total = total + F.nll_loss(torch.stack(outputs, 2), words[:, 1:], ignore_index=PAD) / 2
            total = total + 0.1 * F.binary_cross_entropy_with_logits(logits, label, reduction="sum") / len(label) / 2
            total = total + 0.0025 * attention.mean() * (half == 0)
        return total

    def greedy(self, before: Tensor, after: Tensor, steps: int) -> Tensor:
        views, _, _, feature = self.see(before, after)
        tokens = torch.full((len(views), steps), PAD, device=views.device)
        words, states, going = (
            torch.full_like(tokens[:, 0], START),
            None,
            torch.ones_like(tokens[:, 0], dtype=torch.bool),
        )
        for step in range(steps):
            log_probs, states = self.step(views, feature, words, states)
            words = log_probs[:, END:].argmax(1) + END
            tokens[:, step] = words * going
            going &= words != END
            if not going.any():
                break
        return tokens
