"""Data at the paper's sizes, made on the spot."""

import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from r3net.artifacts.digests import digest_value
from r3net.artifacts.feature_index import split_into_shards, write_index
from r3net.artifacts.features import FeatureStore, write_shard
from r3net.artifacts.pairs import UNCHANGED, Dataset, Pair
from r3net.artifacts.vocabulary import SPECIAL_WORDS, Vocab
from r3net.backbones.extractor import Extractor
from r3net.backbones.hub import fetch_weights
from r3net.backbones.settings import FeatureSettings
from r3net.io.pictures.images import load_pixels
from r3net.model.paper.network import R3Net
from r3net.model.settings import DataShape, ModelSettings
from r3net.predictors.trained.folder import blueprint_of
from r3net.rendering.demo.changes import CHANGES, make_scene
from r3net.runtime.prefetch import batched

# CLEVR-Change has 72 words, captions of up to 22, and short ones for its distractors.
WORDS = [f"w{number}" for number in range(72)]
VOCABULARY = Vocab(SPECIAL_WORDS + WORDS, WORDS[:50])


def clevr_like_pairs(scenes: dict[str, int], captions: int = 6) -> Dataset:
    rng, pairs = random.Random(0), []

    def say(lengths: tuple[int, int, int]) -> list[str]:
        return [" ".join(rng.choices(WORDS, k=round(rng.triangular(*lengths)))) for _ in range(captions)]

    for split, count in scenes.items():
        for number in range(count):
            name = f"{split}{number}"
            pairs.append(Pair(name, split, f"{name}a", f"{name}b", say((4, 22, 10)), CHANGES[number % len(CHANGES)]))
            pairs.append(Pair(f"{name}_n", split, f"{name}a", f"{name}c", say((3, 7, 4)), UNCHANGED))
    return Dataset(pairs, {path: digest_value(path) for pair in pairs for path in (pair.before, pair.after)})


@dataclass
class Material:
    folder: Path
    device: torch.device
    precision: str  # of our path; the baseline is float32
    resnet50: Path | None
    graphs: bool = False

    @property
    def scale(self) -> int:
        """A GPU needs more work to be timed fairly."""
        return 8 if self.device.type == "cuda" else 1

    @cached_property
    def images(self) -> list[Path]:
        """Rendered scenes as CLEVR-Change's files are: 480 × 320 RGBA, with a ray tracer's grain."""
        (self.folder / "images").mkdir()

        def draw(number: int) -> list[Path]:
            scene = make_scene(random.Random(number), CHANGES[number % len(CHANGES)])
            paths, grain = [], np.random.default_rng(number)
            for side, image in enumerate((scene.before, scene.changed, scene.distractor)):
                pixels = np.asarray(image.resize((480, 320))) + grain.normal(0, 0.6, (320, 480, 3))
                paths.append(self.folder / "images" / f"{number}_{side}.png")
                Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8)).convert("RGBA").save(paths[-1])
            return paths

        with ThreadPoolExecutor() as pool:
            return [path for paths in pool.map(draw, range(32 * self.scale)) for path in paths]

    @cached_property
    def dataset(self) -> Dataset:
        return clevr_like_pairs({"train": 256 * self.scale})

    @cached_property
    def store(self) -> FeatureStore:
        """A pretrained ResNet-50's features, which have ResNet-101's shape. Each is also saved as a .npy file."""
        weights, blueprint = self.resnet50 or fetch_weights("resnet50"), blueprint_of({"backbone": "resnet50"})
        extract = Extractor(FeatureSettings("fp32", "resnet50"), blueprint, weights, self.device)
        batches = batched((load_pixels(path, 224) for path in self.images[:48]), extract.batch)
        features = torch.cat([extract(batch) for batch in batches]).cpu().contiguous().numpy()
        shards = {str(number): images for number, images in enumerate(split_into_shards(self.dataset.images.values()))}
        for name, images in shards.items():
            rows = features[np.arange(len(images)) % len(features)]
            write_shard(self.folder / "store" / name, images, rows)
            for image, row in zip(images, rows, strict=True):
                np.save(self.folder / f"{image}.npy", row.astype(np.float32))
        (self.folder / "store/index").mkdir()
        write_index(self.folder / "store/index", shards)
        return FeatureStore(self.folder / "store/index")

    def read_npy(self, images: list[str]) -> torch.Tensor:
        return torch.stack([torch.from_numpy(np.load(self.folder / f"{image}.npy")) for image in images]).to(
            self.device
        )

    def network(self) -> R3Net:
        torch.manual_seed(0)
        channels, rows, columns = self.store.shape
        return R3Net(ModelSettings(), DataShape(channels, rows, columns, len(VOCABULARY.words), 50)).to(self.device)
