"""Tells which pairs show no change, where a dataset's `type` does not."""

import re
from collections.abc import Sequence

from r3net.artifacts.pairs import Dataset, Pair

DEFAULT_CAPTION = "no change"
_SUBJECT = r"(?:the |both |these )?(?:two )?(?:\w+|they)"
_SAYS_SO = re.compile(
    r"(?:there (?:is|are|was|were) )?(?:almost )?no (?:visible |obvious |significant )?(?:change|difference)s?"
    r"(?: (?:(?:has|have|was|were) )?(?:occurred|made|happened|visible))?"
    r"|(?:almost )?nothing (?:has |is )?(?:changed|different)"
    rf"|unchanged|{_SUBJECT} (?:is|are|remains?|stays?|seems?|looks?) (?:the same|identical|unchanged)(?: as before)?"
)


def says_no_change(caption: str) -> bool:
    """Recognises a few plain English sentences."""
    return bool(_SAYS_SO.fullmatch(" ".join(re.findall(r"\w+", caption.lower()))))


def _captions_say_changed(pair: Pair) -> bool | None:
    captions = [caption for caption in pair.captions if caption.strip()]
    return 2 * sum(map(says_no_change, captions)) <= len(captions) if captions else None


def is_changed(pair: Pair) -> bool | None:
    """Captions may tell of more than a mask marks, so a captioned pair's type comes first."""
    if pair.unchanged or (pair.type and (pair.captions or not pair.has_regions)):
        return not pair.unchanged
    return pair.is_marked if pair.has_regions else _captions_say_changed(pair)


def denying_pairs(pairs: Sequence[Pair]) -> list[int]:
    """Finds the pairs whose captions say that nothing changed. An empty mask counts only if nothing else tells."""
    unchanged = [row for row, pair in enumerate(pairs) if is_changed(pair) is False]
    return [row for row in unchanged if pairs[row].unchanged or _captions_say_changed(pairs[row]) is False] or unchanged


def labelled_pairs(dataset: Dataset, split: str) -> list[Pair]:
    """A pair whose captions say that nothing changed teaches as much as an empty mask."""
    return [pair for pair in dataset.split(split) if pair.has_regions or is_changed(pair) is False]


def needs_no_words(pairs: list[Pair]) -> bool:
    """Whether only masks and boxes tell of these pairs' changes: no caption does."""
    is_described = any(not pair.unchanged and _captions_say_changed(pair) for pair in pairs)
    return not is_described and any(pair.has_regions for pair in pairs)
