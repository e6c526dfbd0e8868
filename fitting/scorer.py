"""Fits the general model's scorer on changes that `stages` makes up. It takes about 15 minutes of one core."""

from collections.abc import Iterable, Iterator
from itertools import combinations

import numpy as np
import torch
import torch.nn.functional as F
from safetensors.numpy import save
from torch import nn
from tqdm import tqdm

from fitting.camera import Shot
from fitting.stages import PLAN, stage
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.evidence import gather
from r3net.predictors.general.frames import MEANING, EncodedImage
from r3net.predictors.general.pair import AlignedPair, resize
from r3net.predictors.general.scorer import WEIGHTS, inputs
from r3net.registration.homography import warp

POINTS, MOST_OF_A_THING = 1500, 50
MEMBERS, WIDTH, STEPS, BATCH, NOISE = 4, 64, 4000, 512, 0.15

Examples = tuple[
    np.ndarray, np.ndarray
]  # (points, 2, measures), and (points, 2): whether each image shows a changed thing


def examples(shots: list[Shot], encoders: Encoders, rng: np.random.Generator) -> Iterator[Examples]:
    """Points of each pair: some anywhere, some where the two differ most, and some of each thing, however small."""
    frames = [EncodedImage(shot.pixels, encoders) for shot in shots]
    for places in combinations(range(len(shots)), 2):
        first, second = rng.permutation(places)
        pair, old, new = AlignedPair(frames[first], frames[second], None), shots[first].things, shots[second].things
        evidence, shared = gather(pair), resize(pair.shared, pair.fine) > 0.5
        gone = [
            warp(resize(mask, pair.fine), pair.motion, pair.fine) > 0.4 for key, mask in old.items() if key not in new
        ]
        come = [resize(mask, pair.fine) > 0.4 for key, mask in new.items() if key not in old]
        truth = np.array([np.any([np.zeros_like(shared), *masks], 0) for masks in (gone, come)])
        differences = np.ones(pair.fine), evidence.joint[..., 1], resize(pair.distances[MEANING], pair.fine)
        chances = [(shared * one.astype(float).clip(1e-3) ** 2).ravel() for one in differences]
        points = [rng.choice(one.size, POINTS // 3, p=one / one.sum()) for one in chances]
        points += [rng.permutation(np.flatnonzero(mask & shared))[:MOST_OF_A_THING] for mask in gone + come]
        rows, columns = np.unravel_index(np.concatenate(points), pair.fine)
        yield inputs(evidence)[:, rows, columns].swapaxes(0, 1).astype(np.float16), truth[:, rows, columns].T


def _member(x: torch.Tensor, y: torch.Tensor, seed: int) -> dict[str, np.ndarray]:
    mean, deviation = x[::7].float().mean((0, 1)), x[::7].float().std((0, 1))
    torch.manual_seed(seed)
    layers = [nn.Linear(x.shape[2], WIDTH), nn.Linear(WIDTH, WIDTH // 2), nn.Linear(WIDTH // 2, 2)]
    network = nn.Sequential(layers[0], nn.ReLU(), layers[1], nn.ReLU(), layers[2])
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for rows in torch.randint(len(x), (STEPS, BATCH)):
        given, things = (x[rows].float() - mean) / deviation, y[rows].float()
        # Noise keeps it from leaning on any one measure, whose level in real pictures may be another.
        odds, changed = network(given + NOISE * torch.randn(BATCH, 1, x.shape[2])), things.amax(1)
        loss = F.binary_cross_entropy_with_logits(odds[..., 0].mean(1), changed)
        loss = loss + F.binary_cross_entropy_with_logits(odds[..., 1], things, changed[:, None])
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        schedule.step()
    with torch.no_grad():
        layers[0].bias.sub_(layers[0].weight.div_(deviation) @ mean)  # it then takes the measures as they are
    return {name: tensor.numpy() for name, tensor in nn.ModuleList(layers).state_dict().items()}


def fit(made: Iterable[Examples]) -> dict[str, np.ndarray]:
    """Members agree on made-up changes, but each has its own errors on real ones, so their odds are averaged."""
    x, y = (torch.from_numpy(np.concatenate(part)) for part in zip(*made, strict=True))
    members = [_member(x, y, seed) for seed in range(MEMBERS)]
    return {name: np.stack([member[name] for member in members]) for name in members[0]}


def main() -> None:
    encoders, numbers = Encoders(precision="fp32"), tqdm(range(len(PLAN)), "stages")
    made = (one for number in numbers for one in examples(stage(number), encoders, np.random.default_rng(number)))
    WEIGHTS.write_bytes(save(fit(made)))


if __name__ == "__main__":
    main()
