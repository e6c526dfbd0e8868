"""The processes that train one model together."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import torch
import torch.distributed as distributed
from torch.multiprocessing.spawn import ProcessExitedException, spawn

from artifacts.cache import BUILD_SUFFIX, Cache
from artifacts.errors import R3NetError, describe
from artifacts.jobs import Build, Job
from tasks.shared.devices import claim_device, share_cores
from tasks.shared.processes import exit_with_parent, torchrun_rank


@dataclass(frozen=True)
class Member:
    device: torch.device
    rank: int = 0
    size: int = 1

    def share(self, count: int) -> slice:
        return slice(count * self.rank // self.size, count * (self.rank + 1) // self.size)


Work = Callable[[Job, Build, Member], dict[str, object]]


@contextmanager
def _joined(member: Member, rendezvous: str) -> Iterator[Member]:
    backend = "nccl" if member.device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, rendezvous, rank=member.rank, world_size=member.size)
    yield member
    distributed.destroy_process_group()


def _spawned(
    rank: int,
    work: Work,
    job: Job,
    build: Build,
    rendezvous: Path,
    reports: "torch.multiprocessing.SimpleQueue[object]",
) -> None:
    exit_with_parent()
    try:
        member = Member(claim_device(job.runtime.device, rank), rank, job.runtime.devices)
        share_cores(member.size)
        with _joined(member, f"file://{rendezvous}"):
            notes = work(job, build, member)
    except Exception as error:
        reports.put(describe(error))
        os._exit(1)  # an orderly exit would wait for the other members
    if rank == 0:
        reports.put(notes)


def run_in_team(work: Work, job: Job, build: Build) -> dict[str, object]:
    """Runs `work` in this process, as one of torchrun's, or in `--devices` new ones."""
    if (rank := torchrun_rank()) is not None:
        with _joined(Member(claim_device(job.runtime.device), rank, int(os.environ["WORLD_SIZE"])), "env://") as member:
            return work(job, build, member)
    if job.runtime.devices == 1:
        return work(job, build, Member(claim_device(job.runtime.device)))

    rendezvous = build.scratch / "rendezvous"
    rendezvous.unlink(missing_ok=True)
    reports = torch.multiprocessing.get_context("spawn").SimpleQueue()
    try:
        spawn(_spawned, (work, job, build, rendezvous, reports), job.runtime.devices)
    except ProcessExitedException as error:
        raise R3NetError(f"Training stopped: {error}." if reports.empty() else reports.get()) from None
    return dict(reports.get())


def assist_team(work: Work, job: Job) -> None:
    """Works as one of torchrun's further ranks, which only read the build folder."""
    scratch = Cache(job.workdir).path(job.recipe).with_suffix(BUILD_SUFFIX)
    run_in_team(work, job, Build(scratch / "out", scratch, {}))
