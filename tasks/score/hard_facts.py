"""Judges a caption of a `demo_hard` scene, where colour and shape may fit several solids."""

import re
from typing import Any

from r3net.rendering.demo.scene import COLORS, SHAPES
from r3net.rendering.demo_hard.captions import fits
from r3net.rendering.demo_hard.relations import PHRASES
from r3net.tasks.score import facts as plain

RELATION = re.compile(rf" ({'|'.join(PHRASES)}) the ({'|'.join(COLORS)}) ({'|'.join(SHAPES)})\b")


def split_relation(caption: str) -> tuple[str, list[str] | None]:
    """A normalised caption without its first referring expression, and that expression."""
    caption = " ".join(plain.MEANINGS.get(word, word) for word in caption.split())
    found = RELATION.search(caption)
    return RELATION.sub("", caption, count=1), list(found.groups()) if found else None


def is_right(caption: str, facts: dict[str, Any]) -> bool:
    """It names the kind of change, and the solid's colour and shape. Among twins, the rest must single it out."""
    rest, relation = split_relation(caption)
    details = {name: value for name, value in plain.claims(rest).items() if name in plain.PROPERTIES}
    fitting = [solid for solid in [facts, *facts["twins"]] if fits(solid, details, relation)]
    return plain.is_right(rest, facts) and (not facts["twins"] or fitting == [facts])


def is_wholly_right(caption: str, facts: dict[str, Any]) -> bool:
    """It is right, and so is any size, material, outcome or relation that it gives."""
    rest, relation = split_relation(caption)
    return is_right(caption, facts) and plain.is_wholly_right(rest, facts) and fits(facts, {}, relation)
