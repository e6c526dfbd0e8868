"""Training and decoding, with features read from the disk."""

from dataclasses import asdict
from functools import cache
from itertools import count
from pathlib import Path

import torch
from safetensors.torch import save

from benchmarks.material import VOCABULARY, Material
from benchmarks.plain_model import PlainModel
from benchmarks.timing import BusyClock, Result, count_flops, race
from r3net.artifacts.bundle import Bundle
from r3net.model.decoding.greedy import greedy
from r3net.model.interface import Encoded
from r3net.model.paper.network import R3Net
from r3net.model.settings import END
from r3net.predictors.trained.networks import torch_graphs
from r3net.predictors.trained.observer import Observer
from r3net.registry.variants import Variant
from r3net.runtime.prefetch import batched
from r3net.training.captions import CaptionBatches, CaptionObjective
from r3net.training.distributed import Replica
from r3net.training.feature_source import FeatureSource
from r3net.training.inference import decoder_state, encodings, observations
from r3net.training.sampler import Sampler
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer

SCENES, STEPS, MEAN_WORDS = 128, 23, 9
FEW_SCENES, GPU_STEPS = 8, 32  # a CPU's batch in `resident`; a GPU's steps in a turn


class _FewScenes(Material):
    """Features that stay on the device are read once, so more of them would only take longer to make."""

    @property
    def scale(self) -> int:
        return 1


@cache
def _few_scenes(folder: Path, device: torch.device, resnet50: Path | None) -> Material:
    (folder / "few").mkdir()
    return _FewScenes(folder / "few", device, "fp32", resnet50)


def training(material: Material, resident: bool = False) -> Result:
    on_gpu = material.device.type == "cuda"
    scenes = FEW_SCENES if resident and not on_gpu else SCENES
    settings = TrainSettings(material.precision, batch_size=scenes, max_words=STEPS - 1)  # type: ignore[arg-type]
    labels = [" ".join(pair.captions).split() for pair in material.dataset.pairs]
    sampler, device = Sampler(material.dataset, VOCABULARY, labels, settings), material.device
    model, plain_steps = PlainModel(material.network()), count()
    optimizer = torch.optim.Adam(model.net.parameters())

    def plain() -> None:
        for _ in range(material.scale):
            images, _, targets = sampler.at(next(plain_steps))
            before = material.read_npy([before for before, _ in images[::2]])
            afters = [material.read_npy([after for _, after in images[half::2]]) for half in (0, 1)]
            tokens, skeleton = (
                [rows[half::2].to(device) for half in (0, 1)] for rows in (targets.tokens[:, 0], targets.skeleton)
            )
            optimizer.zero_grad()
            loss = model.loss(before, afters, tokens, skeleton)
            loss.backward()
            optimizer.step()
            loss.item()

    source = FeatureSource(material.store, device)
    if resident:
        source.keep_if_they_fit(material.store.places, None)
    network, replica = material.network(), Replica(device)
    counted, first = (
        Trainer(CaptionObjective(network), settings, replica),
        CaptionBatches(sampler, source, network, replica).at(0),
    )
    flops = count_flops(lambda: counted.step(0, first.parts)) / (2 * scenes)  # unpadded, unreplayed
    trainer = Trainer(CaptionObjective(material.network()), settings, replica, material.graphs)
    batches = CaptionBatches(sampler, source, network, replica, padded=trainer.replays)
    steps, waits = GPU_STEPS if on_gpu else 1, []

    our_steps = count(0, steps)

    def ours() -> None:
        """All loading falls inside the timing, and the first batch's is waited for."""
        busy = BusyClock(device)
        for step, (_, parts) in enumerate(batches(range(start := next(our_steps), start + steps))):
            with busy:
                trainer.step(step, parts)
        waits.append(busy.idle_share())

    # A turn's first step pays to get its memory back from the other.
    theirs, mine = race((2 * scenes * material.scale, plain), (2 * scenes * steps, ours), warm=True)
    return Result(
        "pairs", theirs, mine, flops, f"{2 * scenes} pairs a step; waits for data {waits[-1]:.0%} of the time"
    )


def resident(material: Material) -> Result:
    """Training with the features on the device, as CLEVR-Change's are by default on a GPU of 80 GB."""
    few = _few_scenes(material.folder, material.device, material.resnet50)
    few.precision, few.graphs = material.precision, material.graphs
    return training(few, resident=True)


def _end_like_a_trained_model(network: R3Net, encoded: Encoded) -> float:
    """Random weights never stop, or stop at once. Makes them end at varied places, and gives the mean length."""
    for weight in network.decode.parameters():
        weight.mul_(4)
    low, high = -10.0, 10.0
    for _ in range(9):
        network.decode.out.bias[END] = middle = (low + high) / 2
        words = float((greedy(decoder_state(network, encoded), STEPS).tokens > END).sum(1).mean())
        low, high = (middle, high) if words > MEAN_WORDS else (low, middle)
    return words


@torch.no_grad()
def decoding(material: Material) -> Result:
    network, source = material.network().eval(), FeatureSource(material.store, material.device)
    pairs = material.dataset.image_digests(material.dataset.pairs)
    words = _end_like_a_trained_model(network, next(encodings(network, source, pairs[:64])))

    about = {"options": asdict(network.settings)} | asdict(network.shape)
    bundle = Bundle(about, {}, STEPS - 1, VOCABULARY, save(network.state_dict()))
    observer = Observer(bundle, torch_graphs(bundle, material.device, Variant("r3net_ssp")), summarises=False)

    def plain() -> None:
        for batch in batched(pairs, 2 * SCENES):
            before = material.read_npy([before for before, _ in batch[::2]])
            for half in (0, 1):
                PlainModel(network).greedy(
                    before, material.read_npy([after for _, after in batch[half::2]]), STEPS
                ).tolist()

    def ours(limit: int | None = None) -> None:
        for seen in observations(observer, source, material.dataset, Path(), material.dataset.pairs[:limit]):
            greedy(observer.writer(seen), STEPS).tokens.tolist()

    theirs, mine = race((len(pairs), plain), (len(pairs), ours))
    return Result("pairs", theirs, mine, count_flops(lambda: ours(64)) / 64, f"{words:.1f} words a caption")
