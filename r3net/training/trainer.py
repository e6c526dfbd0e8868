"""One optimizer step of any network, on one device or on each of several."""

from collections.abc import Sequence
from contextlib import nullcontext
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn

from r3net.runtime.devices import autocast, choose_precision
from r3net.training.distributed import Replica
from r3net.training.objective import Objective
from r3net.training.replay import Replayed
from r3net.training.settings import TrainSettings


class Trainer:
    def __init__(self, objective: Objective, settings: TrainSettings, replica: Replica, graphs: bool = False) -> None:
        self.network, self.settings, self.replica = objective.network, settings, replica
        self.precision = choose_precision(settings.precision, replica.device)
        self.objective = objective
        self.losses: nn.Module = objective
        if replica.world_size > 1:
            # Without the search, DDP regroups its buckets after one step, and a resumed run sums in another order.
            self.losses = DistributedDataParallel(objective, find_unused_parameters=True)
        self.result = deepcopy(self.network) if settings.averaging else self.network
        self.weights: list[Tensor] = list(self.network.parameters())
        self.averages: list[Tensor] = list(self.result.parameters())
        groups = [
            {"params": [weight for weight in self.weights if (weight.ndim > 1) == is_matrix]}
            | {"weight_decay": settings.weight_decay * is_matrix}
            for is_matrix in (True, False)
        ]
        self.optimizer = torch.optim.AdamW(groups, settings.learning_rate, fused=True)
        self.replays = (
            graphs and replica.device.type == "cuda" and replica.world_size == 1 and not settings.deterministic
        )
        self.add_gradients = Replayed(self._add_gradients) if self.replays else self._add_gradients

    @property
    def has_replayed(self) -> bool:
        return isinstance(self.add_gradients, Replayed) and bool(self.add_gradients.recordings)

    def _add_gradients(self, part: Any) -> Tensor:
        with autocast(self.replica.device, self.precision):
            terms = self.losses(part)
        (terms[0] * self.replica.world_size).backward()  # DDP takes the replicas' mean
        return terms.detach()

    def _seed(self, step: int) -> None:
        """Dropout is seeded by the step, so it needs no saved state."""
        seed = int(np.random.SeedSequence([self.settings.seed, 2, step, self.replica.rank]).generate_state(1)[0])
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would visit every kind of device, slowly
        if self.replica.device.type in ("cuda", "mps"):
            torch.get_device_module(self.replica.device).manual_seed(seed)

    def step(self, step: int, parts: Sequence[Any]) -> Tensor:
        """Gives this replica's share of the loss and its terms."""
        self._seed(step)
        self.optimizer.zero_grad(set_to_none=not self.replays)  # a replay adds to the tensors that it recorded
        parallel, terms = self.losses if isinstance(self.losses, DistributedDataParallel) else None, []
        for part in parts:
            with parallel.no_sync() if parallel and part is not parts[-1] else nullcontext():
                terms.append(self.add_gradients(part))
        rate = self.settings.rate_at(step)
        for group in self.optimizer.param_groups:
            group["lr"] = rate
        self.optimizer.step()
        if self.settings.averaging:
            span = max(1, min(step + 1, self.settings.averaging * self.settings.steps))
            get_ema_multi_avg_fn(1 - 1 / span)(self.averages, self.weights, None)
            for kept, buffer in zip(self.result.buffers(), self.network.buffers(), strict=True):
                kept.copy_(buffer)  # such as a batch norm's statistics
        return sum(terms[1:], terms[0])

    def state(self) -> dict[str, Tensor]:
        tensors = {f"network/{name}": value for name, value in self.network.state_dict().items()}
        if self.settings.averaging:
            tensors |= {f"average/{name}": value for name, value in self.result.state_dict().items()}
        return tensors | optimizer_state(self.optimizer)

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.network.load_state_dict(under("network", tensors))
        if self.settings.averaging:
            self.result.load_state_dict(under("average", tensors))
        load_optimizer(self.optimizer, tensors)


def optimizer_state(optimizer: torch.optim.Optimizer) -> dict[str, Tensor]:
    by_weight = optimizer.state_dict()["state"].items()
    return {f"adam/{index}/{name}": value for index, moments in by_weight for name, value in moments.items()}


def load_optimizer(optimizer: torch.optim.Optimizer, tensors: dict[str, Tensor]) -> None:
    state, weights = optimizer.state_dict(), (weight for group in optimizer.param_groups for weight in group["params"])
    state["state"] = {}
    for index, weight in enumerate(weights):
        # The fused step pairs values by their place in memory, so moments must be laid out as their weight is.
        moments = under(f"adam/{index}", tensors).items()
        state["state"][index] = {k: v if k == "step" else torch.empty_like(weight).copy_(v) for k, v in moments}
    optimizer.load_state_dict(state)


def under(prefix: str, tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(f"{prefix}/"): value for name, value in tensors.items() if name.startswith(f"{prefix}/")}
