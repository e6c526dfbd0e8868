"""Which shard holds each image's features."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from r3net.artifacts.digests import digest_value
from r3net.artifacts.files import read_versioned, write_json
from r3net.artifacts.recipe import Recipe

FORMAT = 1
FILE, ORIGINS = "index.json", "origins.json"
# An edited image leaves one shard, which may merge to 255 images, and joins one, which may split at 256.
SHARD_IMAGES = 255


def split_into_shards(images: Iterable[str]) -> list[list[str]]:
    """Halves the range of digests until each part is small enough, so a shard depends on no image outside it."""

    def halve(digests: list[str], low: int, high: int) -> list[list[str]]:
        if len(digests) <= SHARD_IMAGES:
            return [digests] if digests else []
        middle = (low + high) // 2
        cut = bisect_left(digests, f"{middle:064x}")
        return halve(digests[:cut], low, middle) + halve(digests[cut:], middle, high)

    return halve(sorted(set(images)), 0, 2**256)


def backbone_inputs(inputs: dict[str, Any]) -> dict[str, Any]:
    """An index's or a shard's inputs, without the images."""
    return {name: value for name, value in inputs.items() if name not in ("images", "shard")}


def shard_recipes(index: Recipe, images: Iterable[str]) -> list[tuple[Recipe, list[str]]]:
    """Shards are cache entries beside their index, with the same recipe for fewer images."""
    inputs = backbone_inputs(index.inputs)
    return [(replace(index, inputs=inputs | {"shard": digest_value(part)}), part) for part in split_into_shards(images)]


def write_index(folder: Path, shards: dict[str, list[str]]) -> None:
    """`shards` maps a shard's key to the digests of its images, row by row."""
    write_json(folder / FILE, {"format": FORMAT, "shards": shards}, indent=None)


def read_index(folder: Path) -> dict[Path, list[str]]:
    return {folder.parent / key: images for key, images in read_versioned(folder / FILE, FORMAT)["shards"].items()}


def write_origins(folder: Path, origins: dict[str, str]) -> None:
    """Image → the code that first made its features. Later code that makes the same features inherits that name."""
    write_json(folder / ORIGINS, {"format": FORMAT, "origins": origins}, indent=None)


def read_origins(folder: Path) -> dict[str, str]:
    return dict(read_versioned(folder / ORIGINS, FORMAT)["origins"])
