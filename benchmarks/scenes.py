"""Whole scenes: accuracy against crop by crop, and time and memory as the area grows.

It takes a custom dataset with masks whose ids are SCENE_ROW_COLUMN, and rejoins its test crops.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import rasterio
from PIL.Image import fromarray
from rasterio.windows import Window

import r3net
from r3net.io.pictures.images import load_image
from r3net.io.pictures.masks import load_mask
from r3net.regions.matching import f_score
from r3net.tasks.ingest.datasets import custom

PLACE = {"crs": "EPSG:32614", "transform": rasterio.Affine(0.5, 0, 620_000, 0, -0.5, 3_350_000)}
LAYOUT = {"driver": "GTiff", "count": 3, "dtype": "uint8", "tiled": True, "compress": "deflate", "zlevel": 1}

Crop = tuple[int, int, np.ndarray, np.ndarray]  # row, column, both images (2, side, side, 3), and the mask


def read_scenes(folder: Path) -> list[list[Crop]]:
    scenes = defaultdict(list)
    for pair in custom.read(folder):
        if pair.split == "test" and pair.mask:
            name, row, column = pair.id.rsplit("_", 2)
            images = np.array([load_image(folder / path) for path in (pair.before, pair.after)])
            scenes[name].append((int(row), int(column), images, load_mask(folder / pair.mask)))
    return list(scenes.values())


def rejoined(crops: list[Crop]) -> tuple[np.ndarray, np.ndarray]:
    """A crop that the dataset lacks is black in both images."""
    side, count = len(crops[0][3]), 1 + max(max(crop[:2]) for crop in crops)
    images, mask = np.zeros((2, count * side, count * side, 3), np.uint8), np.zeros((count * side,) * 2, bool)
    for row, column, both, marks in crops:
        rows, columns = (slice(place * side, (place + 1) * side) for place in (row, column))
        images[:, rows, columns], mask[rows, columns] = both, marks
    return images, mask


def accuracy(model: str, scenes: list[list[Crop]]) -> None:
    captioner = r3net.Captioner.load(model)
    for name, cases in {
        "crop by crop": [crop[2:] for crops in scenes for crop in crops],
        "rejoined": list(map(rejoined, scenes)),
    }.items():
        said = captioner.caption_pairs((fromarray(before), fromarray(after)) for (before, after), _ in cases)
        counts = [
            ((one.mask & true).sum(), one.mask.sum(), true.sum()) for one, (_, true) in zip(said, cases, strict=True)
        ]
        print(f"{name}: F1 {f_score(*np.sum(counts, 0)):.1f} over the pixels of {len(cases)} pairs", flush=True)


def cost(model: str, scenes: list[np.ndarray], side: int, tile: int, folder: Path) -> None:
    """Of the whole command, on GeoTIFFs paved with the scenes."""
    step = scenes[0].shape[1]
    for image, name in enumerate(("before.tif", "after.tif")):
        with rasterio.open(folder / name, "w", width=side, height=side, **PLACE, **LAYOUT) as file:
            for number, (top, left) in enumerate(step * np.argwhere(np.ones((-(-side // step),) * 2))):
                part = scenes[number % len(scenes)][image, : side - top, : side - left].transpose(2, 0, 1)
                file.write(part, window=Window(left, top, part.shape[2], part.shape[1]))
    line = [str(Path(sys.executable).with_name("r3net")), "caption", "before.tif", "after.tif", "--model", model]
    line += ["--tile", str(tile)]
    started = time.monotonic()
    process = subprocess.Popen([*line, "--geojson", "changes.geojson", "--mask", "changes.tif"], cwd=folder)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    print(f"{side:,} × {side:,}: {time.monotonic() - started:.0f} s, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scenes", description=__doc__)
    parser.add_argument("model", type=os.path.abspath)
    parser.add_argument("data", type=Path)
    parser.add_argument(
        "--sides", type=int, nargs="*", default=[], help="Time pairs of these sizes, in place of scoring."
    )
    parser.add_argument("--tile", type=int, default=256, help="For the timed pairs.")
    arguments = parser.parse_args()
    scenes = read_scenes(arguments.data)
    if not arguments.sides:
        accuracy(arguments.model, scenes)
    for side in arguments.sides:
        with tempfile.TemporaryDirectory() as folder:
            cost(arguments.model, [rejoined(crops)[0] for crops in scenes], side, arguments.tile, Path(folder))


if __name__ == "__main__":
    main()
