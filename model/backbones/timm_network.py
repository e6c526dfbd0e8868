"""Any of timm's networks, up to its last stage with cells of at most 16 pixels."""

import inspect
from collections import deque
from typing import Any

import timm
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from r3net.model.backbones.catalogue import CELL, spread

RESNET_LAYERS = ("conv1", "bn1", "act1", "maxpool", "layer1", "layer2", "layer3")
LOADING_OPTIONS = ("pretrained", "pretrained_cfg", "pretrained_cfg_overlay", "checkpoint_path", "cache_dir")


def _used(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: value
        for name, value in weights.items()
        if name.split(".")[0] in RESNET_LAYERS and "num_batches" not in name
    }


def _is_resnet(config: dict[str, Any]) -> bool:
    return timm.models.is_model_in_modules(config["architecture"], ["resnet"])


def used_weights(config: dict[str, Any], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """A ResNet does without its last stage, which is most of its file."""
    return _used(weights) if _is_resnet(config) else weights


def _fold_batch_norms(module: nn.Module) -> None:
    """In timm's ResNets, each batch norm is registered straight after its convolution."""
    children = list(module.named_children())
    for (name, child), (next_name, following) in zip(children, children[1:], strict=False):
        if isinstance(child, nn.Conv2d) and type(following) is nn.BatchNorm2d:
            setattr(module, name, fuse_conv_bn_eval(child, following))
            setattr(module, next_name, nn.Identity())
    for child in module.children():
        _fold_batch_norms(child)


def _resnet(architecture: str, weights: dict[str, Tensor]) -> nn.Module:
    """Up to and including `layer3`. torchvision's weight files have the same names."""
    whole, layers = timm.create_model(architecture), nn.Sequential()
    for layer in RESNET_LAYERS:
        layers.add_module(layer, getattr(whole, layer))
    expected, found = (
        {key: value.shape for key, value in _used(side).items()} for side in (layers.state_dict(), weights)
    )
    if misfits := sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)):
        raise ValueError(f"{len(misfits)} tensors are missing, extra or of another shape, such as {misfits[0]}")
    layers.load_state_dict(_used(weights), strict=False)
    _fold_batch_norms(layers.eval())
    return layers.to(memory_format=torch.channels_last)


class _ResNetStages(nn.Module):
    def __init__(self, resnet: nn.Module, layers: int) -> None:
        super().__init__()
        self.resnet, self.layers = resnet, layers

    def forward(self, x: Tensor) -> list[Tensor]:
        outputs: deque[Tensor] = deque([x], self.layers)
        for layer in self.resnet.children():
            outputs.append(layer(outputs[-1]))
        return list(outputs)


class _Stages(nn.Module):
    def __init__(self, config: dict[str, Any], weights: dict[str, Tensor], image_size: int, layers: int) -> None:
        super().__init__()
        name, known = config["architecture"], config.get("pretrained_cfg", {})
        sizes = {key: value for key, value in config.get("model_args", {}).items() if key not in LOADING_OPTIONS}
        options = sizes | {"num_classes": config.get("num_classes", 1000)}
        with torch.device("meta"):
            outline = timm.create_model(name, **options)
        if not hasattr(outline, "forward_intermediates"):
            raise ValueError(f"timm gives no grid of features for {name}")
        strides = [stage["reduction"] for stage in outline.feature_info]
        self.stages = [place for place, stride in enumerate(strides) if stride <= max(CELL, strides[0])][-layers:]
        if len(set(strides)) == 1:
            self.stages = [block - 1 for block in spread(len(strides), layers)]
        if "img_size" in inspect.signature(type(outline)).parameters:  # timm resamples the position embeddings
            options["img_size"] = image_size
        source = {"state_dict": weights, "num_classes": options["num_classes"], "custom_load": False}
        source |= {"input_size": known["input_size"]} if "input_size" in known else {}
        try:
            self.whole: Any = timm.create_model(name, pretrained=True, pretrained_cfg_overlay=source, **options)
        except (RuntimeError, KeyError):
            raise ValueError("tensors are missing, extra or of another shape") from None

    def forward(self, x: Tensor) -> list[Tensor]:
        options = {"norm": True, "stop_early": True, "intermediates_only": True}
        return self.whole.forward_intermediates(x, indices=self.stages, **options)


def timm_network(config: dict[str, Any], weights: dict[str, Tensor], image_size: int, layers: int) -> nn.Module:
    if ":" in config["architecture"] or not timm.is_model(config["architecture"]):  # a colon names a place to load from
        raise ValueError(f"timm {timm.__version__} has no {config['architecture']}")
    if _is_resnet(config):
        return _ResNetStages(_resnet(config["architecture"], weights), layers)
    return _Stages(config, weights, image_size, layers)
