"""How often a model calls other datasets' pairs unfamiliar, and what it says of an image against itself."""

import argparse
from pathlib import Path
from statistics import fmean

from r3net import Captioner
from r3net.tasks.ingest.datasets import clevr_change, custom


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.unfamiliar", description=__doc__)
    parser.add_argument("model")
    parser.add_argument("data", type=Path, nargs="+", help="Folders in the custom layout, or in CLEVR-Change's.")
    parser.add_argument("--pairs", type=int, default=30, help="Of each folder, spread evenly.")
    arguments = parser.parse_args()
    captioner = Captioner.load(arguments.model)
    for folder in arguments.data:
        pairs = (clevr_change if (folder / "splits.json").exists() else custom).read(folder)
        pairs = pairs[:: max(1, len(pairs) // arguments.pairs)][: arguments.pairs]
        said = captioner.caption_pairs((folder / pair.before, folder / pair.after) for pair in pairs)
        itself = captioner.caption(folder / pairs[0].after, folder / pairs[0].after)
        share = fmean(bool(caption.unfamiliar) for caption in said)
        print(f"{folder.name}: {share:.0%} of {len(pairs)} pairs unfamiliar; an image against itself: {itself.text}")


if __name__ == "__main__":
    main()
