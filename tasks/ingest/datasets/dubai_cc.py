"""Dubai-CC (Hoxha and others, 2022)."""

from pathlib import Path

from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.annotations import expect, listed_images, locate, raw_captions

CAPTIONS, IMAGES = "description_jsontr_te_val", "imgs_tiles/RGB"
PREFIXES = {"train": "Train", "val": "Validation", "test": "Test"}
LAYOUT = f"""{CAPTIONS}/Train_….json, Validation_….json, Test_….json
{IMAGES}/500_2000/ and 500_2010/"""


def read(folder: Path) -> list[Pair]:
    pairs = []
    for split, prefix in PREFIXES.items():
        file = locate(folder, f"{CAPTIONS}/{prefix}_*.json")
        images = file.parents[1].relative_to(folder) / IMAGES
        for place, entry, sentences in listed_images(file):
            name = expect(entry.get("filename"), str, f'{place}, "filename"')
            before, after = (
                (images / f"500_{year}" / name.replace("2000", year)).as_posix() for year in ("2000", "2010")
            )
            pairs.append(Pair(name, split, before, after, raw_captions(sentences, place)))
    return pairs
