"""Whether captions look at their images, which CIDEr alone does not show: it rewards one safe sentence."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise

import numpy as np

from r3net.regions.labels import Labelled
from r3net.tasks.score.cider import cider_by_pair
from r3net.text.tokenizer import normalise

SHUFFLES, MOST_SHUFFLED = 10, 1000
SIDES = {"left": (0, 0), "right": (0, 1), "top": (1, 0), "upper": (1, 0), "bottom": (1, 1), "lower": (1, 1)}
NUMBERS = "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
AMOUNTS = {word: count for count, word in enumerate(f"{NUMBERS} eighteen nineteen twenty".split(), 1)} | {"single": 1}
NOT_COUNTED = re.compile(r"(?:row|line|side|end|image|scene|picture|photo|place|corner|group|of)s?|")  # after a number
UNMARKED = re.compile(r"(?:road|street|path|crossroad|tree|lake|pond|pool)s?")

Extent = tuple[int, float, float]  # how many regions, and the shares of the changed area in the right and lower halves


def extent_of(truth: Labelled) -> Extent:
    (height, width), area = truth.mask.shape, max(1, truth.mask.sum())
    return len(truth.boxes), truth.mask[:, width // 2 :].sum() / area, truth.mask[height // 2 :].sum() / area


def shuffles(count: int) -> list[np.ndarray]:
    """Orders in which no caption stays with its pair."""
    order = np.random.default_rng(0).permutation(count)
    return [order[(np.argsort(order) + shift) % count] for shift in range(1, min(count, SHUFFLES + 1))]


def shuffled_cider(captions: list[str], references: list[list[str]]) -> float | None:
    said = [normalise(caption) for caption in captions[:MOST_SHUFFLED]]
    wanted = [list(map(normalise, group)) for group in references[:MOST_SHUFFLED]]
    orders = shuffles(len(said))[: 1 + 1000 // max(1, len(said))]
    return float(np.mean([cider_by_pair([said[row] for row in order], wanted) for order in orders])) if orders else None


def _words(caption: str) -> list[str]:
    return re.findall(r"[^\W_]+", caption.lower())


def _amount_fits(words: list[str], count: int, marked: Collection[str | None] = ()) -> bool | None:
    """Exact numbers alone are judged: one of them, or their sum with the things that have an article.

    A number of things that masks seldom mark, such as roads, is judged only if those are among the `marked` labels.
    """
    stated = [
        (AMOUNTS.get(word) or int(word), following)
        for word, following, third in zip(words, [*words[1:], ""], [*words[2:], "", ""], strict=False)
        if (word in AMOUNTS or re.fullmatch("[0-9]{1,6}", word)) and not NOT_COUNTED.fullmatch(following)
        if not any(UNMARKED.fullmatch(noun) and noun.removesuffix("s") not in marked for noun in (following, third))
    ]
    if totals := [number for number, noun in stated if noun in ("change", "changes")]:
        return totals[0] == count
    numbers = [number for number, _ in stated]
    further = sum(first == "and" and second in ("a", "an", "something") for first, second in pairwise(["and", *words]))
    return count in numbers or sum(numbers) <= count <= sum(numbers) + further if numbers else None


def _verdicts(caption: str, extent: Extent) -> dict[str, bool]:
    words, verdicts = _words(caption), {}
    if sides := [SIDES[word] for word in words if word in SIDES]:
        verdicts["place"] = all((extent[1 + axis] > 0.5) == bool(far) for axis, far in sides)
    if (fits := _amount_fits(words, extent[0])) is not None:
        verdicts["amount"] = fits
    return verdicts


def judge_words(caption: str, truth: Labelled) -> dict[str, bool]:
    """Judges a caption for one pair's grade.

    A side is right if some marked region is on it, so a caption may name several.
    """
    words, verdicts = _words(caption), {}
    far = np.array([np.add(box[:2], box[2:4]) - truth.mask.shape[::-1] for box in truth.boxes]).reshape(-1, 2)
    # After these, a side is of another thing or a heading, and not of the picture.
    sides = [SIDES[word] for word in words if word in SIDES and not re.search(r"\bmoved\b|\bto the \w+ of\b", caption)]
    if sides:
        verdicts["place"] = all((far[:, axis] >= 0 if is_far else far[:, axis] <= 0).any() for axis, is_far in sides)
    if (fits := _amount_fits(words, len(truth.boxes), {box[4] for box in truth.boxes})) is not None:
        verdicts["amount"] = fits
    return verdicts


def agreement(captions: Sequence[str], references: Sequence[list[str]], extents: Sequence[Extent]) -> dict[str, dict]:
    """How often English words of place, and exact numbers, fit the marked regions, in percent of those stated."""
    judged = {
        "model": list(map(_verdicts, captions, extents)),
        "shuffled": [
            _verdicts(captions[row], one)
            for order in shuffles(len(captions))
            for row, one in zip(order, extents, strict=True)
        ],
        "references": [_verdicts(text, one) for group, one in zip(references, extents, strict=True) for text in group],
    }
    results: dict[str, dict] = {}
    for kind in ("place", "amount"):
        found = {name: [verdict[kind] for verdict in group if kind in verdict] for name, group in judged.items()}
        results[kind] = {name: 100 * float(np.mean(some)) if some else None for name, some in found.items()}
        results[kind]["captions"] = len(found["model"])
    return results
