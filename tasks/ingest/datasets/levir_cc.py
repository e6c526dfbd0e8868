"""LEVIR-CC (Liu and others, 2022)."""

from collections import Counter
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, listed_images, locate, raw_captions

LAYOUT = """images/train/A/train_000001.png, images/train/B/train_000001.png, … and the same for val and test
LevirCCcaptions.json"""
RARE, UNKNOWN = 5, "unk"  # the authors' code puts one word for all that the whole file has no more often


def _as_published(sentences: list[dict[str, Any]], place: str) -> list[list[str]]:
    return [checked_captions(one.get("tokens"), f'{place}, "tokens"') for one in sentences]


def read(folder: Path, protocol: str = "plain") -> list[Pair]:
    file = locate(folder, "LevirCCcaptions.json")
    images, entries, pairs = file.parent.relative_to(folder) / "images", list(listed_images(file)), []
    tokens = [_as_published(sentences, place) for place, _, sentences in entries] if protocol == "published" else []
    counts = Counter(word for own in tokens for words in own for word in words)
    for row, (place, entry, sentences) in enumerate(entries):
        subfolder, name, split = (
            expect(entry.get(key), str, f'{place}, "{key}"') for key in ("filepath", "filename", "split")
        )
        if split not in SPLITS:
            raise R3NetError(f'{place}: "{split}" is not a split. {suggestion(split, SPLITS)}')
        if tokens:
            captions = [" ".join(word if counts[word] > RARE else UNKNOWN for word in words) for words in tokens[row]]
        else:
            captions = raw_captions(sentences, place)
        change = "change" if expect(entry.get("changeflag"), int, f'{place}, "changeflag"') else UNCHANGED
        before, after = ((images / subfolder / side / name).as_posix() for side in "AB")
        pairs.append(Pair(name, split, before, after, captions, change))
    return pairs
