"""Training and decoding, with features read from the disk."""

import time
from itertools import count

import torch

from artifacts.bundle import Bundle
from benchmarks.material import VOCABULARY, Material
from benchmarks.plain_model import PlainModel
from benchmarks.timing import Result, count_flops, race
from model.network import Change, R3Net
from model.search import greedy
from model.settings import END
from tasks.decode.describe import describe
from tasks.shared.feature_source import FeatureSource
from tasks.shared.inference import changes
from tasks.shared.prefetch import batched, prefetched
from tasks.train.batches import Batches
from tasks.train.learner import Learner
from tasks.train.settings import TrainSettings
from tasks.train.team import Member

SCENES, STEPS, MEAN_WORDS = 128, 23, 9


def training(material: Material) -> Result:
    settings = TrainSettings(material.precision, batch_size=SCENES, max_words=STEPS - 1)  # type: ignore[arg-type]
    labels = [" ".join(pair.captions).split() for pair in material.dataset.pairs]
    batches, device = Batches(material.dataset, VOCABULARY, labels, settings), material.device
    model, plain_steps = PlainModel(material.network()), count()
    optimizer = torch.optim.Adam(model.net.parameters())

    def plain() -> None:
        for _ in range(material.scale):
            images, targets = batches.at(next(plain_steps))
            before = material.read_npy([before for before, _ in images[::2]])
            afters = [material.read_npy([after for _, after in images[half::2]]) for half in (0, 1)]
            tokens, skeleton = (
                [rows[half::2].to(device) for half in (0, 1)] for rows in (targets.tokens, targets.skeleton)
            )
            optimizer.zero_grad()
            loss = model.loss(before, afters, tokens, skeleton)
            loss.backward()
            optimizer.step()
            loss.item()

    learner = Learner(material.network(), FeatureSource(material.store, device), settings, Member(device))
    flops = count_flops(lambda: learner.learn(0, learner.load(batches.at(0)))) / (2 * SCENES)
    spent: list[tuple[float, float]] = []

    def ours() -> None:
        """All loading falls inside the timing, and the first batch's is waited for."""
        started, busy = time.perf_counter(), 0.0
        for step, parts in enumerate(
            prefetched(lambda at: learner.load(batches.at(at)), range(2 * material.scale), 1, 1)
        ):
            resumed = time.perf_counter()
            learner.learn(step, parts)
            busy += time.perf_counter() - resumed
        spent.append((busy, time.perf_counter() - started))

    times, pairs = race(plain, ours, rounds=3), 2 * SCENES * material.scale
    waited = 1 - spent[-1][0] / spent[-1][1]
    return Result("pairs", pairs / times[0], 2 * pairs / times[1], flops, f"waits for data {waited:.0%} of the time")


def _end_like_a_trained_model(network: R3Net, change: Change) -> float:
    """Random weights never stop, or stop at once. Makes them end at varied places, and gives the mean length."""
    for weight in network.decode.parameters():
        weight.mul_(4)
    low, high = -10.0, 10.0
    for _ in range(9):
        network.decode.out.bias[END] = middle = (low + high) / 2
        words = float((greedy(network.decode, change, STEPS).tokens > END).sum(1).float().mean())
        low, high = (middle, high) if words > MEAN_WORDS else (low, middle)
    return words


@torch.no_grad()
def decoding(material: Material) -> Result:
    network, source = material.network().eval(), FeatureSource(material.store, material.device)
    pairs = material.dataset.image_digests(material.dataset.pairs)
    words = _end_like_a_trained_model(network, next(changes(network, source, pairs[:64])))
    bundle = Bundle({}, {}, STEPS - 1, VOCABULARY, b"")

    def plain() -> None:
        for batch in batched(pairs, 2 * SCENES):
            before = material.read_npy([before for before, _ in batch[::2]])
            for half in (0, 1):
                PlainModel(network).greedy(
                    before, material.read_npy([after for _, after in batch[half::2]]), STEPS
                ).tolist()

    def ours(limit: int | None = None) -> None:
        for change in changes(network, source, pairs[:limit]):
            describe(network, bundle, change, beam_size=1)

    times = race(plain, ours)
    return Result(
        "pairs",
        len(pairs) / times[0],
        len(pairs) / times[1],
        count_flops(lambda: ours(64)) / 64,
        f"{words:.1f} words a caption",
    )
