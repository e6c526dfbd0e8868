"""Says a change in several ways."""

import random
from typing import Any

SYNONYMS = {
    "small": ("small", "tiny"),
    "large": ("large", "big"),
    "rubber": ("rubber", "matte"),
    "metal": ("metal", "shiny"),
    "cube": ("cube", "block"),
    "sphere": ("sphere", "ball"),
}
_BECOMES = ("the {} became {becomes}", "the {} turned {becomes}", "the {} changed to {becomes}")
SENTENCES = {
    "color": _BECOMES,
    "material": _BECOMES,
    "add": ("the {} has been added", "the {} has appeared", "someone added the {}"),
    "drop": ("the {} is missing", "the {} has disappeared", "someone removed the {}"),
    "move": ("the {} moved", "the {} is in a different place", "someone moved the {}"),
}
UNCHANGED = (
    "nothing has changed",
    "there is no change",
    "the scene is the same",
    "the two images show the same objects",
    "no difference can be seen",
)


def describe(rng: random.Random, facts: dict[str, Any], count: int = 5) -> list[str]:
    """Distinct captions. Each names the colour and the shape, and may add size and material."""

    def say(word: str) -> str:
        return rng.choice(SYNONYMS.get(word, (word,)))

    captions: list[str] = []
    while len(captions) < count:
        parts = [part for part in ("size", "color", "material") if part == "color" or rng.random() < 0.5]
        name = " ".join(say(facts[part]) for part in [*parts, "shape"])
        caption = rng.choice(SENTENCES[facts["change"]]).format(name, becomes=say(facts.get("becomes", "")))
        if caption not in captions:
            captions.append(caption)
    return captions
