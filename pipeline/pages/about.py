"""What the page of `r3net serve` tells of its model, and the examples that it offers."""

import io
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from r3net import Captioner
from r3net.artifacts.bundle import read_bundle, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import kind_of
from r3net.artifacts.runs import read_run_data
from r3net.io.pictures.sources import Content
from r3net.rendering.example import example_pairs
from r3net.text.no_change import is_changed

WORDS = 12
DATASETS = {
    "demo": "rendered scenes of plain solids, and on no photograph",
    "demo_hard": "rendered scenes of plain solids, and on no photograph",
    "clevr_change": "CLEVR-Change: rendered scenes of plain solids",
    "spot_the_diff": "Spot-the-Diff: frames of surveillance video",
    "levir_cc": "LEVIR-CC: satellite images",
}
GENERAL = "This is the general model, which needs no training. It says “something” where it is unsure of a name."
NORMAL = "This model compares one image with images of how things should look. What varies among those is no change."
Example = tuple[Content, Content]


class About(NamedTuple):
    kind: str  # "general", "normal" or "trained"
    text: str
    examples: list[Example]
    origin: str = ""  # of the examples


def _trained_on(folder: Path) -> str:
    bundle, dataset = read_bundle(folder), read_run_settings(folder).get("dataset")
    text = f"This model was trained on {DATASETS.get(str(dataset), 'a custom set of image pairs')}."
    text += f" They were about {bundle.side:,} pixels across." if bundle.side else ""
    regions = bundle.parts.get("regions")
    if words := (regions.config["labels"] if regions else []) or bundle.vocabulary.skeleton:
        text += f" It speaks of: {', '.join(words[:WORDS])}."
    return f"{text} On other kinds of image, it is not to be trusted."


def _test_pairs(folder: Path) -> list[Example]:
    """Two changed ones and an unchanged one, if the model still lies in its run's folder, and its data is there."""
    with suppress(R3NetError, OSError):
        dataset, data = read_run_data(folder)
        pairs = dataset.split("test")
        changed, calm = ([pair for pair in pairs if (is_changed(pair) is not False) == kind] for kind in (True, False))
        paths = [
            [data / name for name in (pair.before, pair.after)]
            for pair in changed[len(changed) // 3 :: len(changed) // 3 + 1] + calm[:1]
        ]
        return [(Content(old.read_bytes(), old.name), Content(new.read_bytes(), new.name)) for old, new in paths]
    return []


def _as_file(image: Image.Image, name: str) -> Content:
    image.save(file := io.BytesIO(), "png")
    return Content(file.getvalue(), name)


def _rendered() -> list[Example]:
    pairs = enumerate(example_pairs(), 1)
    return [
        (_as_file(old, f"example{n}-before.png"), _as_file(new, f"example{n}-after.png")) for n, (old, new) in pairs
    ]


def describe_model(captioner: Captioner, folder: Path | None) -> About:
    if not captioner.predict.needs_before:
        return About("normal", NORMAL, [])
    if not folder or kind_of(folder) != "trained":
        return About("general", GENERAL, _rendered(), "rendered")
    found = _test_pairs(folder)
    return About("trained", _trained_on(folder), found or _rendered(), "from its test pairs" if found else "rendered")
