"""Image Editing Request (Tan and others, ACL 2019). A caption is the request that led to the edit."""

from pathlib import Path

from r3net.artifacts.files import read_json
from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.annotations import checked_captions, expect, files_by_name, locate

FILES = {"train": "train.json", "val": "valid.json", "test": "test.json"}
LAYOUT = f"""{", ".join(FILES.values())}
images/, with the files that "img0" and "img1" name"""


def read(folder: Path) -> list[Pair]:
    files, images, pairs = {split: locate(folder, name) for split, name in FILES.items()}, files_by_name(folder), []
    for split, file in files.items():
        for number, entry in enumerate(expect(read_json(file), list, str(file)), 1):
            place = f"{file}, entry {number}"
            uid, *names = (
                expect(expect(entry, dict, place).get(key), str, f'{place}, "{key}"') for key in ("uid", "img0", "img1")
            )
            before, after = (images.get(Path(name).name, f"images/{name}") for name in names)
            pairs.append(Pair(uid, split, before, after, checked_captions(entry.get("sents"), f'{place}, "sents"')))
    return pairs
