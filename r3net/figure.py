"""Attention maps as the paper draws them: blue on the before image, red on the after image."""

import numpy as np
from PIL import Image

TINTS = ((20, 70, 255), (255, 30, 30))
OPACITY = 0.55
GAP = 8


def overlays(attention: np.ndarray) -> list[Image.Image]:
    """(2, rows, columns) → two RGBA images of one pixel per cell, on one scale."""
    alphas = np.round(255 * OPACITY * attention / max(float(attention.max()), 1e-12)).astype(np.uint8)
    layers = [Image.new("RGB", attention.shape[:0:-1], tint) for tint in TINTS]
    for layer, alpha in zip(layers, alphas, strict=True):
        layer.putalpha(Image.fromarray(alpha))
    return layers


def under_attention(images: list[Image.Image], attention: np.ndarray, side: int = 640) -> list[Image.Image]:
    """Both images under their maps, scaled to fit a square of `side` pixels."""
    drawn = []
    for image, layer in zip(images, overlays(attention), strict=True):
        scale = side / max(image.size)
        size = (max(1, round(image.width * scale)), max(1, round(image.height * scale)))
        drawn.append(Image.alpha_composite(image.resize(size).convert("RGBA"), layer.resize(size)).convert("RGB"))
    return drawn


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    figure = Image.new("RGB", (left.width + GAP + right.width, max(left.height, right.height)), "white")
    figure.paste(left)
    figure.paste(right, (left.width + GAP, 0))
    return figure
