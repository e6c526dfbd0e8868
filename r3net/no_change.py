"""Tells which pairs show no change, where a dataset's `type` does not."""

import re

from r3net.artifacts.pairs import Pair

DEFAULT_CAPTION = "no change"
_SUBJECT = r"(?:the |both |these )?(?:two )?(?:\w+|they)"
_SAYS_SO = re.compile(
    r"(?:there (?:is|are|was|were) )?(?:almost )?no (?:visible |obvious |significant )?(?:change|difference)s?"
    r"(?: (?:(?:has|have|was|were) )?(?:occurred|made|happened|visible))?"
    r"|(?:almost )?nothing (?:has |is )?(?:changed|different)"
    rf"|unchanged|{_SUBJECT} (?:is|are|remains?|stays?|seems?|looks?) (?:the same|identical|unchanged)(?: as before)?"
)


def says_no_change(caption: str) -> bool:
    """For a few plain English sentences."""
    return bool(_SAYS_SO.fullmatch(" ".join(re.findall(r"\w+", caption.lower()))))


def is_changed(pair: Pair, is_marked: bool | None = None) -> bool | None:
    """By its type, else by its captions, else by whether its mask or boxes mark anything."""
    if pair.type:
        return not pair.unchanged
    if captions := [caption for caption in pair.captions if caption.strip()]:
        return 2 * sum(map(says_no_change, captions)) <= len(captions)
    return is_marked
