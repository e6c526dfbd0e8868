"""A trained model on a `custom` dataset's test pairs: against its backbone alone, and against its exports."""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import torch

from benchmarks.timing import Result, race, spread
from r3net import Caption, Captioner
from r3net.artifacts.bundle import read_run_settings
from r3net.artifacts.recipe import restore
from r3net.export.write import export_model
from r3net.io.scene import Scene
from r3net.model.decoding.settings import DecodeSettings
from r3net.predictors.trained.folder import backbone_weights, find_model, read_model
from r3net.predictors.trained.networks import graph_modules, load_extractor, networks_of
from r3net.predictors.trained.predictor import TrainedPredictor
from r3net.registry.variants import stored_variant
from r3net.tasks.ingest.datasets import custom
from r3net.tiling.settings import SceneSettings

TIMED = 48  # pairs
FIRST_CAPTION = (
    "import sys; from r3net import Captioner; Captioner.load(sys.argv[1], device='cpu').caption(*sys.argv[2:])"
)


def in_float32(model: Path) -> Captioner:
    bundle, cpu = read_model(model), torch.device("cpu")
    exact = replace(bundle, backbone=bundle.backbone | {"precision": "fp32"})
    extract = load_extractor(exact, backbone_weights(model, bundle, None), cpu)
    decoding = restore(DecodeSettings, read_run_settings(model))
    return Captioner(
        TrainedPredictor(
            bundle, networks_of(graph_modules(bundle, cpu, stored_variant(bundle, model, None)), extract), decoding
        ),
        SceneSettings(),
    )


def agreement(ours: list[Caption], theirs: list[Caption]) -> str:
    both = list(zip(ours, theirs, strict=True))
    shared, either = np.sum([((a.mask & b.mask).sum(), (a.mask | b.mask).sum()) for a, b in both], 0)
    same = sum(a.text == b.text for a, b in both)
    return f"the same caption for {same} of {len(both)}, masks' IoU {shared / either:.4f}"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.serving", description=__doc__)
    parser.add_argument("model", type=find_model)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    model, data = arguments.model, arguments.data
    pairs = [(data / pair.before, data / pair.after) for pair in custom.read(data) if pair.split == "test"]
    timed = pairs[:: max(1, len(pairs) // TIMED)]
    with tempfile.TemporaryDirectory() as folder:
        own = Captioner.load(model, device="cpu")
        sources = {"torch in fp32": in_float32(model), f"torch in {own.predict.notes['precision']}": own}
        exports = {precision: Path(folder, precision) for precision in ("fp32", "int8")}
        for precision, out in exports.items():
            print(export_model(model, out, None, int8=precision == "int8"), flush=True)
        rivals = sources | {precision: Captioner.load(out) for precision, out in exports.items()}
        said = {name: list(one.caption_pairs(pairs)) for name, one in rivals.items()}

        assert isinstance(own.predict, TrainedPredictor)
        pixels = np.stack([image for pair in timed for image in own.predict.prepare(Scene(*pair).whole()).pixels])
        works: list[Callable[[], object]] = [
            partial(lambda one: list(one.caption_pairs(timed)), one) for one in rivals.values()
        ]
        works.append(partial(own.predict.networks.graphs["backbone"], pixels))
        *measured, alone = race(*((len(timed), work) for work in works))
        rates = dict(zip(rivals, measured, strict=True))
        print(f"a list, against its backbone alone: {Result('pairs', alone, rates[list(sources)[-1]])}")
        for export, source in product(exports, sources):
            speed, alike = Result("pairs", rates[source], rates[export]), agreement(said[export], said[source])
            print(f"the {export} export, against {source}: {speed}; {alike}")

        starts = ([sys.executable, "-c", FIRST_CAPTION, one, *pairs[0]] for one in (model, exports["fp32"]))
        slow, quick = (
            1 / np.array(one) for one in race(*((1, partial(subprocess.run, line, check=True)) for line in starts))
        )
        print(f"seconds to the first caption: torch {spread(slow, 2)}, the export {spread(quick, 2)}")


if __name__ == "__main__":
    main()
