"""`--normal` beside two rivals, on products in MVTec AD's layout: train/good/, and test/ with good/ and the defects.

Each method gets 20 good images, and up to 50 good and 50 defective test images, all spread evenly over their folders.
PatchCore needs a Python with anomalib, and MALLOC_MMAP_THRESHOLD_=131072, or choosing its coreset may fill the memory.
"""

import argparse
import logging
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from r3net import Captioner
from r3net.predictors.general.encoders import grid_of, load_encoders
from r3net.predictors.normal.calibration import NormalThresholds, peak
from r3net.predictors.normal.matching import Matcher, leave_one_out
from r3net.predictors.normal.predictor import NormalPredictor
from r3net.tasks.score.statistics import auroc

TESTED, POOL, DRAWS = 50, 40, 10

Inspector = Callable[[Path], float]  # a part's score; for ours, in thresholds


def evenly(paths: Sequence[Path], count: int) -> list[Path]:
    return [paths[place] for place in np.linspace(0, len(paths) - 1, min(count, len(paths))).round().astype(int)]


def _loaded(good: Sequence[Path]) -> Captioner:
    with tempfile.TemporaryDirectory() as folder:
        for number, path in enumerate(good):
            shutil.copy(path, Path(folder, f"{number}{path.suffix}"))
        return Captioner.load(normal=folder)


def ours(good: Sequence[Path]) -> Inspector:
    captioner = _loaded(good)
    return lambda path: (said := captioner.inspect(path)).score / (said.threshold or 1)


def nearest_patch(good: Sequence[Path]) -> Inspector:
    """AnomalyDINO's method with no turns or masks: the mean of the last layer's highest 1% of nearest distances."""
    encoders = load_encoders(None, "cpu")

    def cells(path: Path) -> np.ndarray:
        pixels = np.asarray(Image.open(path).convert("RGB"))
        return (patches := encoders.patches([pixels], grid_of(pixels.shape, 1024))).reshape(-1, patches.shape[-1])

    bank = np.concatenate(list(map(cells, good)))
    return lambda path: float(np.sort(1 - (cells(path) @ bank.T).max(1))[-10:].mean())


def patchcore(good: Sequence[Path]) -> Inspector:
    """With anomalib's defaults: Wide ResNet-50 at 256 pixels, and a coreset of 10%."""
    import torch
    from anomalib.models import Patchcore
    from torchvision.transforms.v2.functional import to_dtype, to_image

    torch.manual_seed(0)
    np.random.seed(0)
    module = Patchcore()

    @torch.no_grad()
    def run(path: Path) -> Any:
        pixels = to_dtype(to_image(Image.open(path).convert("RGB")), scale=True)
        return module.model(module.pre_processor.transform(pixels)[None])

    module.model.train()
    for path in good:
        run(path)
    module.fit()
    module.model.eval()
    return lambda path: float(run(path).pred_score)


METHODS = {method.__name__: method for method in (ours, nearest_patch, patchcore)}


def draws(train: Sequence[Path], good: Sequence[Path], bad: Sequence[Path], count: int) -> str:
    """Draws the good images from 40. All the draws share one alignment, so that each image is encoded once."""
    captioner = _loaded(evenly(train, POOL))
    assert isinstance(predict := captioner.predict, NormalPredictor)
    template, rng, rates = predict.bank.template, np.random.default_rng(0), []

    def encoded(path: Path) -> tuple[np.ndarray, np.ndarray]:
        with captioner.open(None, path) as scene:
            placed = predict.prepare(scene.whole()).extra
        return template.encode(predict.encoders, placed.pixels), placed.inside.ravel() ** 2

    parts, grid = [list(map(encoded, paths)) for paths in (good, bad)], template.framing.grid
    for _ in range(DRAWS):
        features = rng.permutation(predict.bank.features)[:count]
        found, match = (
            NormalThresholds.of(leave_one_out(features, grid), template.framing.weights, 0.05),
            Matcher(features, grid),
        )
        scores = ([peak(found.strength(match(cells).distances) * inside) for cells, inside in own] for own in parts)
        rates.append([100 * np.mean(np.array(own) > found.threshold) for own in scores])
    (rejected, caught), deviations = np.mean(rates, 0), np.std(rates, 0, ddof=1)
    return f"caught {caught:.0f} ± {deviations[1]:.0f}%, rejected {rejected:.1f} ± {deviations[0]:.1f}%"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inspection", description=__doc__)
    parser.add_argument("products", nargs="+", type=Path)
    parser.add_argument("--method", default="ours", choices=METHODS)
    parser.add_argument("--good", type=int, default=20, help="How many good images to give.")
    parser.add_argument("--tested", type=int, default=TESTED, help="How many test images of each kind to take.")
    parser.add_argument("--stray", type=Path, help="An image that takes the last good one's place.")
    parser.add_argument("--draws", action="store_true", help="Give our verdicts over ten draws of good images.")
    arguments = parser.parse_args()
    logging.getLogger("r3net").setLevel(logging.ERROR)
    for product in arguments.products:
        train, tested = sorted(product.glob("train/good/*")), sorted(product.glob("test/*/*"))
        good, bad = (
            evenly([one for one in tested if (one.parent.name == "good") == kind], arguments.tested)
            for kind in (True, False)
        )
        if arguments.draws:
            print(f"{product.name}: {draws(train, good, bad, arguments.good)}", flush=True)
            continue
        given = evenly(train, arguments.good)
        inspect = METHODS[arguments.method]([*given[:-1], arguments.stray or given[-1]])
        scores, is_bad = np.array(list(map(inspect, good + bad))), np.arange(len(good + bad)) >= len(good)
        verdicts = f", caught {np.mean(scores[is_bad] > 1):.0%}, rejected {np.mean(scores[~is_bad] > 1):.0%}"
        print(
            f"{product.name}: AUROC {100 * auroc(scores, is_bad):.1f}{verdicts * (arguments.method == 'ours')}",
            flush=True,
        )


if __name__ == "__main__":
    main()
