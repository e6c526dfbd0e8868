from dataclasses import dataclass
from typing import Literal

from tasks.shared.precision import PrecisionSetting

STRIDE = 16
# Each backbone's channels, and the pixels from one cell to the next.
GRIDS = {"resnet101": (1024, 16), "resnet50": (1024, 16), "resnet18": (256, 16), "dinov2_small": (384, 14)}


@dataclass(frozen=True)
class FeatureSettings(PrecisionSetting):
    backbone: Literal["resnet101", "resnet50", "resnet18", "dinov2_small"] = "resnet101"
    """The frozen network that makes the features."""
    image_size: int = 224
    """Images are resized to a square of this many pixels. For dinov2_small, the nearest multiple of 14."""

    def __post_init__(self) -> None:
        if self.image_size % STRIDE or not 32 <= self.image_size <= 1024:
            raise ValueError(f"--image-size must be a multiple of {STRIDE}, from 32 to 1024")

    @property
    def shape(self) -> tuple[int, int, int]:
        """Channels, rows and columns of one image's features."""
        channels, cell = GRIDS[self.backbone]
        return channels, round(self.image_size / cell), round(self.image_size / cell)

    @property
    def pixels(self) -> int:
        """The side of the square that the backbone sees."""
        return self.shape[1] * GRIDS[self.backbone][1]
