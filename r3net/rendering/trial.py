"""Made-up pictures, on which an export is fitted and checked."""

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from r3net.rendering.example import example_pairs


def _dead_leaves(rng: np.random.Generator, side: int) -> Image.Image:
    """Overlapping shapes of all sizes, which have much of a photograph's statistics (Lee, Mumford and Huang, 2001)."""
    draw = ImageDraw.Draw(image := Image.new("RGB", (2 * side, 2 * side), "grey"))
    for radius in np.sort(6 / rng.uniform(0.02, 1, 300))[::-1]:
        centre, sizes = rng.uniform(0, 2 * side, 2), radius * rng.uniform(0.3, 1.5, 2)
        colour = (rng.uniform(20, 235) + rng.normal(0, 30, 3)).clip(0, 255).astype(int)
        (draw.ellipse if rng.random() < 0.6 else draw.rectangle)([*centre - sizes, *centre + sizes], tuple(colour))
    soft = np.asarray(image.filter(ImageFilter.GaussianBlur(1)).resize((side, side)))
    return Image.fromarray(rng.normal(soft, 4).clip(0, 255).astype(np.uint8))


def trial_images(side: int = 224) -> np.ndarray:
    """Bytes (4, side, side, 3)."""
    rng = np.random.default_rng(0)
    scene = example_pairs()[0][1].convert("RGB").resize((side, side))
    return np.array([scene, *(_dead_leaves(rng, side) for _ in range(3))])
