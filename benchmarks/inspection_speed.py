"""Parts a second, each from its file to its result, beside the rivals. It needs a Python with anomalib."""

import argparse
import logging
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.inspection import METHODS, evenly
from benchmarks.timing import race, spread


def _one_by_one(inspect: Callable[[Path], object], files: list[Path]) -> None:
    for file in files:
        inspect(file)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.inspection_speed", description=__doc__)
    parser.add_argument("product", type=Path, help="In MVTec AD's layout.")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("r3net").setLevel(logging.ERROR)
    good, files = (
        evenly(sorted(arguments.product.glob(part)), count) for part, count in (("train/good/*", 20), ("test/*/*", 8))
    )
    inspectors = {name: fit(good) for name, fit in METHODS.items()}
    for inspect in inspectors.values():
        inspect(files[0])
    works = ((len(files), partial(_one_by_one, inspect, files)) for inspect in inspectors.values())
    rates = np.array(race(*works, rounds=arguments.rounds))
    for name, own in zip(inspectors, rates, strict=True):
        print(f"{name}: {spread(own, 2)} parts a second, ratio {spread(own / rates[0], 2)}")


if __name__ == "__main__":
    main()
