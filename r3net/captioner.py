"""Captions any two images with a trained model."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import torch

from r3net.artifacts.bundle import Bundle, read_bundle, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import restore
from r3net.caption import Caption
from r3net.devices import choose_device
from r3net.images import ImageSource
from r3net.model.decoding.settings import DecodeSettings
from r3net.model_folder import backbone_weights, find_model
from r3net.predictor import Predictor, Prepared
from r3net.prefetch import batched, prefetched
from r3net.runtime import Runtime
from r3net.scenes.scene import Scene
from r3net.scenes.settings import SceneSettings
from r3net.scenes.tiling import caption_scene, may_need_tiles

BATCH = 16

Sources = tuple[ImageSource, ImageSource]


class Captioner:
    """Make one with `Captioner.load`. Bad input raises `R3NetError`. Warnings go to the logger "r3net"."""

    def __init__(
        self,
        bundle: Bundle,
        weights: Path,
        device: torch.device,
        decoding: DecodeSettings,
        scenes: SceneSettings | None = None,
    ) -> None:
        self._predict, self.scenes = Predictor(bundle, weights, device, decoding), scenes or SceneSettings()
        self.image_size = self._predict.extract.backbone.pixels

    @classmethod
    def load(
        cls,
        model: str | Path,
        *,
        device: str = "auto",
        weights: str | Path | None = None,
        beam_size: int | None = None,
        tile: int | None = None,
        bands: Sequence[int] | None = None,
    ) -> "Captioner":
        """`model` is a model folder or a Hugging Face repo id. Beam size, tile and bands default to its run's."""
        folder = find_model(model)
        bundle, given = read_bundle(folder), {"beam_size": beam_size, "tile": tile, "bands": bands and tuple(bands)}
        settings = read_run_settings(folder) | {name: value for name, value in given.items() if value is not None}
        try:
            decoding, scenes = restore(DecodeSettings, settings), restore(SceneSettings, settings)
        except ValueError as error:
            raise R3NetError(f"{error}.") from None
        return cls(
            bundle, backbone_weights(folder, bundle, weights), choose_device(Runtime(device).device), decoding, scenes
        )

    def caption(self, before: ImageSource, after: ImageSource) -> Caption:
        """Each image is a path or a PIL image."""
        return next(self.caption_prepared([self.prepare(before, after)]))

    def caption_pairs(self, pairs: Iterable[Sources]) -> Iterator[Caption]:
        """One caption per pair, in order. Memory does not grow with their number."""
        for batch in batched(prefetched(lambda pair: self.prepare(*pair), pairs, ahead=BATCH, threads=1), BATCH):
            yield from self.caption_prepared(batch)

    def prepare(self, before: ImageSource, after: ImageSource) -> Prepared | Sources:
        """Reads a pair ahead, unless it may need tiles: such a scene is read when its turn comes."""
        with Scene(before, after, self.scenes.bands) as scene:
            is_large = may_need_tiles(self._predict, scene, self.scenes.tile)
            return (before, after) if is_large else self._predict.prepare(scene.whole())

    def caption_prepared(self, pairs: Sequence[Prepared | Sources]) -> Iterator[Caption]:
        small = self._predict([pair for pair in pairs if isinstance(pair, Prepared)])
        for pair in pairs:
            if isinstance(pair, Prepared):
                yield next(small)
            else:
                with Scene(*pair, self.scenes.bands) as scene:
                    yield caption_scene(self._predict, scene, self.scenes.tile)
