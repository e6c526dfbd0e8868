"""Finds stored features that still hold, so that neither new code nor new images cost the old ones.

Features made by other code hold if the image still gives the same pixels, and the backbone still gives the same
features for a sample of their shard.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from r3net.artifacts.cache import Cache, Entry
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.feature_index import backbone_inputs
from r3net.artifacts.features import FeatureStore, Row, read_rows
from r3net.artifacts.pixels import digest_pixels, stored_digest
from r3net.artifacts.recipe import Recipe, restore
from r3net.backbones.extractor import Extractor
from r3net.backbones.settings import FeatureSettings
from r3net.runtime.prefetch import batched, prefetched

SAMPLE = 8  # images of each shard that go through the backbone again
# Of the features' norm. Threads change the last bits; a GPU or bfloat16 changes more.
EXACT_TOLERANCE, ROUGH_TOLERANCE = 3e-4, 3e-2


class Stored(NamedTuple):
    shard: Path
    row: Row
    features: np.ndarray


class EarlierFeatures:
    def __init__(
        self, cache: Cache, recipe: Recipe, paths: dict[str, Path], extractor: Callable[[], Extractor], threads: int
    ) -> None:
        self.recipe, self.paths, self.extractor, self.threads = recipe, paths, extractor, threads
        self.shards: dict[Path, Entry] = {}
        self.rows: dict[Path, list[Row]] = {}
        self.homes: dict[str, Path] = {}
        wanted = (restore(FeatureSettings, recipe.settings), backbone_inputs(recipe.inputs))
        for manifest in sorted(cache.manifests("features"), key=lambda manifest: manifest["code"] != recipe.code):
            made_with = (restore(FeatureSettings, manifest["settings"]), backbone_inputs(manifest["inputs"]))
            is_candidate = "shard" in manifest["inputs"] and made_with == wanted
            if is_candidate and (shard := cache.verified(cache.root / "features" / manifest["key"])):
                self.shards[shard.path], self.rows[shard.path] = shard, read_rows(shard)
                for row in self.rows[shard.path]:
                    self.homes.setdefault(row.image, shard.path)

    def _pixels(self, image: str) -> np.ndarray:
        return self.extractor().pixels(self.paths[image], digest=image)

    def _agreements(self, stored: list[Stored]) -> Iterator[bool]:
        extract = self.extractor()
        for batch in batched(stored, extract.batch):
            notes = self.shards[batch[0].shard].manifest["notes"]
            on_cpus = extract.device.type == "cpu" and notes.get("device", "").startswith("cpu")
            exact = on_cpus and notes.get("precision") == extract.precision == "fp32"
            fresh = extract([self._pixels(one.row.image) for one in batch]).float().cpu().numpy()
            for new, one in zip(fresh, batch, strict=True):
                allowed = np.linalg.norm(new) * (EXACT_TOLERANCE if exact else ROUGH_TOLERANCE)
                yield new.shape == one.features.shape and bool(np.linalg.norm(new - one.features) <= allowed)

    def _checked(self, stored: list[Stored]) -> list[Stored]:
        """Gives the features of one shard that today's code would make too."""

        def compare(one: Stored) -> tuple[str | None, Stored]:
            pixels = self._pixels(one.row.image)
            then = stored_digest(one.row.pixels, self.paths[one.row.image], len(pixels))
            return then, one._replace(row=one.row._replace(pixels=digest_pixels(pixels)))

        self.extractor()  # before the threads want it
        compared = list(prefetched(compare, stored, 4 * self.threads, self.threads))
        alike = [one for then, one in compared if then == one.row.pixels]
        if not all(self._agreements(alike[:SAMPLE])):
            return []
        unknown = [one for then, one in compared if then is None]
        return alike + [one for one, agrees in zip(unknown, self._agreements(unknown), strict=True) if agrees]

    def find(self, images: list[str]) -> dict[str, Stored]:
        by_shard, found = defaultdict(list), []
        for image in filter(self.homes.__contains__, images):
            by_shard[self.homes[image]].append(image)
        for shard, wanted in by_shard.items():
            rows = {row.image: row for row in self.rows[shard]}
            try:
                features = FeatureStore({shard: list(rows)}).read(wanted)
            except R3NetError:  # damaged, or collected meanwhile
                continue
            stored = [Stored(shard, rows[image], values) for image, values in zip(wanted, features, strict=True)]
            found += stored if self.shards[shard].manifest["code"] == self.recipe.code else self._checked(stored)
        return {one.row.image: one for one in found}

    def twin(self, images: list[str], found: dict[str, Stored]) -> Entry | None:
        """The shard that has just these images, if all of its features hold."""
        shard = found[images[0]].shard if len(found) == len(images) else None
        if shard and {one.shard for one in found.values()} == {shard} and len(self.rows[shard]) == len(images):
            return self.shards[shard]
        return None
