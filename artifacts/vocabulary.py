"""`vocabulary.json`, the words and the skeleton with their counts, and `labels.json`, each pair's skeleton words."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from r3net.artifacts.files import read_versioned, write_json

FORMAT = 1
FILE = "vocabulary.json"
LABELS = "labels.json"
SPECIAL_WORDS = ["<pad>", "<unk>", "<start>", "<end>"]


@dataclass(frozen=True)
class Vocab:
    words: list[str]  # a word's place is its token, so the special words come first
    skeleton: list[str]

    @property
    def has_words(self) -> bool:
        return len(self.words) > len(SPECIAL_WORDS)


def write_vocabulary(
    folder: Path, statistics: dict[str, Any], counts: dict[str, int], tags: dict[str, str], labels: list[list[str]]
) -> None:
    """`counts` has the kept words and `tags` the skeleton words, both in order."""
    skeleton = {word: {"tag": tag, "count": counts[word]} for word, tag in tags.items()}
    content = {"format": FORMAT, "statistics": statistics, "skeleton": skeleton}
    write_json(folder / FILE, content | {"special_words": SPECIAL_WORDS, "words": counts})
    rows = ",\n".join(json.dumps(words, ensure_ascii=False) for words in labels)
    (folder / LABELS).write_text(f'{{"format": {FORMAT}, "labels": [\n{rows}\n]}}\n', encoding="utf-8")


def read_vocabulary(folder: Path) -> Vocab:
    content = read_versioned(folder / FILE, FORMAT)
    return Vocab([*content["special_words"], *content["words"]], list(content["skeleton"]))


def read_statistics(folder: Path) -> dict[str, Any]:
    return dict(read_versioned(folder / FILE, FORMAT)["statistics"])


def read_labels(folder: Path) -> list[list[str]]:
    """Gives the labels in the order of the training pairs. Ids may be paths, and renaming a file must not retrain."""
    return list(read_versioned(folder / LABELS, FORMAT)["labels"])
