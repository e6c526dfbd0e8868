"""What a mask's values and a tool's class names mean: `--mask-classes`."""

import math
import re

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import UNCHANGED

NONE, IGNORE, CHANGE = UNCHANGED, "ignore", "change"
UNCHANGED_NAMES = re.compile(r"none|unchanged|(?:no|not|non|un)[\W_]*changed?s?|distractor")
RESERVED = {
    NONE: re.compile(rf"{UNCHANGED_NAMES.pattern}|_*background_*"),
    IGNORE: re.compile(r"_*ignored?_*|unlabell?ed"),
    CHANGE: re.compile(r"changed?"),
}
CONTROLS = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x1f\x7f-\x9f\ud800-\udfff]")  # with a terminal's colour codes
EXAMPLE = '--mask-classes "0=none,1=built,2=demolished,255=ignore"'
MOST_LABELS, LONGEST_LABEL = 1000, 100
MOST_CLASSES = 254  # of one mask, which is stored as bytes

Key = float | str  # a number, a colour as "#rrggbb", or a name in lower case


def as_key(text: str) -> Key:
    text = " ".join(text.split()).casefold()
    if colour := re.fullmatch("#([0-9a-f]{2})([0-9a-f]{2})([0-9a-f]{2})", text):
        return float(int(colour[1], 16)) if len(set(colour.groups())) == 1 else text
    try:
        return number if math.isfinite(number := float(text)) else text
    except ValueError:
        return text


def plain_name(text: str) -> str:
    """Other spellings of the reserved names become those."""
    name = " ".join(text.split())
    return next((word for word, spellings in RESERVED.items() if spellings.fullmatch(name.casefold())), name)


def parse_classes(text: str) -> dict[Key, str]:
    classes: dict[Key, str] = {}
    spellings: dict[str, str] = {}
    for item in filter(str.strip, re.split("[,;]", text)):
        value, _, name = (part.strip() for part in item.partition("="))
        if not value or not name or "=" in name or len(name) > LONGEST_LABEL:
            raise ValueError(f'--mask-classes has "{item.strip()}", which is not VALUE=NAME. Write it as {EXAMPLE}')
        if value.startswith("#") and not re.fullmatch("#[0-9a-fA-F]{6}", value):
            raise ValueError(f"--mask-classes has the colour {value}. Give it six hexadecimal digits, as in #804020")
        name = spellings.setdefault(plain_name(name).casefold(), plain_name(name))
        if classes.setdefault(as_key(value), name) != name:
            raise ValueError(f"--mask-classes gives {value} two names. Keep one")
    if len(set(classes.values())) > MOST_CLASSES:
        raise ValueError(f"--mask-classes may name {MOST_CLASSES} classes. Merge some")
    return classes


class Spellings:
    """Labels that differ only in letter case or spacing are one, spelled as it was first met."""

    def __init__(self) -> None:
        self.first: dict[str, str] = {}

    def __call__(self, text: str | None, place: str) -> str | None:
        label = " ".join(CONTROLS.sub(" ", text or "").split())
        label = label and self.first.setdefault(label.casefold(), label)
        if len(self.first) > MOST_LABELS or len(label) > LONGEST_LABEL:
            raise R3NetError(
                f"{place}: the limits are {MOST_LABELS:,} labels, of {LONGEST_LABEL} characters. Merge or shorten them."
            )
        return label or None


class Naming:
    """Leads from a class as a tool wrote it to a label, `NONE`, `IGNORE`, or None for a change with no label."""

    def __init__(self, classes: dict[Key, str]) -> None:
        self.classes, self.spelled = classes, Spellings()

    def __call__(self, text: str | None, place: str) -> str | None:
        name = self.classes.get(as_key(text or "")) or plain_name(text or "")
        return None if name == CHANGE else self.spelled(f"class {name}" if name.isdecimal() else name, place)
