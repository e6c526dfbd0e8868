"""What a model says of one pair."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from r3net.figure import side_by_side, under_attention
from r3net.images import ImageSource, load_image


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
