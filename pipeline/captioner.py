"""Captions any two images with a trained model."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from artifacts.bundle import Bundle, included_backbone, read_bundle, read_run_settings
from artifacts.digests import digest_file
from artifacts.errors import R3NetError
from artifacts.jobs import Runtime, restore
from artifacts.runs import MODEL, RUN
from model.network import ImagePairs
from tasks.decode.describe import describe
from tasks.decode.settings import DecodeSettings
from tasks.features.extractor import Extractor
from tasks.features.settings import FeatureSettings
from tasks.features.weights import fetch_weights
from tasks.shared.devices import choose_device
from tasks.shared.figure import side_by_side, under_attention
from tasks.shared.images import ImageSource, load_image, load_pixels
from tasks.shared.inference import load_network
from tasks.shared.prefetch import batched, prefetched

BATCH = 16


@dataclass(frozen=True, eq=False)
class Caption:
    text: str
    skeleton: dict[str, float]
    """Each skeleton word's probability, highest first. Empty for variants without a skeleton."""
    attention_before: np.ndarray
    """(rows, columns), from 0 to 1, over the whole image."""
    attention_after: np.ndarray

    def overlays(self, before: ImageSource, after: ImageSource) -> list[Image.Image]:
        """The two images under their attention maps."""
        attention = np.stack([self.attention_before, self.attention_after])
        return under_attention([load_image(before), load_image(after)], attention)

    def figure(self, before: ImageSource, after: ImageSource) -> Image.Image:
        return side_by_side(*self.overlays(before, after))


def _model_folder(model: str | Path) -> Path:
    folder = Path(model).expanduser()
    if folder.exists():
        return folder / MODEL if (folder / RUN).exists() else folder
    # A mistyped path such as runs/dmeo is not sent to the hub.
    if isinstance(model, Path) or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", model) or folder.parent.exists():
        raise R3NetError(
            f"{model} does not exist. Name a model folder, such as runs/demo/model, or a Hugging Face repo."
        )
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors"]))
    except Exception as error:  # the hub's client raises its own errors, its HTTP library's and the system's
        raise R3NetError(
            f"{model} is not a folder, and could not be fetched from the Hugging Face hub ({type(error).__name__})."
        ) from error


def _backbone_weights(folder: Path, bundle: Bundle, named: str | Path | None) -> Path:
    if named is None and (included := included_backbone(folder)):
        path, digest = included
    else:
        path = fetch_weights(bundle.backbone["backbone"]) if named is None else Path(named).expanduser()
        digest = digest_file(path)
    if digest != bundle.backbone["weights"]:
        raise R3NetError(
            f"The model in {folder} was trained on other backbone weights than {path}. "
            f"Name the file with SHA-256 {bundle.backbone['weights']} with --weights."
        )
    return path


class Captioner:
    """Make one with `Captioner.load`. Bad input raises `R3NetError`."""

    def __init__(self, bundle: Bundle, weights: Path, device: torch.device, decoding: DecodeSettings) -> None:
        self._bundle, self._decoding = bundle, decoding
        features = restore(FeatureSettings, bundle.backbone)
        self.image_size = features.pixels
        self._extract = Extractor(features, weights, device)
        self._network = load_network(bundle, device)

    @classmethod
    def load(
        cls, model: str | Path, *, device: str = "auto", weights: str | Path | None = None, beam_size: int | None = None
    ) -> "Captioner":
        """`model` is a model folder or a Hugging Face repo id. The beam size is its run's, unless given."""
        folder = _model_folder(model)
        bundle = read_bundle(folder)
        try:
            decoding = restore(
                DecodeSettings, read_run_settings(folder) if beam_size is None else {"beam_size": beam_size}
            )
        except ValueError as error:
            raise R3NetError(f"{error}.") from None
        return cls(bundle, _backbone_weights(folder, bundle, weights), choose_device(Runtime(device).device), decoding)

    def caption(self, before: ImageSource, after: ImageSource) -> Caption:
        """Each image is a path or a PIL image."""
        return next(self._caption_batch([self._pixels((before, after))]))

    def caption_pairs(self, pairs: Iterable[tuple[ImageSource, ImageSource]]) -> Iterator[Caption]:
        """One caption per pair, in order. Memory does not grow with their number."""
        for batch in batched(prefetched(self._pixels, pairs, ahead=BATCH, threads=1), BATCH):
            yield from self._caption_batch(batch)

    def _pixels(self, pair: tuple[ImageSource, ImageSource]) -> list[np.ndarray]:
        return [load_pixels(image, self.image_size) for image in pair]

    def _caption_batch(self, pairs: list[list[np.ndarray]]) -> Iterator[Caption]:
        with torch.inference_mode():
            images = batched((image for pair in pairs for image in pair), self._extract.batch)
            cells = torch.cat([self._extract(batch) for batch in images]).flatten(2).mT
            rows = torch.arange(len(cells), device=cells.device)
            change = self._network(ImagePairs(cells, rows[0::2], rows[1::2]))
            said = describe(self._network, self._bundle, change, self._decoding.beam_size)
        for text, probabilities, attention in zip(said.captions, said.skeleton.tolist(), said.attention, strict=True):
            skeleton = sorted(zip(said.skeleton_words, probabilities, strict=True), key=lambda word: -word[1])
            yield Caption(text, dict(skeleton), *attention)
