"""LEVIR-CC (Liu and others, 2022)."""

from pathlib import Path

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, locate

LAYOUT = """images/train/A/train_000001.png, images/train/B/train_000001.png, … and the same for val and test
LevirCCcaptions.json"""


def read(folder: Path) -> list[Pair]:
    file = locate(folder, "LevirCCcaptions.json")
    images, pairs = file.parent.relative_to(folder) / "images", []
    entries = expect(expect(read_json(file), dict, str(file)).get("images"), list, f'{file}, "images"')
    for number, entry in enumerate(entries, 1):
        place = f"{file}, image {number}"
        expect(entry, dict, place)
        subfolder, name, split = (
            expect(entry.get(key), str, f'{place}, "{key}"') for key in ("filepath", "filename", "split")
        )
        if split not in SPLITS:
            raise R3NetError(f'{place}: "{split}" is not a split. {suggestion(split, SPLITS)}')
        sentences = expect(entry.get("sentences"), list, f'{place}, "sentences"')
        captions = checked_captions(
            [expect(sentence, dict, place).get("raw") for sentence in sentences], f'{place}, "raw"'
        )
        change = "change" if expect(entry.get("changeflag"), int, f'{place}, "changeflag"') else UNCHANGED
        before, after = ((images / subfolder / side / name).as_posix() for side in "AB")
        pairs.append(Pair(name, split, before, after, [caption.strip() for caption in captions], change))
    return pairs
