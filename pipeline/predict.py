"""The goal `Predict`: a model on a map of any size, or on a long list of pairs."""

import json
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
from luigi.interface import core

from pipeline.flags.controls import WithControls, typed_controls
from pipeline.flags.evaluation import check_holds_no_model
from pipeline.flags.options import configured_flags
from pipeline.flags.predict import CONFIGURED, PREDICT_FLAGS, PredictOptions, predict_options
from pipeline.flags.task import Command, command_line, with_flags
from pipeline.terminal.summary import predict_summary
from r3net.artifacts.cache import INPUT_DIGESTS, Cache
from r3net.artifacts.digests import FileDigests
from r3net.artifacts.errors import R3NetError, listing, tamed
from r3net.artifacts.files import read_json, write_atomically
from r3net.artifacts.leases import Lease, release_finished
from r3net.artifacts.runs import check_run_folder, publish_prediction, read_run
from r3net.artifacts.shards import SUMMARY
from r3net.runtime.job import Job
from r3net.tasks.predict.plan import read_about
from r3net.tasks.predict.task import JoinStage, PredictShards

PLAN, JOBS = "shards.jsonl", "jobs.json"  # in the command's lease


class Predict(with_flags(PREDICT_FLAGS), WithControls, Command):  # type: ignore[misc]
    """Finds the changes between two maps, or in a list of pairs, shard by shard."""

    def __init__(self, *arguments: Any, **flags: Any) -> None:
        super().__init__(*arguments, **flags)
        self.workers = int(core().workers)  # a worker's own process has no command line to ask

    @property
    def typed(self) -> dict[str, str]:
        configured = {name: text for name, text in configured_flags().items() if name in CONFIGURED}
        return configured | {name: text for name in PREDICT_FLAGS if (text := getattr(self, name))}

    @cached_property
    def options(self) -> PredictOptions:
        return predict_options(self.typed, typed_controls(self))

    def plan(self, folder: Path) -> tuple[Job, Job]:
        from pipeline.planning.predict import Planner  # the other goals do without GDAL

        digests = FileDigests(Cache(self.options.workdir).root / INPUT_DIGESTS)
        try:
            return Planner(self.options, digests).write(folder / PLAN)
        finally:
            digests.save()

    def complete(self) -> bool:
        """Luigi asks before each attempt, so the plan of an earlier one in this process is dropped here."""
        try:
            (Lease(Cache(self.options.workdir), self.holder).folder / JOBS).unlink(missing_ok=True)
            if self.is_named_on_command_line():
                return False  # with nothing to do, it still has a summary to give
            published = read_run(self.options.run_dir)["stages"]["join"]["key"]
            with tempfile.TemporaryDirectory() as folder:
                return bool(published == self.plan(Path(folder))[1].recipe.key)
        except (R3NetError, OSError, KeyError):
            return False  # `run` meets the same error, and reports it

    def begin(self, lease: Lease) -> None:
        """Luigi starts `run` anew after each yield, so the plan is made once and stored."""
        check_holds_no_model(self.options.run_dir, self.options.model)
        check_run_folder(self.options.run_dir, "Predict")
        lease.abandon()
        lease.hold([])
        jobs = self.plan(lease.folder)
        recipes = [recipe for recipe, _ in PredictShards.for_job(jobs[0], self.holder).shards()]
        lease.hold(map(lease.cache.path, [*recipes, jobs[1].recipe]))
        write_atomically(lease.folder / JOBS, json.dumps([job.to_json() for job in jobs]).encode())

    def run(self) -> Iterator[list[PredictShards]]:
        lease = Lease(Cache(self.options.workdir), self.holder)
        if is_first := not (lease.folder / JOBS).exists():
            self.begin(lease)
        job, join = map(Job.from_json, read_json(lease.folder / JOBS))
        shards = PredictShards.for_job(job, self.holder)
        if missing := sum(1 for _ in shards.missing()):
            if is_first:
                self.announce(missing, len(lease.held()) - 1, read_about(job.source("plan"))["warnings"])
            yield [shards.clone(lane=lane) for lane in range(min(self.workers, missing))]
        JoinStage.for_job(join, self.holder).run()  # here, since another process would cost more than a small join
        self.finish(lease, job, join)

    def announce(self, missing: int, shards: int, warnings: list[str]) -> None:
        for warning in warnings:
            print(f"WARNING: {tamed(warning)}", file=sys.stderr)
        cores = min(psutil.cpu_count(logical=False) or 1, missing)
        hint = f"; on a CPU, --workers {cores} would be faster" * (self.workers == 1 and cores > 1)
        print(f"predict: {missing:,} of {shards:,} shard{'s' * (shards > 1)} to compute{hint}", file=sys.stderr)

    def finish(self, lease: Lease, job: Job, join: Job) -> None:
        options, entry, held = self.options, lease.cache.find(join.recipe), lease.held()
        assert entry
        typed = self.typed | typed_controls(self)
        about = {"settings": options.settings | vars(options.controls), "command": command_line("Predict", typed)}
        publish_prediction(lease, options.run_dir, job.recipe, held[:-1], entry, about)
        release_finished(lease.cache, held)
        lease.release()
        print(predict_summary(options.run_dir))
        if (summary := read_json(options.run_dir / SUMMARY)).get("failed"):
            count = f"{summary['failed']:,} of {summary['pairs']:,} pairs"
            raise R3NetError(f"{count} could not be read; the others are done:{listing(summary['failures'], None)}")

    def on_failure(self, exception: BaseException) -> str:
        with suppress(R3NetError, OSError):
            lease = Lease(Cache(self.options.workdir), self.holder)
            for name in (JOBS, PLAN):
                (lease.folder / name).unlink(missing_ok=True)
            lease.abandon()
        return str(super().on_failure(exception))
