"""Reports of made-up predictions, for cases that a small trained model does not give at will."""

import json

import numpy as np
from PIL import Image, ImageDraw

from r3net.artifacts.cache import Build, read_manifest
from r3net.artifacts.digests import digest_file
from r3net.artifacts.pairs import Dataset, Pair, write_pairs
from r3net.artifacts.predictions import Predictions, encode_mask, write_predictions
from r3net.artifacts.recipe import Recipe
from r3net.regions.region import filled
from r3net.runtime.job import Job
from r3net.runtime.settings import Runtime
from r3net.tasks.report import build as report
from r3net.tasks.report.published import FULL_SIZES
from r3net.tasks.score import build as score

SIZE = (480, 360)
HOUSE, POOL, SHED = (40, 50, 150, 140, "building"), (300, 220, 420, 300, "pool"), (60, 250, 110, 300, "building")
SAME = "nothing has changed"
# id → its type, reference and marked boxes; the model's caption and boxes; and the grade that this deserves
CASES = {
    "exact": ("built", "a red building appears", [HOUSE], "a red building appears", [HOUSE], "right"),
    "reworded": ("built", "someone built a house", [HOUSE], "a building appeared", [HOUSE], "regions right"),
    "three": ("built", "one house is new", [HOUSE], "three buildings appear", [HOUSE], "partly right"),
    "half": ("dug", "a house and a pool appear", [HOUSE, POOL], "a house and a pool appear", [HOUSE], "partly right"),
    "mislabelled": ("dug", "a pool was dug", [POOL], "a building appeared", [(*POOL[:4], "building")], "wrong"),
    "overlooked": ("dug", "there is a new pool", [POOL], SAME, [], "wrong"),
    "alarm": ("none", SAME, [], "a building appeared", [SHED], "wrong"),
    "calm": ("none", SAME, [], SAME, [], "right"),
    "unmentioned": ("none", SAME, [SHED], SAME, [], "partly right"),
}


def _build(stage, project, out, **changed):
    name = stage.__name__.split(".")[-2]
    manifest = read_manifest(project.entry(name))
    sources = {one: str(project.entry(one)) for one in project.stages()} | {"data": str(project.data)}
    recipe = Recipe(name, manifest["settings"] | changed, manifest["inputs"], {})
    stage.build(Job(recipe, "", sources | {"model": sources["calibrate"]}, Runtime()), Build(out, out, {}))
    return out


def _paint(path, boxes):
    image = Image.new("RGB", SIZE, (110, 150, 70))
    for *box, label in boxes:
        ImageDraw.Draw(image).rectangle(box, (170, 70, 50) if label == "building" else (70, 150, 220))
    image.save(path)
    return path.name


def _finding(caption, boxes):
    regions = [{"box": list(box[:4]), "label": box[4], "score": 0.8, "area": 100} for box in boxes]
    strength, mask = 0.2 if caption == SAME else 0.8, encode_mask(filled((box[:4] for box in boxes), SIZE))
    told = {"changed": caption != SAME, "score": strength, "change_probability": strength, "unfamiliar": False}
    return told | {"regions": regions, "mask": mask, "warnings": ["Bands 1, 2 and 3 were guessed."] * bool(boxes)}


def write_mixed_report(project, **settings):
    """Of `CASES`, scored by the real scorer. Only the words of the first caption differ in their weights."""
    before = _paint(project.data / "grass.png", [])
    pairs = [
        Pair(id, "test", before, _paint(project.data / f"{id}.png", boxes), [reference], kind, boxes=boxes)
        for id, (kind, reference, boxes, *_) in CASES.items()
    ]
    images = {name: digest_file(project.data / name) for name in (before, *(pair.after for pair in pairs))}
    leaks = ["Two splits share an image. Give them a `group` <column>."]
    write_pairs(project.entry("ingest"), Dataset(pairs, images, {}, dict.fromkeys(images.values(), SIZE), leaks=leaks))
    rng, count, said = np.random.default_rng(0), len(CASES), [case[3:5] for case in CASES.values()]
    beta = np.tile(np.float32([0, 1, 0]), (count, 8, 1))
    beta[0, 1] = 0.5, 0.2, 0.3
    arrays = np.full((count, 1), 0.9, np.float32), rng.random((count, 2, 6, 8), np.float32) ** 8, beta
    findings = [_finding(*one) for one in said]
    write_predictions(project.entry("decode"), Predictions([one[0] for one in said], ["building"], *arrays, findings))
    (project.entry("decode") / "validation.json").unlink(missing_ok=True)  # of the pairs that these replace
    _build(score, project, project.entry("score"))
    return _build(report, project, project.folder, **settings)


def write_large_report(project):
    """Of as many pairs as CLEVR-Change has. Only the last caption has a zebra."""
    rng, count = np.random.default_rng(0), FULL_SIZES["clevr_change"]["test"]
    Image.fromarray(rng.integers(0, 256, (60, 60, 3), dtype=np.uint8)).save(project.data / "noise.png")
    pairs = [
        Pair(f"{split}{n}", split, "noise.png", "noise.png", ["the small red cube has moved"] * 8, f"type{n % 6}")
        for split, size in FULL_SIZES["clevr_change"].items()
        for n in range(size)
    ]
    digest = digest_file(project.data / "noise.png")
    write_pairs(project.entry("ingest"), Dataset(pairs, {"noise.png": digest}, {}, {digest: [300, 300]}))
    arrays = (rng.random(shape, np.float32) for shape in ((count, 50), (count, 2, 14, 14), (count, 41, 3)))
    regions = [{"box": [1, 2, 3, 4], "label": "<&>", "score": 0.5, "area": 4}] * 3
    finding = {
        "changed": True,
        "change_probability": 0.5,
        "unfamiliar": True,
        "regions": regions,
        "mask": {"size": [9, 9]},
    }
    write_predictions(
        project.entry("decode"),
        Predictions(["a word"] * (count - 1) + ["a word zebra"], ["word"] * 50, *arrays, [finding] * count),
    )
    by_pair = {
        f"test{n}": {"CIDEr": rng.random(), "changed": True, "detected": True, "right": n % 2, "wholly_right": 0}
        for n in range(count)
    }
    (project.entry("score") / "pair_scores.json").write_text(json.dumps({"format": 1, "pairs": by_pair}))

    return _build(report, project, project.folder, dataset="clevr_change")
