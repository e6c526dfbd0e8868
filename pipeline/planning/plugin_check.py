"""Tries a plug-in variant before hours are spent on its features."""

from functools import cache
from pathlib import Path

from pipeline.flags.options import Options
from pipeline.planning.inputs import Inputs
from r3net.artifacts.cache import Cache
from r3net.backbones.hub import find_blueprint
from r3net.backbones.settings import FeatureSettings
from r3net.model.settings import DataShape
from r3net.registry.names import VARIANTS
from r3net.registry.variants import Variant, options_in

WORDS, SKELETON_WORDS = 53, 11  # the vocabulary may not have been counted yet


@cache
def _feature_shape(settings: FeatureSettings, weights: Path) -> tuple[int, ...]:
    import numpy as np
    import torch

    from r3net.backbones.extractor import Extractor

    blueprint = find_blueprint(settings.backbone, download=True)
    assert blueprint
    extract = Extractor(settings, blueprint, weights, torch.device("cpu"))
    return tuple(extract([np.zeros((extract.backbone.pixels,) * 2 + (3,), np.uint8)]).shape[1:])


def needs_check(options: Options) -> bool:
    return options.run.variant_address not in VARIANTS or bool(options.variant.options)


def check_plugin(options: Options) -> None:
    from r3net.registry.trial import try_variant

    variant, own = Variant(options.run.variant_address), options_in(options.model_settings)
    variant.settings(own)  # before any download
    Inputs(options, digests := Cache(options.workdir).digests).download_backbone()
    weights = Inputs(options, digests).weights
    assert weights
    channels, rows, columns = _feature_shape(options.features, weights)
    try_variant(variant, own, DataShape(channels, rows, columns, WORDS, SKELETON_WORDS, options.train.max_words + 1))
