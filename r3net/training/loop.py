"""The training loop: steps, validation and checkpoints."""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import torch
from safetensors.torch import load, save
from torch import Tensor
from torch.nn.utils import get_total_norm
from tqdm import tqdm

from r3net.artifacts.cache import Build
from r3net.artifacts.checkpoint import read_checkpoint, write_checkpoint
from r3net.artifacts.errors import R3NetError
from r3net.training.logger import Logger, Row
from r3net.training.objective import Batches
from r3net.training.trainer import Trainer, under

LOG_EVERY = 10  # steps; the only times at which the host waits for the device

Validate = Callable[[Any], tuple[float, list[str]]]  # a network's CIDEr, and its captions


@dataclass
class Progress:
    """All that a checkpoint holds besides tensors."""

    step: int = 0
    pairs_seen: int = 0
    losses: list[Row] = field(default_factory=list)
    validations: list[Row] = field(default_factory=list)
    best_step: int = 0
    validation_captions: list[str] = field(default_factory=list)


class Wording(NamedTuple):
    """How messages speak of a training."""

    name: str
    rate_flag: str
    unit: str = "pairs"


def _copied(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """safetensors refuses tensors that share their memory, as tied weights do."""
    return {name: value.clone(memory_format=torch.contiguous_format) for name, value in tensors.items()}


class TrainingLoop:
    def __init__(
        self, trainer: Trainer, batches: Batches, validation: Validate | None, build: Build, wording: Wording
    ) -> None:
        self.trainer, self.batches, self.validation, self.build = trainer, batches, validation, build
        self.wording, self.leads, self.progress = wording, trainer.replica.rank == 0, Progress()
        self.best: dict[str, Tensor] = {}
        self.seconds: dict[str, float] = defaultdict(float)
        if checkpoint := read_checkpoint(build.scratch):
            self.progress, tensors = Progress(**checkpoint[0]), load(checkpoint[1])
            trainer.restore(tensors)
            self.best = under("best", tensors)
            if self.leads:
                print(f"{wording.name}: carrying on from step {self.progress.step}", file=sys.stderr)

    @contextmanager
    def _timing(self, what: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.seconds[what] += time.perf_counter() - started

    @torch.no_grad()
    def _losses(self, recent: list[Tensor]) -> Row:
        trainer, step = self.trainer, self.progress.step
        terms = torch.stack(recent).mean(0)
        if trainer.replica.world_size > 1:
            torch.distributed.all_reduce(terms)
        checked = torch.stack([terms[0], get_total_norm(trainer.weights)])
        total, norm, *values = torch.cat([checked, terms[1:]]).tolist()  # the one wait
        if not math.isfinite(total + norm):
            raise R3NetError(f"The loss turned NaN or infinite by step {step}. Lower {self.wording.rate_flag}.")
        row = {f"loss/{name}": value for name, value in zip(trainer.objective.terms, values, strict=True)}
        if not self.validation:  # the region network shares its log with the caption network's total and rate
            return {"step": step, **row}
        return {"step": step, "loss/total": total, **row, "rate": trainer.settings.rate_at(step - 1)}

    def validate(self) -> None:
        assert self.validation
        progress, network = self.progress, self.trainer.result
        cider, captions = self.validation(network)
        if all(cider >= row["validation/CIDEr"] for row in progress.validations):  # a tie goes to the later step
            self.best = _copied(network.state_dict())
            progress.best_step, progress.validation_captions = progress.step, captions
        progress.validations.append(
            {"step": progress.step, "pairs_seen": progress.pairs_seen, "validation/CIDEr": cider}
        )

    def _checkpoint(self) -> None:
        tensors = self.trainer.state() | {f"best/{name}": value for name, value in self.best.items()}
        write_checkpoint(self.build.scratch, asdict(self.progress), save(_copied(tensors)))

    def run(self, checkpoint_seconds: float) -> dict[str, Any]:
        """Gives notes on its speed. `waiting` is the share of its time in which the host made or awaited a batch."""
        started, seen = time.perf_counter(), self.progress.pairs_seen
        if self.leads:
            with closing(Logger(self.build.out, self.progress.losses + self.progress.validations)) as logger:
                self._run(logger, checkpoint_seconds)
        else:
            self._run(None, checkpoint_seconds)
        seconds = time.perf_counter() - started
        notes = {"rate": round((self.progress.pairs_seen - seen) / seconds, 1), "rate_unit": self.wording.unit}
        shares = {what: round(self.seconds[what] / seconds, 3) for what in ("waiting", "validating", "checkpointing")}
        return notes | shares | {"seconds": round(seconds, 1), "cuda_graphs": self.trainer.has_replayed}

    def _run(self, logger: Logger | None, checkpoint_seconds: float) -> None:
        progress, settings, name = self.progress, self.trainer.settings, self.wording.name
        steps, validated = range(progress.step, settings.steps), settings.validation_steps if self.validation else ()
        batches, recent, saved = self.batches(steps), [], time.monotonic()
        with tqdm(steps, name, settings.steps, initial=steps.start, unit="step", disable=not logger or None) as bar:
            for step in bar:
                with self._timing("waiting"):
                    examples, parts = next(batches)
                recent.append(self.trainer.step(step, parts))
                progress.step += 1
                progress.pairs_seen += examples
                if progress.step % LOG_EVERY and progress.step < settings.steps and progress.step not in validated:
                    continue
                losses, recent = self._losses(recent), []
                if not logger:
                    continue
                progress.losses.append(losses)
                logger.add(losses)
                bar.set_postfix(loss=list(losses.values())[1], refresh=False)
                if progress.step in validated:
                    with self._timing("validating"):
                        self.validate()
                    logger.add(progress.validations[-1])
                    logger.show(name, progress.validations[-1])
                if time.monotonic() - saved >= checkpoint_seconds:
                    with self._timing("checkpointing"):
                        self._checkpoint()
                    saved = time.monotonic()
