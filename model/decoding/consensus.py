"""Minimum-risk decoding: a beam search, among the decoder's likely words, for the highest expected CIDEr."""

from collections.abc import Container
from typing import NamedTuple

import torch
from torch import Tensor

from r3net.model.additions.phrases import Phrases
from r3net.model.interface import Change
from r3net.model.paper.decoder import Decoder
from r3net.model.paper.writing import Written, allowed_log_probs
from r3net.model.settings import END, PAD, START

Tokens = tuple[int, ...]

LONGEST_PHRASE = 4
CHOICES, SLACK = 8, 5.0  # the next words that are tried: so many, within so many nats of the likeliest
LEAST_END = -1.0  # a caption may end only where that has this log-probability, so not in mid-phrase
PATIENCE = 8  # words past the best caption so far, after which the search stops
FLUENCY = 0.008  # CIDEr, from 0 to 10, that one nat of the decoder's is worth


class Draft(NamedTuple):
    tokens: Tokens = ()
    log_prob: float = 0.0
    overlaps: tuple[float, ...] = (0.0,) * LONGEST_PHRASE  # with the expected references, for each length of phrase
    squares: tuple[float, ...] = (0.0,) * LONGEST_PHRASE  # of its own weights
    phrases: frozenset[Tokens] = frozenset()


class ConsensusSearch:
    def __init__(self, decoder: Decoder, phrases: Phrases, steps: int, size: int, banned: Container[Tokens]) -> None:
        self.decoder, self.phrases, self.steps, self.size, self.banned = decoder, phrases, steps, size, banned
        self.places = {tuple(t for t in row if t != PAD): place for place, row in enumerate(phrases.tokens.tolist())}
        self.rarity = phrases.rarity.tolist()

    def _extended(self, draft: Draft, token: int, log_prob: float, weights: list[float]) -> Draft:
        tokens, overlaps, squares = (*draft.tokens, token), list(draft.overlaps), list(draft.squares)
        new = [tokens[-length:] for length in range(1, min(LONGEST_PHRASE, len(tokens)) + 1)]
        for n, phrase in enumerate(new):
            place = self.places.get(phrase, -1)
            if phrase in draft.phrases:  # CIDEr-D gives nothing for a repeat
                squares[n] += 3 * self.rarity[place] ** 2
            else:
                squares[n] += self.rarity[place] ** 2
                overlaps[n] += self.rarity[place] * weights[place]
        return Draft(tokens, draft.log_prob + log_prob, tuple(overlaps), tuple(squares), draft.phrases.union(new))

    def _search(self, change: Change, weights: list[float], by_length: list[float]) -> tuple[Tokens, Tensor]:
        def merit(draft: Draft) -> float:
            cosines = sum(a / b**0.5 for a, b in zip(draft.overlaps, draft.squares, strict=True) if b)
            return cosines * by_length[len(draft.tokens)] + FLUENCY * draft.log_prob

        state, step_weights = self.decoder.start(change.views, change.skeleton_feature)
        drafts, beta = [Draft()], change.views.new_zeros(1, self.steps, 3)
        words = torch.tensor([START], device=beta.device)
        best: tuple[Tokens, Tensor] = ((), beta[0])
        best_merit = (False, -torch.inf)
        for step in range(self.steps):
            state, beta[:, step] = self.decoder.step(state, step_weights, self.decoder.word_gates(words))
            log_probs = allowed_log_probs(self.decoder, state.h_caption)
            likeliest = (part.tolist() for part in log_probs.topk(min(CHOICES, log_probs.shape[1] - END)))
            longer, slack = [], SLACK if step else torch.inf  # the likeliest start may be that of a banned caption
            for row, (draft, ending, values, tokens) in enumerate(
                zip(drafts, log_probs[:, END].tolist(), *likeliest, strict=True)
            ):
                ended = (ending > LEAST_END, merit(draft) + FLUENCY * ending)
                if draft.tokens and draft.tokens not in self.banned and ended > best_merit:
                    best, best_merit = (draft.tokens, beta[row].clone()), ended
                tried = (
                    (token, value) for token, value in zip(tokens, values, strict=True) if value > values[0] - slack
                )
                longer += [(self._extended(draft, *word, weights), row) for word in tried if word[0] != END]
            if not longer or step + 1 == self.steps:
                break
            kept = sorted(longer, key=lambda candidate: -merit(candidate[0]))[: self.size]
            drafts, rows = [draft for draft, _ in kept], words.new_tensor([row for _, row in kept])
            state, beta, words = state.select(rows), beta[rows], words.new_tensor([d.tokens[-1] for d in drafts])
            if best_merit[0] and len(drafts[0].tokens) > len(best[0]) + PATIENCE:
                break
        return best

    def __call__(self, change: Change, summaries: Tensor) -> Written:
        """A row has no words if the decoder offers nothing but banned captions."""
        tokens = torch.full((len(summaries), self.steps), PAD)
        beta = torch.zeros(len(summaries), self.steps, 3)
        for row, (weights, by_length) in enumerate(zip(*self.phrases.expect(summaries.cpu()), strict=True)):
            one = Change(*(tensor[row : row + 1] for tensor in change))
            words, beta[row] = self._search(one, [*weights.tolist(), 0.0], by_length.tolist())
            tokens[row, : len(words) + 1] = torch.tensor([*words, END])
        return Written(tokens, beta * (tokens != PAD)[..., None])
