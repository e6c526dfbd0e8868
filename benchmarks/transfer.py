"""Whether a model trained on a demo tells change from no change in a folder of CLEVR-Change's real images."""

import argparse
from pathlib import Path

from pipeline import Captioner
from r3net.rendering.demo.captions import UNCHANGED
from r3net.tasks.ingest.datasets.clevr_change import read
from r3net.tasks.score.facts import claims
from r3net.tasks.score.hard_facts import split_relation


def names_the_same(caption: str, reference: str) -> bool:
    """For references in the demo's grammar."""
    said, meant = (claims(split_relation(text)[0]) for text in (caption, reference))
    return bool(meant) and all(said.get(name) == meant.get(name) for name in ("change", "color", "shape"))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.transfer", description=__doc__)
    parser.add_argument("data", type=Path, help="A folder in CLEVR-Change's layout. All its splits are used.")
    parser.add_argument("models", type=Path, nargs="+")
    arguments = parser.parse_args()
    pairs = read(arguments.data)
    images = [(arguments.data / pair.before, arguments.data / pair.after) for pair in pairs]
    for model in arguments.models:
        said = [caption.text for caption in Captioner.load(model).caption_pairs(images)]
        told, named = [], 0
        for pair, text in zip(pairs, said, strict=True):
            is_named = names_the_same(text, pair.captions[0])
            named += is_named
            if (text in UNCHANGED) == pair.unchanged:
                told.append(pair.unchanged)
            if not (text in UNCHANGED if pair.unchanged else is_named):
                print(f"  {pair.id}: {text} | {pair.captions[0]}")
        detail = f"{told.count(False)} changed, {told.count(True)} unchanged"
        print(f"{model}: {len(told)} of {len(pairs)} told apart ({detail}); {named} with the right change and object")


if __name__ == "__main__":
    main()
