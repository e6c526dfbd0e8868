"""Splits a dataset that names no splits, about 8:1:1."""

import unicodedata
from collections import Counter

from r3net.artifacts.digests import digest_value
from r3net.artifacts.pairs import SPLITS, Pair
from r3net.tasks.ingest.leaks import reference_images

BY_DIGIT = ["train"] * 8 + ["val", "test"]


def _hashed(key: str) -> int:
    return int(digest_value(unicodedata.normalize("NFC", key)), 16)


def with_splits(pairs: list[Pair]) -> list[Pair]:
    """Splits the pairs by a hash of the group, else of the before image's path, so added rows hardly move a pair."""
    listed = {(pair.before, pair.after) for pair in pairs}
    references = reference_images(listed)
    groups = {frozenset((pair.before, pair.after)): pair.group for pair in pairs if pair.group}

    def key(pair: Pair) -> str:
        sides = sorted((pair.before, pair.after)) if (pair.after, pair.before) in listed else [pair.before, pair.after]
        return pair.group or groups.get(frozenset(sides)) or min(sides, key=references.__contains__)

    sizes = Counter(map(key, pairs))
    splits = {name: BY_DIGIT[_hashed(name) % len(BY_DIGIT)] for name in sizes}
    for empty in (split for split in SPLITS if split not in splits.values()):  # by chance, among few groups
        fullest, count = Counter(splits.values()).most_common(1)[0] if splits else ("", 0)
        if count > 1:
            splits[min((name for name in splits if splits[name] == fullest), key=lambda n: (sizes[n], _hashed(n)))] = (
                empty
            )
    return [pair._replace(split=splits[key(pair)]) for pair in pairs]


def with_all_splits(pairs: list[Pair]) -> list[Pair]:
    """Many datasets are published without a validation or a test split. A tenth of training then becomes it."""
    for split in (split for split in SPLITS[1:] if all(pair.split != split for pair in pairs)):
        train = sorted((pair.id for pair in pairs if pair.split == "train"), key=_hashed)
        moved = set(train[: min(max(1, len(train) // len(BY_DIGIT)), len(train) - 1)])
        note = f"are taken from train for {split}, which has no folder"
        pairs = [pair._replace(split=split, note=pair.note or note) if pair.id in moved else pair for pair in pairs]
    return pairs
