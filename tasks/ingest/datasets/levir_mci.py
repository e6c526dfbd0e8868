"""LEVIR-MCI (Liu and others, 2024): LEVIR-CC, with a mask of changed roads and buildings for each pair."""

from pathlib import Path, PurePosixPath

from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.datasets import levir_cc

LAYOUT = f"""{levir_cc.LAYOUT}
images/train/label/train_000001.png, …"""


def _with_mask(pair: Pair) -> Pair:
    after = PurePosixPath(pair.after)
    return pair._replace(mask=str(after.parents[1] / "label" / after.name), places=[f"pair {pair.id}"])


def read(folder: Path, protocol: str = "plain") -> list[Pair]:
    return list(map(_with_mask, levir_cc.read(folder, protocol)))


def is_in(folder: Path) -> bool:
    places = (folder, folder.parent)
    return any(
        (place / "LevirCCcaptions.json").exists() and (place / "images/train/label").is_dir() for place in places
    )
