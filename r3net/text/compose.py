"""Puts changes into words, for the general model and for a model that learned from no captions."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from r3net.regions.change import Change
from r3net.regions.detections import Detections
from r3net.text.direction import direction_of, thing_of
from r3net.text.no_change import DEFAULT_CAPTION
from r3net.text.nouns import UNCOUNTED, counted, is_plural, number, singular

PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)
MOST_PHRASES, MOST_TOLD = 6, 3
CLOUD = "cloud hides part of the ground"
VERBS = {"appeared": ("appeared",) * 2, "gone": ("is gone", "are gone"), "changed": ("changed",) * 2}


def place_of(box: Sequence[float], size: tuple[int, int]) -> str:
    column, row = (min(2, int(1.5 * (box[axis] + box[axis + 2]) / size[axis])) for axis in (0, 1))
    return PLACES[row][column]


def _listed(phrases: list[str]) -> str:
    return ", ".join([*phrases[:-1], f"and {phrases[-1]}"] if len(phrases) > 1 else phrases)


def _where(change: Change, size: tuple[int, int]) -> str:
    return change.place or place_of(change.after_box or change.before_box or (0, 0, *size), size)


def _some(change: Change) -> str:
    return counted(1, change.label) if change.label else " ".join(filter(None, ["something", change.colour]))


def _the(change: Change) -> str:
    return f"the {singular(change.label)}" if change.label else _some(change)


def _heading(change: Change) -> str:
    assert change.before_box
    assert change.after_box
    across, down = (sum(change.after_box[axis::2]) - sum(change.before_box[axis::2]) for axis in (0, 1))
    return ("to the left", "to the right")[across > 0] if abs(across) >= abs(down) else ("up", "down")[down > 0]


def _one(change: Change, size: tuple[int, int]) -> str:
    if change.kind == "moved":
        return f"{_the(change)} moved {change.place or _heading(change)}"
    if change.kind == "recoloured":
        thing = _the(change) if change.label else f"something {_where(change, size)}"
        return f"{thing} turned from {change.was} to {change.colour}"
    if change.kind == "replaced":
        if change.was in UNCOUNTED and change.label in UNCOUNTED:
            return f"{change.was} became {change.label} {_where(change, size)}"
        if not change.was:
            return f"something {_where(change, size)} was replaced by {_some(change)}"
        return f"the {singular(change.was)} {'were' if is_plural(change.was, 1) else 'was'} replaced by {_some(change)}"
    if change.kind == "changed" and not change.label:  # its colour is as likely the ground's
        return f"something changed {_where(change, size)}"
    verb = VERBS[change.kind][bool(change.label and is_plural(change.label, 1))]
    return f"{_the(change) if change.kind == 'changed' else _some(change)} {verb} {_where(change, size)}"


def _several(changes: list[Change], size: tuple[int, int]) -> str:
    """Words changes of one kind and label."""
    if changes[0].kind == "replaced":
        return _one(replace(changes[0], place="in several places"), size)
    if changes[0].kind == "moved":
        headings = set(map(_heading, changes))
        return f"{counted(len(changes), changes[0].label or 'thing')} moved" + f" {min(headings)}" * (
            len(headings) == 1
        )
    has_colour = len({one.colour for one in changes}) == 1 and changes[0].kind != "changed"
    first = changes[0] if has_colour else replace(changes[0], colour=None)
    places = list(dict.fromkeys(_where(one, size) for one in changes))
    is_many = bool(first.label and is_plural(first.label, len(changes)))
    where = " and ".join(places) if len(places) < 3 else f"in {'several' if is_many else number(len(changes))} places"
    return f"{counted(len(changes), first.label) if first.label else _some(first)} {VERBS[first.kind][is_many]} {where}"


def tell(changes: Sequence[Change], size: tuple[int, int]) -> str:
    """Words the first three things, as in "the mug moved to the left, and two cars are gone at the top"."""
    groups: dict[object, list[Change]] = defaultdict(list)
    for place, change in enumerate(changes):
        is_alone = change.kind == "recoloured" or (change.kind == "replaced" and change.was not in UNCOUNTED)
        groups[place if is_alone else (change.kind, change.label, change.was)].append(change)
    told = list(groups.values())[:MOST_TOLD]
    phrases = [_several(group, size) if group[1:] else _one(group[0], size) for group in told]
    rest = len(changes) - sum(map(len, told))
    return (
        _listed(phrases) + f" (and {number(rest)} more change{'s' * (rest > 1)})" * bool(rest)
        if changes
        else DEFAULT_CAPTION
    )


def none_changed(names: Sequence[str]) -> str:
    """Other things may have changed, so it does not say that nothing did."""
    if len(names) > MOST_TOLD:
        return "none of the things looked for changed"
    return f"no {' or '.join(map(singular, names))} changed" if names else DEFAULT_CAPTION


def _of_class(change: Change) -> Change:
    """A trained model's class, such as "built" or "tree_loss", may be no thing's name."""
    return replace(change, label=thing_of(change.label or "") or None) if direction_of(change.label) else change


def compose(detections: Detections, size: tuple[int, int]) -> str:
    """Words things, or else regions, as in "two changes: a short at the top left, and a spur in the middle"."""
    regions = detections.regions
    if detections.has_things or not regions:
        return tell(detections.changes, size)
    if any(region.change in ("appeared", "gone") for region in regions):
        return tell(list(map(_of_class, detections.changes)), size)
    groups = Counter((region.label, place_of(region.box, size)) for region in regions).most_common(MOST_PHRASES)
    total = f"{number(len(regions))} change{'s' * (len(regions) > 1)}"
    if len(groups) == 1 and groups[0][0][0] is None:
        return f"{total} {groups[0][0][1]}"
    phrases = [f"{counted(count, label) if label else number(count)} {place}" for (label, place), count in groups]
    if rest := len(regions) - sum(count for _, count in groups):
        phrases.append(f"{number(rest)} more")
    return f"{total}: {_listed(phrases)}"


def sentence(detections: Detections, size: tuple[int, int], no_change: str, doubt: str | None) -> str:
    if not detections:
        return f"can't tell: {doubt}" if doubt else no_change
    return compose(detections, size) + f"; {CLOUD}" * (doubt == CLOUD)
