"""Fits what consensus decoding needs: the captions that deny a change, and each phrase's expected weight."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.pairs import Pair
from r3net.model.decoding.phrases import Phrases
from r3net.model.settings import END, PAD
from r3net.text.cider import LENGTH_SIGMA, LONGEST_GRAM, Cider, Words
from r3net.text.no_change import denying_pairs, is_changed
from r3net.text.tokenizer import tokenize

MOST_PAIRS = 1500  # of each split: the fit takes time as their cube
MOST_PHRASES, MOST_NO_CHANGE_CAPTIONS = 8000, 50


def references_of(pair: Pair) -> list[Words]:
    return [words for words in map(tokenize, pair.captions) if words]


def no_change_captions(pairs: list[Pair]) -> tuple[str, ...]:
    """Those mostly said of unchanged pairs. The first agrees best with all of them, by CIDEr."""
    kinds = {True: list(filter(is_changed, pairs)), False: [pairs[row] for row in denying_pairs(pairs)]}
    said = {kind: Counter(words for pair in own for words in references_of(pair)) for kind, own in kinds.items()}
    common = [words for words, count in said[False].most_common(MOST_NO_CHANGE_CAPTIONS) if count > said[True][words]]
    cider = Cider(map(references_of, pairs))
    merits = {words: sum(said[False][other] * cider([words], [other])[0] for other in common) for words in common}
    return tuple(" ".join(words) for words in sorted(common, key=lambda words: -merits[words]))


def fit_phrases(bundle: Bundle, splits: Sequence[tuple[list[Pair], np.ndarray]]) -> Phrases:
    """Each split is captioned pairs, and their summaries."""
    tokens = {word: token for token, word in enumerate(bundle.vocabulary.words) if token > END}
    cider = Cider(map(references_of, splits[0][0]))
    counts = {phrase: n for phrase, n in cider.pairs_with.items() if all(word in tokens for word in phrase)}
    ranked = sorted(counts, key=lambda phrase: (-counts[phrase], phrase))[:MOST_PHRASES]
    places = {phrase: place for place, phrase in enumerate(ranked)}
    lengths = np.arange(bundle.max_words + 2)

    def wanted(pair: Pair) -> np.ndarray:
        row, references = np.zeros(len(places) + len(lengths), np.float32), references_of(pair)
        for words in references:
            vector = cider.vector(words)
            for phrase, weight in vector.weights.items():
                if weight and phrase in places:
                    row[places[phrase]] += 10 / LONGEST_GRAM * weight / vector.norms[len(phrase) - 1]
            row[len(places) :] += np.exp(-((lengths - len(words)) ** 2) / (2 * LENGTH_SIGMA**2))
        return row / len(references)

    padded = [[*map(tokens.__getitem__, phrase), *[PAD] * (LONGEST_GRAM - len(phrase))] for phrase in ranked]
    rarity = [math.log(cider.pairs / count) for count in [*map(counts.__getitem__, ranked), 1]]
    width = len(places) + len(lengths)
    train, val = ((x, np.array(list(map(wanted, pairs)), np.float32).reshape(-1, width)) for pairs, x in splits)
    return Phrases.fit(np.array(padded, np.int32), np.array(rarity, np.float32), bundle.model["channels"], train, val)
