"""What a `Trainer` minimises, and where its batches come from."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from r3net.artifacts.errors import R3NetError


class Objective(nn.Module):
    """A network and its loss as one module, which is what DistributedDataParallel wraps."""

    def __init__(self, network: nn.Module, weights: dict[str, float] | None = None) -> None:
        """A term that `weights` does not name has the weight 1."""
        super().__init__()
        self.network, self.weights = network, weights or {}
        self.terms: tuple[str, ...] = ()  # known from the first step on

    def loss_terms(self, part: Any) -> dict[str, Tensor]:
        """Gives the loss of one part of a batch. To be replayed as a CUDA graph, it must not wait for the GPU."""
        raise NotImplementedError

    def forward(self, part: Any) -> Tensor:
        """The weighted sum, and then each term."""
        terms = {name: value.float().reshape(()) for name, value in self.loss_terms(part).items()}
        self.terms = self.terms or tuple(terms)
        if terms.keys() != set(self.terms):
            raise R3NetError(
                f"{type(self.network).__name__} gave the losses {', '.join(self.terms)}, and now {', '.join(terms)}. "
                "Give the same names at every step, with a tensor of 0 where one does not apply."
            )
        total = torch.stack([value * self.weights.get(name, 1.0) for name, value in terms.items()]).sum()
        return torch.stack([total, *(terms[name].detach() for name in self.terms)])


class Loaded(NamedTuple):
    """One step's batch, on its device."""

    examples: int
    parts: Sequence[Any]  # one for each backward pass


Batches = Callable[[range], Iterator[Loaded]]  # from the steps that are left
