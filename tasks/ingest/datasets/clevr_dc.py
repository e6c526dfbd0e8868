"""CLEVR-DC (Kim and others, ICCV 2021), in which the camera moves anywhere between the two images."""

from pathlib import Path

from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import SPLITS, Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, locate

LAYOUT = """bef/0.png, aft/0.png, …
captions.json, split.json"""


def read(folder: Path) -> list[Pair]:
    splits_file = locate(folder, "split.json")
    root, captions_file = splits_file.parent.relative_to(folder), locate(splits_file.parent, "captions.json")
    splits, captions = (expect(read_json(file), dict, str(file)) for file in (splits_file, captions_file))
    pairs = []
    for split in SPLITS:
        place = f'{splits_file}, "{split}"'
        for number in expect(splits.get(split), list, place):
            name = str(expect(number, int, place))
            said = checked_captions(captions.get(name), f'{captions_file}, "{name}"')
            padded = f"{number:06d}.png"  # as several papers' scripts rename the images
            file = padded if (folder / root / "bef" / padded).exists() else f"{name}.png"
            pairs.append(Pair(name, split, (root / "bef" / file).as_posix(), (root / "aft" / file).as_posix(), said))
    return pairs
