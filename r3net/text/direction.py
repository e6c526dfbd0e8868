"""Whether English words tell of something that came, or of something that went."""

import re
from collections.abc import Sequence

_CAME = (
    r"(?:re)?appear(?:s|ed|ing|ance)?|(?:re)?built|constructed|construction|erected|add(?:s|ed|ition|itions)?|new(?:ly)?"
    r"|placed|arrived|gain(?:s|ed)?|grown|growth|planted|emerge[sd]?|shows? up"
)
_WENT = (
    r"disappear(?:s|ed|ing|ance)?|gone|missing|remov(?:es?|ed|al|als)|demolish(?:ed)?|demolitions?|destroy(?:ed)?"
    r"|destruction|vanish(?:es|ed)?|loss(?:es)?|lost|cleared|felled|collapsed|deleted|no longer|torn down"
)
_WORDS = re.compile(rf"(?<![^\W_])(?:(?P<appeared>{_CAME})|(?P<gone>{_WENT}))(?![^\W_])", re.IGNORECASE)
# Before another noun, the name of a process is part of a thing's name, as in "construction site".
_COMPOUND = re.compile(r"\b(?:construction|demolition|destruction|growth|removal) (?!of\b)\w", re.IGNORECASE)


def directions_told(text: str) -> set[str]:
    """Some of "appeared" and "gone"."""
    return {str(found.lastgroup) for found in _WORDS.finditer(text)}


def direction_of(label: str | None) -> str | None:
    """Gives the direction of a label such as "built" or "tree_loss". One that only names a thing has none."""
    told = directions_told(label or "")
    return told.pop() if len(told) == 1 else None


def thing_of(label: str) -> str:
    """Gives the label without its direction: "tree" for "tree_loss", and nothing for "built"."""
    return label if _COMPOUND.search(label) else " ".join(re.findall(r"[^\W_]+", _WORDS.sub(" ", label)))


def opposite(label: str, labels: Sequence[str]) -> str | None:
    """What a label with a direction becomes when the dates are swapped, if just one of `labels` says that."""
    alike = [other for other in labels if direction_of(other) and thing_of(other).lower() == thing_of(label).lower()]
    others = [other for other in alike if direction_of(other) != direction_of(label)]
    return others[0] if len(others) == 1 else None
