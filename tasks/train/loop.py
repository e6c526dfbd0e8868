"""The training loop: steps, validation and checkpoints."""

import sys
import time
from dataclasses import asdict

import torch
from safetensors.torch import load, save
from torch import Tensor
from tqdm import tqdm

from artifacts.checkpoint import read_checkpoint, write_checkpoint
from artifacts.errors import R3NetError
from artifacts.jobs import Build
from model.loss import TERMS
from tasks.train.batches import Batches
from tasks.train.journal import Journal, Progress, row_text
from tasks.train.learner import Learner, under
from tasks.train.objective import Part
from tasks.train.validation import Validation

LOG_EVERY = 10  # steps; the only times at which the host waits for the device


class Training:
    def __init__(self, learner: Learner, batches: Batches, validation: Validation, build: Build, stage: str) -> None:
        self.learner, self.batches, self.validation, self.build, self.stage = learner, batches, validation, build, stage
        self.leads = learner.member.rank == 0
        self.progress = Progress()
        self.best: dict[str, Tensor] = {}
        if checkpoint := read_checkpoint(build.scratch):
            self.progress, tensors = Progress(**checkpoint[0]), load(checkpoint[1])
            learner.restore(tensors)
            self.best = under("best", tensors)
            if self.leads:
                print(f"{self.stage}: carrying on from step {self.progress.step}", file=sys.stderr)

    def _load(self, step: int) -> tuple[int, list[Part]]:
        batch = self.batches.at(step)
        return len(batch.images), self.learner.load(batch)

    def _mean_losses(self, recent: list[Tensor]) -> dict[str, float]:
        terms = torch.stack(recent).mean(0)
        if self.learner.member.size > 1:
            torch.distributed.all_reduce(terms)
        weights_are_finite = torch.stack([weight.sum() for weight in self.learner.network.parameters()]).isfinite()
        if not (terms.isfinite().all() and weights_are_finite.all()):
            flag = "--learning-rate" if self.stage == "train" else "--cider-learning-rate"
            raise R3NetError(f"The loss turned NaN or infinite by step {self.progress.step}. Lower {flag}.")
        row = {f"loss/{name}": value for name, value in zip(TERMS, terms.tolist(), strict=True)}
        return {"loss/total": float(terms @ self.learner.term_weights), **row}

    def validate(self) -> None:
        progress, network = self.progress, self.learner.result
        cider, captions = self.validation(network, self.learner.source)
        if all(cider >= row["validation/CIDEr"] for row in progress.validations):  # a tie goes to the later step
            self.best = {name: value.to("cpu", copy=True) for name, value in network.state_dict().items()}
            progress.best_step, progress.validation_captions = progress.step, captions
        progress.validations.append(
            {"step": progress.step, "pairs_seen": progress.pairs_seen, "validation/CIDEr": cider}
        )

    def _checkpoint(self) -> None:
        tensors = self.learner.state() | {f"best/{name}": value for name, value in self.best.items()}
        write_checkpoint(self.build.scratch, asdict(self.progress), save(tensors))

    def run(self, checkpoint_seconds: float) -> None:
        progress, settings = self.progress, self.learner.settings
        journal = Journal(self.build.out, progress) if self.leads else None
        loaded = self.learner.source.ahead(self._load, range(progress.step, settings.steps), training=True)
        recent, saved = [], time.monotonic()
        hidden = None if self.leads else True
        with tqdm(loaded, self.stage, settings.steps, initial=progress.step, unit="step", disable=hidden) as bar:
            for pairs, parts in bar:
                recent.append(self.learner.learn(progress.step, parts))
                progress.step += 1
                progress.pairs_seen += pairs
                validates = progress.step in settings.validation_steps
                if progress.step % LOG_EVERY and not validates:
                    continue
                losses, recent = self._mean_losses(recent), []
                if not journal:
                    continue
                progress.losses.append({"step": progress.step, **losses, "rate": settings.rate_at(progress.step - 1)})
                journal.add(progress.losses[-1])
                bar.set_postfix(loss=losses["loss/total"], refresh=False)
                if validates:
                    self.validate()
                    journal.add(progress.validations[-1])
                    bar.write(f"{self.stage}: {row_text(progress.validations[-1])}", file=sys.stderr)
                if time.monotonic() - saved >= checkpoint_seconds:
                    self._checkpoint()
                    saved = time.monotonic()
