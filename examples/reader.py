"""A reader for a folder of one's own. Use it with --dataset examples/reader.py:read --data-dir FOLDER.

train.json, val.json and test.json each hold {"name": ["a caption", …]}, for before/name.png and after/name.png.
"""

import json
from collections.abc import Iterator
from pathlib import Path

from r3net.plugins import Pair


def read(folder: Path) -> Iterator[Pair]:
    for split in ("train", "val", "test"):
        for name, captions in json.loads((folder / f"{split}.json").read_bytes()).items():
            yield Pair(name, folder / "before" / f"{name}.png", folder / "after" / f"{name}.png", captions, split)
