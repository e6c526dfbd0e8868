from dataclasses import dataclass
from typing import Literal

from tasks.shared.precision import PrecisionSetting

STRIDE = 16


@dataclass(frozen=True)
class FeatureSettings(PrecisionSetting):
    backbone: Literal["resnet101", "resnet50", "resnet18"] = "resnet101"
    """The frozen network that makes the features."""
    image_size: int = 224
    """Images are resized to a square of this many pixels."""

    def __post_init__(self) -> None:
        if self.image_size % STRIDE or not 32 <= self.image_size <= 1024:
            raise ValueError(f"--image-size must be a multiple of {STRIDE}, from 32 to 1024")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns of one image's features."""
        return 256 if self.backbone == "resnet18" else 1024, self.image_size // STRIDE, self.image_size // STRIDE
