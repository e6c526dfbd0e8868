"""The names that the general model can give, and SigLIP's vectors of them, which ship with it."""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from r3net.predictors.general.words import unit

NAMES, VECTORS = (Path(__file__).with_name(f"names.{ending}") for ending in ("txt", "safetensors"))
TEMPLATES = ("a photo of a {}.",)
FROM_ABOVE = ("a satellite image.", "an aerial photo, taken from straight above.")
VIEWS = (*FROM_ABOVE, "a photo.", "a photo of a room.", "a photo of an object.", "a photo of a street.", "a drawing.")
LAND_TEMPLATES = ("a satellite image of {}.", "an aerial photo of {}.")
# Each kind of land, with what finds it. What a season turns into one another is one kind.
LAND_KINDS = {
    "forest": ("forest", "leafless trees"),
    "open ground": ("grass", "farmland", "bare ground", "sand", "dry scrubland"),
    "water": ("a lake", "a river", "the sea", "muddy flood water"),
    "mud": ("a mudflow", "a landslide"),
    "burnt ground": ("burnt ground after a wildfire", "ash and charred ground"),
    "snow": ("snow",),
    "cloud": ("clouds", "haze"),
    "darkness": ("darkness",),
    "building": ("houses", "large buildings", "roofs"),
    "road": ("a road", "a parking lot"),
    "construction site": ("a construction site",),
    "solar panel": ("solar panels",),
    "boat": ("boats",),
    "airplane": ("airplanes",),
}
LAND = [words for kind in LAND_KINDS.values() for words in kind]
# Without these, the vocabulary's own word would be a rival of the one that is looked for.
SYNONYMS = {
    "aeroplane": "airplane",
    "aircraft": "airplane",
    "bike": "bicycle",
    "block": "box",
    "cattle": "cow",
    "furniture": "piece of furniture",
    "human": "person",
    "jewellery": "jewelry",
    "lorry": "truck",
    "luggage": "bag",
    "pet": "animal",
    "plane": "airplane",
    "pool": "swimming pool",
    "river": "water",
    "screen": "monitor",
    "street": "road",
    "structure": "building",
}


class Noun(NamedTuple):
    name: str
    broader: str  # empty if it has none
    grade: str  # "frequent", "common", "rare", "surface" or "nothing"


@cache
def nouns() -> list[Noun]:
    found, grade = [], ""
    for line in NAMES.read_text("utf-8").splitlines():
        if line.startswith("["):
            grade = line.strip("[]")
        elif line and not line.startswith("#"):
            found.append(Noun(*line.partition(" > ")[::2], grade))
    return found


@cache
def noun_vectors() -> np.ndarray:
    """(nouns, channels). The file has them as bytes, each row at its own scale."""
    return unit(load_file(VECTORS)["vectors"].astype(np.float32))


@cache
def view_vectors() -> np.ndarray:
    return unit(load_file(VECTORS)["views"].astype(np.float32))


@cache
def land_vectors() -> np.ndarray:
    return unit(load_file(VECTORS)["land"].astype(np.float32))
