"""Draws a whole map: its ground, its changes filled in, a legend in hectares, and a scale."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import shapely
from PIL import Image, ImageDraw, ImageFont
from rasterio import Affine
from rasterio.features import rasterize

SIDE, LEGEND, MARGIN, LINE = 1200, 420, 20, 28  # pixels
NO_DATA, OPACITY = (225, 225, 225), 0.75
# Okabe and Ito's colours, which colour-blind readers tell apart. The last is for all further kinds.
COLOURS = ((213, 94, 0), (86, 180, 233), (240, 228, 66), (204, 121, 167), (0, 158, 115), (0, 114, 178), (230, 159, 0))

Kind = tuple[str | None, str | None]  # a label and a change


def _hectares(square_metres: float) -> str:
    return f"{square_metres / 1e4:,.{1 if square_metres >= 1e5 else 3}f} ha"


class Overview:
    """Ground and regions are given in the map's pixels, one at a time."""

    def __init__(self, size: tuple[int, int]) -> None:
        self.scale = SIDE / max(size)
        self.ground = Image.new("RGB", [max(1, round(length * self.scale)) for length in size], NO_DATA)
        self.filled, self.numbers = np.zeros(self.ground.size[::-1], np.uint16), dict[Kind, int]()

    def add_ground(self, picture: Image.Image, corners: np.ndarray) -> None:
        """`corners` are the picture's top left, top right and bottom left."""
        start, across, down = corners * self.scale
        place = np.array([start, across, down, across + down - start])
        (left, top), (right, bottom) = np.floor(place.min(0)).astype(int), np.ceil(place.max(0)).astype(int)
        picture = picture.convert("RGBA")
        picture.thumbnail((2 * (right - left), 2 * (bottom - top)))
        (a, d), (b, e) = (across - start) / picture.width, (down - start) / picture.height
        back = ~Affine(a, b, start[0] - left, d, e, start[1] - top)
        part = picture.transform((right - left, bottom - top), Image.Transform.AFFINE, back[:6])
        self.ground.paste(part, (left, top), part)

    def add_region(self, outline: shapely.Geometry, kind: Kind) -> None:
        """Every pixel that it touches is filled, so that the smallest stays in sight."""
        left, top, right, bottom = (max(0, int(edge * self.scale)) for edge in outline.bounds)
        if (part := self.filled[top : bottom + 1, left : right + 1]).size:
            place = Affine.scale(1 / self.scale) @ Affine.translation(left, top)
            inside = rasterize([outline], part.shape, transform=place, all_touched=True, dtype="uint8") > 0
            part[inside] = self.numbers.setdefault(kind, len(self.numbers) + 1)

    def _legend(self, totals: Mapping[str, Any]) -> list[tuple[tuple[int, int, int] | None, str]]:
        rows, own = totals["by_label"], len(COLOURS) - 1
        lines = [
            (" ".join(filter(None, [one["label"], one["change"]])) or "changed", one["area_m2"]) for one in rows[:own]
        ]
        lines += [("other changes", sum(one["area_m2"] for one in rows[own:]))] * bool(rows[own:])
        return [
            *(
                (colour, f"{name[:28]}: {_hectares(area)}")
                for colour, (name, area) in zip(COLOURS, lines, strict=False)
            ),
            (NO_DATA, "not compared"),
            (None, f"Changed: {_hectares(totals['changed_m2'])}"),
            (None, f"Compared: {_hectares(totals['compared_m2'])}"),
        ]

    def picture(self, totals: Mapping[str, Any], pixel_area: float | None) -> Image.Image:
        """`pixel_area` is in square metres. Without it there are no areas and no scale."""
        palette, pixels = np.zeros((len(self.numbers) + 1, 3)), np.array(self.ground)
        for place, row in enumerate(totals["by_label"]):
            palette[self.numbers.get((row["label"], row["change"]), 0)] = COLOURS[min(place, len(COLOURS) - 1)]
        changed = self.filled > 0
        pixels[changed] = OPACITY * palette[self.filled[changed]] + (1 - OPACITY) * pixels[changed]
        lines = self._legend(totals) if pixel_area else []
        image = Image.new(
            "RGB", (self.ground.width + LEGEND, max(self.ground.height, LINE * (len(lines) + 4))), "white"
        )
        image.paste(Image.fromarray(pixels))
        draw, font, left = ImageDraw.Draw(image), ImageFont.load_default(18), self.ground.width + MARGIN
        for number, (colour, text) in enumerate(lines):
            top = MARGIN + number * LINE
            if colour:
                draw.rectangle((left, top, left + 20, top + 20), colour, "black")
            draw.text((left + 30 * bool(colour), top), text, "black", font)
        if pixel_area:
            metres, top = math.sqrt(pixel_area) / self.scale, MARGIN + (len(lines) + 1) * LINE
            power = 10 ** math.floor(math.log10(room := metres * LEGEND / 2))
            length = max(step * power for step in (1, 2, 5) if step * power <= room)
            draw.rectangle((left, top + 7, left + length / metres, top + 13), "black")
            text = f"{length / 1000:,g} km" if length >= 1000 else f"{length:g} m"
            draw.text((left + length / metres + 10, top), text, "black", font)
        return image
