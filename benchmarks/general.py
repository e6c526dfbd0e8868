"""The general model on a labelled dataset, beside pixel differencing that is tuned on other pairs of it."""

import argparse
import io
import re
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance
from scipy import ndimage

from r3net import Captioner, Region
from r3net.artifacts.pairs import Pair
from r3net.io.pictures.images import load_image
from r3net.io.pictures.masks import load_mask
from r3net.regions.matching import f_score, overlaps
from r3net.regions.region import blobs, filled, painted, window
from r3net.tasks.ingest.datasets import clevr_change, custom
from r3net.tasks.score.differencing import BLUR, LEAST_AREAS, LEVELS

COPIED, TUNED_ON, LEAST_IOU = 30, 20, 0.25


def recompressed(image: Image.Image) -> Image.Image:
    image.save(file := io.BytesIO(), "jpeg", quality=50)
    return load_image(file.getvalue())


def shifted(image: Image.Image) -> Image.Image:
    """Three pixels right and down, with the edge repeated."""
    return Image.fromarray(np.pad(np.asarray(image), [(3, 0), (3, 0), (0, 0)], "edge")[:-3, :-3])


COPIES: dict[str, Callable[[Image.Image], Image.Image]] = {
    "recompressed": recompressed,
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
    "shifted": shifted,
}


class Case(NamedTuple):
    pair: Pair
    before: Image.Image
    after: Image.Image
    mask: np.ndarray | None

    def difference(self) -> np.ndarray:
        apart = np.abs(np.asarray(self.before.resize(self.after.size), np.float32) - np.asarray(self.after))
        return ndimage.gaussian_filter(apart.mean(2) / 255, BLUR)


def _cases(folder: Path, pairs: list[Pair]) -> list[Case]:
    return [
        Case(
            one,
            load_image(folder / one.before),
            load_image(folder / one.after),
            load_mask(folder / one.mask) if one.mask else None,
        )
        for one in pairs
    ]


def _hits(regions: list[Region], boxes: list) -> int:
    shared, hits = overlaps([region.box for region in regions], boxes), 0
    while shared.size and shared.max() > LEAST_IOU:
        row, column = np.unravel_index(shared.argmax(), shared.shape)
        shared[row], shared[:, column], hits = 0, 0, hits + 1
    return hits


def measures(cases: list[Case], found: list[list[Region]]) -> dict[str, float]:
    """The first is the one that counts: by masks, else by boxes, else by whether anything changed."""
    if all(case.mask is None and not case.pair.boxes for case in cases):
        return {
            "% right, changed or not": 100
            * mean(bool(own) != case.pair.unchanged for case, own in zip(cases, found, strict=True))
        }
    pixels, boxes, touched, stray = np.zeros(3), np.zeros(3), [], []
    for case, regions in zip(cases, found, strict=True):
        mask, true = painted(regions, case.after.size), [box[:4] for box in case.pair.boxes or []]
        marked = filled(true, case.after.size) if case.mask is None else case.mask
        pixels += (mask & marked).sum(), mask.sum(), marked.sum()
        boxes += _hits(regions, true), len(regions), len(true)
        touched += [bool(mask[window(box)].any()) for box in true]
        stray.append(sum(not (mask & marked)[window(region.box)].any() for region in regions))
    if not touched:
        return {"F1 over pixels": f_score(*pixels)}
    by_box = {
        f"F at an IoU of {LEAST_IOU}": f_score(*boxes),
        "false regions a pair": (boxes[1] - boxes[0]) / len(cases),
    }
    return by_box | {"% of boxes touched": 100 * mean(touched), "regions a pair that touch none": mean(stray)}


def differencing(tuning: list[Case], cases: list[Case]) -> dict[str, float]:
    def run(cases: list[Case], differences: list[np.ndarray], setting: tuple[float, float]) -> dict[str, float]:
        return measures(cases, [blobs(apart, *setting) for apart in differences])

    known = [case.difference() for case in tuning]
    best = max(product(LEVELS, (*LEAST_AREAS, 4e-3)), key=lambda one: next(iter(run(tuning, known, one).values())))
    return run(cases, [case.difference() for case in cases], best)


def copies(captioner: Captioner, cases: list[Case]) -> Iterator[str]:
    images = [case.after for case in cases[:: -(-len(cases) // COPIED)]]
    calm = np.sum([[not captioner.caption(one, copy(one)).changed for copy in COPIES.values()] for one in images], 0)
    return (f"{name}: no change in {count} of {len(images)}" for name, count in zip(COPIES, calm, strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.general", description=__doc__)
    parser.add_argument("folder", type=Path, help="In the custom layout, or CLEVR-Change's.")
    parser.add_argument(
        "--scored", default="^test ", help='A pattern for "SPLIT GROUP ID". The rival is tuned on the rest.'
    )
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--look-for")
    parser.add_argument("--copies", action="store_true", help="Compare after images with altered copies instead.")
    arguments = parser.parse_args()
    pairs = (clevr_change.read if (arguments.folder / "splits.json").exists() else custom.read)(arguments.folder)
    scored = [pair for pair in pairs if re.search(arguments.scored, f"{pair.split} {pair.group} {pair.id}")]
    rest = [pair for pair in pairs if pair not in scored]
    cases, captioner = _cases(arguments.folder, scored[:: arguments.every]), Captioner.load(look_for=arguments.look_for)
    if arguments.copies:
        print(*copies(captioner, cases), sep="\n")
        return
    found, seconds = [], []
    for case in cases:
        started = time.perf_counter()
        found.append(captioner.caption(case.before, case.after).regions)
        seconds.append(time.perf_counter() - started)
    print(f"{len(cases)} pairs, median {median(seconds):.2f} s a pair")
    rival = differencing(_cases(arguments.folder, rest[:: len(rest) // TUNED_ON | 1]), cases) if rest else {}
    for name, value in measures(cases, found).items():
        print(f"{name}: {value:.2f}" + (f"; pixel differencing {rival[name]:.2f}" if name in rival else ""))


if __name__ == "__main__":
    main()
