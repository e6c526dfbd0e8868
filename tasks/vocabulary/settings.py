from dataclasses import dataclass


@dataclass(frozen=True)
class VocabularySettings:
    min_count: int = 1
    """Words seen less often in the training captions become unknown."""
    skeleton_size: int = 50
    """How many nouns, adjectives and verbs make the skeleton."""
