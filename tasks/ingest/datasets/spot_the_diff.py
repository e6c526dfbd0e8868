"""Spot-the-Diff (Jhamtani and Berg-Kirkpatrick, EMNLP 2018)."""

import os
from pathlib import Path

from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import SPLITS, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, locate

IMAGES = "resized_images"
LAYOUT = f"""annotations/train.json, val.json, test.json
{IMAGES}/400.png, 400_2.png, …"""


def _images_by_name(folder: Path) -> dict[str, str]:
    """The image archive may unpack under any name."""
    found: dict[str, str] = {}
    for parent, children, names in os.walk(folder, followlinks=True):
        children.sort(key=lambda child: (child != IMAGES, child))
        relative = Path(parent).relative_to(folder)
        for name in names:
            found.setdefault(name, (relative / name).as_posix())
    return found


def read(folder: Path) -> list[Pair]:
    files = {split: locate(folder, f"annotations/{split}.json") for split in SPLITS}
    images, pairs = _images_by_name(folder), []
    for split, file in files.items():
        captions: dict[str, list[str]] = {}  # entries with one id are one pair
        for number, entry in enumerate(expect(read_json(file), list, str(file)), 1):
            place = f"{file}, entry {number}"
            image_id = expect(entry, dict, place).get("img_id")
            image_id = expect(str(image_id) if isinstance(image_id, int) else image_id, str, f'{place}, "img_id"')
            captions.setdefault(image_id, []).extend(checked_captions(entry.get("sentences"), f'{place}, "sentences"'))
        for image_id, sentences in captions.items():
            before, after = (images.get(name, f"{IMAGES}/{name}") for name in (f"{image_id}.png", f"{image_id}_2.png"))
            pairs.append(Pair(image_id, split, before, after, sentences))
    return pairs
