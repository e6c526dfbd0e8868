"""Says a change in several ways, each of which fits one solid alone."""

import random
from typing import Any

from r3net.rendering.demo.captions import SENTENCES, SYNONYMS

COUNT, TRIES = 5, 100
DETAIL_SHARE, RELATION_SHARE = 0.5, 0.3


def fits(solid: dict[str, Any], details: dict[str, str], relation: list[str] | None) -> bool:
    return all(solid[name] == value for name, value in details.items()) and relation in [None, *solid["relations"]]


def describe(rng: random.Random, facts: dict[str, Any], keypoints: list[list[str]]) -> list[str]:
    """Distinct captions, or none if the solid can't be told from its twins."""

    def say(*words: str) -> str:
        return " ".join(rng.choice(SYNONYMS.get(word, (word,))) for word in words)

    captions: list[str] = []
    for _ in range(TRIES):
        parts = [part for part in ("size", "color", "material") if part == "color" or rng.random() < DETAIL_SHARE]
        details = {part: facts[part] for part in [*parts, "shape"]}
        relation = rng.choice(keypoints) if keypoints and rng.random() < RELATION_SHARE else None
        if any(fits(twin, details, relation) for twin in facts["twins"]):
            continue
        name = say(*details.values()) + (f" {relation[0]} the {say(*relation[1:])}" if relation else "")
        caption = rng.choice(SENTENCES[facts["change"]]).format(name, becomes=say(facts.get("becomes", "")))
        if caption not in captions:
            captions.append(caption)
        if len(captions) == COUNT:
            return captions
    return []
