"""Judges a caption of a rendered scene against the facts of its change."""

from typing import Any

from r3net.rendering.demo.captions import SYNONYMS
from r3net.rendering.demo.scene import COLORS, MATERIALS, RADII, SHAPES

MEANINGS = {word: meaning for meaning, words in SYNONYMS.items() for word in words}
PROPERTIES = {"size": tuple(RADII), "color": tuple(COLORS), "material": MATERIALS, "shape": SHAPES}
PROPERTY_OF = {value: name for name, values in PROPERTIES.items() for value in values}
CUES = {
    "add": ("added", "appeared"),
    "drop": ("missing", "disappeared", "removed"),
    "move": ("moved", "place"),
    "becomes": ("became", "turned", "changed"),
}


def claims(caption: str) -> dict[str, str]:
    """What a normalised caption states. One that contradicts itself states nothing."""
    words = [MEANINGS.get(word, word) for word in caption.split()]
    shape = next((place for place, word in enumerate(words) if word in SHAPES), None)
    changes = [change for change, cues in CUES.items() if set(cues) & set(words)]
    if shape is None or len(changes) != 1:
        return {}
    stated = {"change": changes[0]}
    for word in words[: shape + 1]:
        if word in PROPERTY_OF and stated.setdefault(PROPERTY_OF[word], word) != word:
            return {}
    if stated["change"] == "becomes":
        outcomes = [word for word in words[shape + 1 :] if word in PROPERTY_OF]
        if len(outcomes) != 1:
            return {}
        stated |= {"change": PROPERTY_OF[outcomes[0]], "becomes": outcomes[0]}
    return stated


def is_right(caption: str, facts: dict[str, Any]) -> bool:
    """It names the kind of change, and the object's colour and shape, which no other object shares."""
    stated = claims(caption)
    return all(stated.get(name) == facts[name] for name in ("change", "color", "shape"))


def is_wholly_right(caption: str, facts: dict[str, Any]) -> bool:
    """It is right, and so is any size, material or outcome that it gives."""
    return is_right(caption, facts) and all(facts.get(name) == value for name, value in claims(caption).items())
