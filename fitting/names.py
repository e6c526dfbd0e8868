"""Writes SigLIP's vectors of the general model's names, so that users need no text network for them."""

import numpy as np
from safetensors.numpy import save

from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.vocabulary import LAND, LAND_TEMPLATES, TEMPLATES, VECTORS, VIEWS, nouns


def as_bytes(vectors: np.ndarray) -> np.ndarray:
    return (127 * vectors / np.abs(vectors).max(1, keepdims=True)).round().astype(np.int8)


def main() -> None:
    encoders = Encoders()
    names, views = encoders.words([noun.name for noun in nouns()], TEMPLATES), encoders.words(VIEWS, ["{}"])
    land = encoders.words(LAND, LAND_TEMPLATES)
    VECTORS.write_bytes(save({"vectors": as_bytes(names), "views": as_bytes(views), "land": as_bytes(land)}))


if __name__ == "__main__":
    main()
