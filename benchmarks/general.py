"""The general model on several labelled sets at once, beside pixel differencing that is tuned on their other halves.

A set with splits is halved into validation and test. Any other is halved by its groups, taken in turn, or by its rows
if its folder is followed by ":rows". Choose settings on the first half, and report the second.
"""

import argparse
import io
from collections import Counter
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import mean
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageEnhance
from scipy import ndimage

from benchmarks import claims
from r3net import Caption, Captioner, Region
from r3net.artifacts.pairs import Pair
from r3net.io.pictures.images import load_image
from r3net.io.pictures.masks import load_mask
from r3net.regions.matching import f_score, overlaps
from r3net.regions.region import blobs, filled, painted, window
from r3net.tasks.ingest.datasets import clevr_change, custom
from r3net.tasks.score.differencing import BLUR, LEAST_AREAS, LEVELS

TUNED_ON, LEAST_IOU = 20, 0.25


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


def halves(given: str) -> tuple[Path, list[list[Pair]]]:
    folder = Path(given.removesuffix(":rows"))
    rows = claims.rows_of(folder / "pairs.csv")
    if claims.truths(folder):  # which has no labels to learn from
        pairs = [
            Pair(id=row["id"], split="", before=row["before"], after=row["after"], captions=[], group=row.get("group"))
            for row in rows
        ]
    else:
        pairs = (custom.read if rows else clevr_change.read)(folder)
    if given.endswith(":rows"):
        return folder, [pairs[::2], pairs[1::2]]
    if any(row.get("split") for row in rows):
        return folder, [[pair for pair in pairs if pair.split == split] for split in ("val", "test")]
    groups = sorted({pair.group or pair.id for pair in pairs})
    return folder, [[pair for pair in pairs if (pair.group or pair.id) in groups[half::2]] for half in (0, 1)]


def _verdicts(captions: list[Caption]) -> str:
    return ", ".join(f"{count} {verdict}" for verdict, count in Counter(one.verdict for one in captions).most_common())


def judge(given: str, captioner: Captioner, arguments: argparse.Namespace) -> float:
    """Prints a set's measures, and gives the one that counts."""
    folder, both = halves(given)
    cases = _cases(folder, both[arguments.half - 1][:: arguments.every])
    said = [captioner.sweep(case.before, case.after, [0.5])[0] for case in cases]
    if arguments.show:
        print(*(f"  {case.pair.id}: {one.text}" for case, one in zip(cases, said, strict=True)), sep="\n")
    rival: dict[str, float] = {}
    if true := claims.truths(folder):
        found = claims.measures([(one, true[case.pair.id]) for case, one in zip(cases, said, strict=True)])
    else:
        found, rest = measures(cases, [one.regions for one in said]), both[2 - arguments.half]
        if arguments.half == 2:
            rival = differencing(_cases(folder, rest[:: len(rest) // TUNED_ON | 1]), cases)
    print(f"{folder.name}, {len(cases)} pairs: {_verdicts(said)}")
    for name, value in found.items():
        print(f"  {name}: {value:.1f}" + (f"; pixel differencing {rival[name]:.1f}" if name in rival else ""))
    images = [case.after for case in cases[: arguments.copies]]
    if copies := [captioner.sweep(one, copy(one), [0.5])[0] for one in images for copy in COPIES.values()]:
        print(f"  {len(copies)} altered copies: {_verdicts(copies)}")
    return next(iter(found.values()))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.general", description=__doc__)
    parser.add_argument("folders", nargs="+", help="In the custom layout, or CLEVR-Change's.")
    parser.add_argument("--half", type=int, choices=(1, 2), default=2)
    parser.add_argument("--every", type=int, default=1)
    parser.add_argument("--model", help="An export of the general model.")
    parser.add_argument("--look-for")
    parser.add_argument("--copies", type=int, default=0, help="So many images of each set also meet altered copies.")
    parser.add_argument("--show", action="store_true", help="Print each sentence.")
    arguments = parser.parse_args()
    captioner = Captioner.load(arguments.model, look_for=arguments.look_for)
    print(f"mean of the first measures: {mean(judge(given, captioner, arguments) for given in arguments.folders):.1f}")


if __name__ == "__main__":
    main()
