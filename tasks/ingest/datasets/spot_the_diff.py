"""Spot-the-Diff (Jhamtani and Berg-Kirkpatrick, EMNLP 2018)."""

from contextlib import suppress
from pathlib import Path

from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import SPLITS, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, files_by_name, locate
from r3net.tasks.ingest.settings import JOINED_WORDS

IMAGES = "resized_images"
LAYOUT = f"""annotations/train.json, val.json, test.json
{IMAGES}/400.png, 400_2.png, …"""


def _annotations(folder: Path, split: str) -> Path:
    """Other projects keep them beside the images' folder."""
    with suppress(FileNotFoundError):
        return locate(folder, f"annotations/{split}.json")
    try:
        return locate(folder, f"{split}.json")
    except FileNotFoundError:
        raise FileNotFoundError(f"annotations/{split}.json") from None


def _joined(sentences: list[str]) -> list[str]:
    """Makes one caption of all that anyone wrote of a pair, as CARD does (Tu and others, ACL 2024)."""
    return [" ".join(" ".join(sentences).split()[:JOINED_WORDS])]


def read(folder: Path, protocol: str = "plain") -> list[Pair]:
    files = {split: _annotations(folder, split) for split in SPLITS}
    images, pairs = files_by_name(folder, IMAGES), []
    for split, file in files.items():
        captions: dict[str, list[str]] = {}  # entries with one id are one pair
        for number, entry in enumerate(expect(read_json(file), list, str(file)), 1):
            place = f"{file}, entry {number}"
            image_id = expect(entry, dict, place).get("img_id")
            image_id = expect(str(image_id) if isinstance(image_id, int) else image_id, str, f'{place}, "img_id"')
            captions.setdefault(image_id, []).extend(checked_captions(entry.get("sentences"), f'{place}, "sentences"'))
        for image_id, sentences in captions.items():
            before, after = (images.get(name, f"{IMAGES}/{name}") for name in (f"{image_id}.png", f"{image_id}_2.png"))
            pairs.append(
                Pair(image_id, split, before, after, _joined(sentences) if protocol == "multi_change" else sentences)
            )
    return pairs
