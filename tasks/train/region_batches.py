"""The region network's batches and its loss."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from r3net.model.additions.region_loss import region_loss
from r3net.model.additions.region_net import RegionNet
from r3net.tasks.train.crop_store import CropPlan, Crops
from r3net.tasks.train.crops import CropSampler
from r3net.training.feature_source import send
from r3net.training.objective import Loaded, Objective

TRIAL_SHARE, TRIAL_BATCHES, TRIAL_GAIN = 0.2, 20, 0.25  # features always help at first, so they must help much


def _sent(value: Any, device: torch.device) -> Any:
    if hasattr(value, "_make"):
        return value._make(_sent(item, device) for item in value)
    return None if value is None else send(value, device)


class RegionObjective(Objective):
    network: RegionNet

    def __init__(self, network: RegionNet, sampler: CropSampler) -> None:
        super().__init__(network)
        self.sampler, self.device = sampler, network.mean.device

    def load(self, seed: int, step: int, with_features: bool) -> CropPlan | Crops:
        """A GPU that holds the pairs cuts the crops itself, as part of the step."""
        plan, store = self.sampler.at(seed, step, with_features), self.sampler.store
        return _sent(store.cut(plan, self.sampler.side) if store.pixels.is_cpu else plan, self.device)

    def loss_terms(self, part: CropPlan | Crops) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):
            crops = self.sampler.store.cut(part, self.sampler.side) if isinstance(part, CropPlan) else part
        return {"regions": region_loss(self.network.shape, self.network(crops.pixels, crops.features), crops.targets)}


@torch.no_grad()
def _keep_features_if_they_help(held_out: RegionObjective) -> bool:
    """Where the things are too small or strange for the backbone, its features only help to learn labels by heart."""
    held_out.eval()
    without, with_them = (
        float(torch.stack([held_out(held_out.load(0, batch, is_given))[0] for batch in range(TRIAL_BATCHES)]).sum())
        for is_given in (False, True)
    )
    held_out.train().network.feature_share.fill_(help_much := with_them < (1 - TRIAL_GAIN) * without)
    print(f"train: features change the regions' validation loss by {with_them / without - 1:+.0%}", file=sys.stderr)
    return help_much


def region_batches(
    objective: RegionObjective, held_out: RegionObjective | None, seed: int, steps: range
) -> Iterator[Loaded]:
    """With `held_out`, the features are on trial for the first steps."""
    with_features = bool(objective.network.feature_share)
    for step in steps:
        if held_out and step == int(TRIAL_SHARE * steps.stop):
            with_features = _keep_features_if_they_help(held_out)
        yield Loaded(objective.sampler.count, [objective.load(seed, step, with_features)])
