"""The frozen ResNet, up to and including `layer3`."""

import torch
import torchvision
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
LAYERS = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")


def used_weights(weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {
        name: value for name, value in weights.items() if name.split(".")[0] in LAYERS and "num_batches" not in name
    }


def fold_batch_norms(module: nn.Module) -> None:
    """In torchvision's ResNets, each batch norm is registered straight after its convolution."""
    children = list(module.named_children())
    for (name, child), (next_name, following) in zip(children, children[1:], strict=False):
        if isinstance(child, nn.Conv2d) and isinstance(following, nn.BatchNorm2d):
            setattr(module, name, fuse_conv_bn_eval(child, following))
            setattr(module, next_name, nn.Identity())
    for child in module.children():
        fold_batch_norms(child)


class Backbone(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, weights: dict[str, Tensor]) -> None:
        """Raises ValueError if `weights` are not those of the torchvision network `name`."""
        super().__init__()
        with torch.device("meta"):
            resnet = torchvision.models.get_model(name)
        self.layers = nn.Sequential()
        for layer in LAYERS:
            self.layers.add_module(layer, getattr(resnet, layer))

        weights = {key: value.float() for key, value in used_weights(weights).items()}
        expected = {key: value.shape for key, value in used_weights(self.layers.state_dict()).items()}
        found = {key: value.shape for key, value in weights.items()}
        if misfits := sorted(key for key in expected.keys() | found.keys() if expected.get(key) != found.get(key)):
            raise ValueError(f"{len(misfits)} tensors are missing, extra or of another shape, such as {misfits[0]}")
        self.layers.load_state_dict(weights, strict=False, assign=True)
        fold_batch_norms(self.eval())
        self.register_buffer("mean", 255 * torch.tensor(MEAN))
        self.register_buffer("deviation", 255 * torch.tensor(DEVIATION))
        self.requires_grad_(False).to(memory_format=torch.channels_last)

    def forward(self, pixels: Tensor) -> Tensor:
        """Bytes (images, height, width, 3) → (images, channels, height / 16, width / 16)."""
        return self.layers(((pixels - self.mean) / self.deviation).permute(0, 3, 1, 2))
