"""Draws regions, and attention maps as the paper does: blue on the before image, red on the after image."""

import base64
import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from r3net.regions.region import Region, resized, scaled, window

TINTS = ((20, 70, 255), (255, 30, 30))
OPACITY = 0.55
GAP = 8
OUTLINE, MOST_TAGS = (255, 214, 0), 12


def overlays(attention: np.ndarray) -> list[Image.Image]:
    """(2, rows, columns) → two RGBA images of one pixel per cell, on one scale."""
    alphas = np.round(255 * OPACITY * attention / max(float(attention.max()), 1e-12)).astype(np.uint8)
    layers = [Image.new("RGB", attention.shape[:0:-1], tint) for tint in TINTS]
    for layer, alpha in zip(layers, alphas, strict=True):
        layer.putalpha(Image.fromarray(alpha))
    return layers


def _size_at(image: Image.Image, side: int) -> tuple[int, int]:
    scale = side / max(image.size)
    return max(1, round(image.width * scale)), max(1, round(image.height * scale))


def _shown(regions: Sequence[Region], size: tuple[int, int], shown: tuple[int, int]) -> np.ndarray:
    """The regions' mask at the size shown. A scene's is too large to resample whole, and small regions must stay."""
    inside = np.zeros(shown[::-1], bool)
    for region in regions:
        left, top, right, bottom = box = scaled(region.box, size, shown)
        inside[window(box)] |= resized(region.outline.pixels, (right - left, bottom - top)) > 0.25
    return inside


def outlined(
    image: Image.Image, regions: Sequence[Region], size: tuple[int, int], side: int = 640, most_scores: int = MOST_TAGS
) -> Image.Image:
    """Scaled to fit a square of `side` pixels. `size` is that of the image that the regions lie in."""
    image = image.resize(_size_at(image, side))
    if not regions:
        return image
    inside, pixels = _shown(regions, size, image.size), np.array(image)
    away = cv2.distanceTransform((~inside).view(np.uint8), cv2.DIST_L2, 3)
    pixels[(away > 0) & (away < 4.5)] = 0  # dark edges keep it in sight on grass
    pixels[(away > 1) & (away < 3.5)] = OUTLINE
    image = Image.fromarray(pixels)
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(16)
    for place, region in enumerate(regions):  # every label is written, and the scores of the first few
        tag = " ".join([*(region.label or "").split(), *[f"{region.score:.2f}"] * (place < most_scores)])
        left, top = scaled(region.box, size, image.size)[:2]
        corner = (max(0, min(left, image.width - font.getlength(tag))), max(0, top - 24))
        draw.text(corner, tag, OUTLINE, font, stroke_width=2, stroke_fill="black")
    return image


def under_attention(images: list[Image.Image], attention: np.ndarray, side: int = 640) -> list[Image.Image]:
    """Both images under their maps, scaled to fit a square of `side` pixels."""
    drawn = []
    for image, layer in zip(images, overlays(attention), strict=True):
        size = _size_at(image, side)
        drawn.append(Image.alpha_composite(image.resize(size).convert("RGBA"), layer.resize(size)).convert("RGB"))
    return drawn


def under_heat(image: Image.Image, heat: np.ndarray, note: str, side: int = 640) -> Image.Image:
    """`heat` is from 0 to 1 on a fixed scale, so a calm part stays nearly clear."""
    image = image.resize(_size_at(image, side))
    alpha = 255 * OPACITY * ((resized(heat, image.size) - 0.2) / 0.5).clip(0, 1)
    image.paste(TINTS[1], mask=Image.fromarray(alpha.astype(np.uint8)))
    font = ImageFont.load_default(16)
    ImageDraw.Draw(image).text((6, image.height - 24), note, "white", font, stroke_width=2, stroke_fill="black")
    return image


def side_by_side(left: Image.Image, right: Image.Image) -> Image.Image:
    figure = Image.new("RGB", (left.width + GAP + right.width, max(left.height, right.height)), "white")
    figure.paste(left)
    figure.paste(right, (left.width + GAP, 0))
    return figure


def data_url(image: Image.Image, kind: str, **options: int) -> str:
    image.save(file := io.BytesIO(), kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
