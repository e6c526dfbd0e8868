"""Exports a model, and checks the export against it."""

import shutil
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from tqdm import tqdm

from r3net.artifacts.bundle import CARD, RUN_SETTINGS, Bundle, bundle_files, read_run_settings
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.export import graph_file, is_exported, write_export
from r3net.artifacts.recipe import restore
from r3net.artifacts.saving import new_folder
from r3net.export.defaults import store_defaults
from r3net.export.graphs import write_graph
from r3net.export.install import write_installer
from r3net.export.int8 import quantise
from r3net.export.validation import ValidationSet
from r3net.io.scene import View
from r3net.model.decoding.settings import DecodeSettings
from r3net.model.settings import START
from r3net.predictors.trained.exported import onnx_networks
from r3net.predictors.trained.folder import backbone_weights, read_model
from r3net.predictors.trained.networks import graph_modules, load_extractor, networks_of
from r3net.predictors.trained.predictor import Networks, TrainedPredictor
from r3net.registry.variants import stored_variant

SIZES = ((256, 256), (320, 200), (120, 300), (400, 20))  # of the pairs that it is checked on
TOLERANCE = 2e-3  # of an output's norm. Features are float16, whose last bit may differ.
STEPS = 12
CALIBRATION_PAIRS, MOST_COST = 12, 1.0
CPU = torch.device("cpu")

Calls = dict[str, list[tuple[Sequence[np.ndarray], list[np.ndarray]]]]


def _trial_pairs() -> list[View]:
    """Grainy clouds of colour, in which a few shapes appear."""
    rng, pairs = np.random.default_rng(0), []
    for size in SIZES:
        ground = np.asarray(Image.fromarray(rng.integers(40, 216, (9, 9, 3), np.uint8)).resize(size))
        before, after = (Image.fromarray(rng.normal(ground, 6).clip(0, 255).astype(np.uint8)) for _ in range(2))
        for corner in rng.uniform(0, 0.7, (3, 2)) * size:
            ImageDraw.Draw(after).ellipse([*corner, *(corner + np.divide(size, 4))], tuple(rng.integers(256, size=3)))
        pairs.append(View(before, after, None))
    return pairs


def _record(bundle: Bundle, networks: Networks) -> Calls:
    """What each graph is given, and gives, as the model captions the trial pairs."""
    calls: Calls = defaultdict(list)

    def noted(name: str, graph: Callable[..., Sequence[np.ndarray]], *arrays: np.ndarray) -> Sequence[np.ndarray]:
        outputs = graph(*arrays)
        calls[name].append((arrays, [output.copy() for output in outputs]))
        return outputs

    graphs = {name: partial(noted, name, graph) for name, graph in networks.graphs.items()}
    # `Evaluate --consensus` may ask for summaries, though the model's own run did not.
    predict = TrainedPredictor(
        bundle, networks._replace(graphs=graphs), DecodeSettings(consensus="phrases" in bundle.parts)
    )
    pairs, observe = list(map(predict.prepare, _trial_pairs())), predict.describe.observe
    seen = observe(*predict.features(pairs), [pair.canvas for pair in pairs if pair.canvas is not None])
    if observe.writes:
        state, words = observe.writer(seen), np.full(len(pairs), START)
        for _ in range(min(STEPS, bundle.max_words + 1)):  # past a caption's end too, so that a cache is seen to grow
            state, log_probs, _ = state.offer(words)
            words = log_probs.argmax(1)
    return calls


def _check(calls: Calls, exported: Networks) -> float:
    """The largest difference, as a share of an output's norm."""
    worst = 0.0
    for name, made in calls.items():
        for arrays, expected in made:
            for place, (ours, theirs) in enumerate(zip(exported.graphs[name](*arrays), expected, strict=True)):
                apart = np.inf if ours.shape != theirs.shape else np.abs(ours.astype(float) - theirs)
                if (name, place) == (
                    "region_head",
                    1,
                ) and ours.shape == theirs.shape:  # rounding decides between equal peaks
                    apart *= (ours > 0) == (theirs > 0)
                share = float(np.linalg.norm(apart) / (np.linalg.norm(theirs.astype(float)) + 1e-2))
                if not share <= TOLERANCE:
                    raise R3NetError(
                        f"The exported {name} differs from the model's by {share:.2%}, so nothing was written. "
                        "Try other versions of torch and onnxruntime, or another --backbone."
                    )
                worst = max(worst, share)
    return worst


def _to_int8(new: Path, bundle: Bundle, validation: ValidationSet) -> str:
    decoding = restore(DecodeSettings, read_run_settings(new))
    exact = TrainedPredictor(bundle, networks := onnx_networks(new), decoding)
    sample = validation.prepared(exact, validation.pairs[:: -(-len(validation.pairs) // CALIBRATION_PAIRS)])
    quantise(graph_file(new, "backbone"), np.concatenate([pair.pixels for pair in sample]))
    write_export(new, networks.side, networks.resampling, "int8")
    before, after = map(validation.scores, (exact, TrainedPredictor(bundle, onnx_networks(new), decoding)))
    changes = " and ".join(f"{name} from {before[name]:.1f} to {after[name]:.1f}" for name in before)
    found = f"On {len(validation.pairs):,} validation pairs, int8 takes {changes or 'no score that can be measured'}."
    if not before or any(before[name] - after[name] >= MOST_COST for name in before):
        raise R3NetError(f"{found} It must cost under one point, so nothing was written. Leave --int8 out.")
    return found


def export_model(
    folder: Path,
    out: Path,
    weights: str | None,
    int8: bool = False,
    controls: dict[str, Any] | None = None,
    variant: str | None = None,
) -> str:
    """Says what the checks found. `controls` come from `checked_controls`."""
    if is_exported(folder):
        raise R3NetError(f"{folder} is exported already. Copy it, or name the model that it came from.")
    bundle, validation = read_model(folder), ValidationSet(folder) if int8 else None
    with new_folder(out) as new:
        exact = replace(bundle, backbone=bundle.backbone | {"precision": "fp32"})
        extract, modules = (
            load_extractor(exact, backbone_weights(folder, bundle, weights), CPU),
            graph_modules(bundle, CPU, stored_variant(bundle, folder, variant)),
        )
        networks = networks_of(modules, extract)
        calls = _record(bundle, networks)
        for name, made in tqdm(calls.items(), "export", unit="graph", disable=None):
            write_graph(
                name,
                (modules | {"backbone": extract.backbone})[name],
                [arrays for arrays, _ in made],
                graph_file(new, name),
            )
        for file in filter(Path.exists, [*bundle_files(folder), folder / RUN_SETTINGS, folder / CARD]):
            shutil.copyfile(file, new / file.name)
        write_export(new, networks.side, networks.resampling, "fp32")
        store_defaults(new, controls or {})
        write_installer(new)
        found = f"In float32, its outputs are within {_check(calls, onnx_networks(new)):.2%} of the model's."
        return f"{found} {_to_int8(new, bundle, validation)}" if validation else found
