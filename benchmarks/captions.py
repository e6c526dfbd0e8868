"""Changes to write captions about, with no scene behind them."""

import random

from r3net.rendering.demo.changes import CHANGES
from r3net.tasks.score.facts import PROPERTIES


def random_facts(rng: random.Random, scene: int) -> dict[str, str]:
    change = CHANGES[scene % len(CHANGES)]
    facts = {name: rng.choice(values) for name, values in PROPERTIES.items()}
    return facts | {
        "change": change,
        "becomes": rng.choice(PROPERTIES["material" if change == "material" else "color"]),
    }
