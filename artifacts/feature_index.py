"""Which shard holds each image's features."""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from artifacts.digests import digest_value
from artifacts.files import read_versioned, write_json
from artifacts.jobs import Recipe

FORMAT = 1
FILE = "index.json"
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


def shard_recipes(index: Recipe, images: Iterable[str]) -> list[tuple[Recipe, list[str]]]:
    """Shards are cache entries beside their index, with the same recipe for fewer images."""
    return [
        (replace(index, inputs={"weights": index.inputs["weights"], "shard": digest_value(shard)}), shard)
        for shard in split_into_shards(images)
    ]


def write_index(folder: Path, shards: dict[str, list[str]]) -> None:
    """`shards` maps a shard's key to the digests of its images, row by row."""
    write_json(folder / FILE, {"format": FORMAT, "shards": shards}, indent=None)


def read_index(folder: Path) -> dict[Path, list[str]]:
    return {folder.parent / key: images for key, images in read_versioned(folder / FILE, FORMAT)["shards"].items()}
