"""`python -m benchmarks.fine_tuning FOLDER` writes a small custom dataset: new scenes, mirrored, in other words."""

import csv
import random
import sys
from pathlib import Path

from PIL import ImageOps

from r3net.rendering.demo.changes import CHANGES, make_scene

SCENES = {"train": 40, "val": 20, "test": 100}
NOUNS = {"cube": "box", "sphere": "globe", "cylinder": "can"}
SENTENCES = {
    "color": "a {color} {noun} is now {becomes}",
    "material": "a {color} {noun} is now made of {becomes}",
    "add": "there is a new {color} {noun}",
    "drop": "a {color} {noun} is gone",
    "move": "a {color} {noun} stands elsewhere",
}


def write(folder: Path) -> None:
    folder.mkdir(parents=True)
    rows = [["before", "after", "caption", "split", "type"]]
    for split, count in SCENES.items():
        for number in range(count):
            scene = make_scene(random.Random(f"fine-tuning/{split}/{number}"), change := CHANGES[number % len(CHANGES)])
            before, changed, same = names = [f"{split}{number}{side}.jpg" for side in "abc"]
            for name, image in zip(names, (scene.before, scene.changed, scene.distractor), strict=True):
                ImageOps.mirror(image).save(folder / name, quality=90)
            caption = SENTENCES[change].format(noun=NOUNS[scene.facts["shape"]], **scene.facts)
            rows += [[before, changed, caption, split, change], [before, same, "all is as it was", split, "none"]]
    with (folder / "pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
