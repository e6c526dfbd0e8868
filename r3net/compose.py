"""Puts regions into words, for a model that learned from no captions."""

from collections import Counter
from collections.abc import Sequence

from r3net.no_change import DEFAULT_CAPTION
from r3net.regions import Region

NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve")
PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
MOST_PHRASES = 6


def _number(count: int) -> str:
    return NUMBERS[count] if count < len(NUMBERS) else f"{count:,}"


def place_of(box: Sequence[float], size: tuple[int, int]) -> str:
    column, row = (min(2, int(1.5 * (box[axis] + box[axis + 2]) / size[axis])) for axis in (0, 1))
    return PLACES[row][column]


def _counted(count: int, label: str | None) -> str:
    if label is None:
        return _number(count)
    if count == 1:
        return f"{'an' if label[0].lower() in 'aeiou' else 'a'} {label}"
    ending = "" if label.endswith("s") else "es" if label.endswith(("x", "ch", "sh")) else "s"
    return f"{_number(count)} {label}{ending}"


def compose(regions: Sequence[Region], size: tuple[int, int]) -> str:
    """As in "two changes: a short at the top left, and a spur in the middle"."""
    if not regions:
        return DEFAULT_CAPTION
    groups = Counter((region.label, place_of(region.box, size)) for region in regions).most_common(MOST_PHRASES)
    total = f"{_number(len(regions))} change{'s' * (len(regions) > 1)}"
    if len(groups) == 1 and groups[0][0][0] is None:
        return f"{total} {groups[0][0][1]}"
    phrases = [f"{_counted(count, label)} {place}" for (label, place), count in groups]
    if rest := len(regions) - sum(count for _, count in groups):
        phrases.append(f"{_number(rest)} more")
    if len(phrases) > 1:
        phrases[-1] = f"and {phrases[-1]}"
    return f"{total}: {', '.join(phrases)}"
