"""One run of an experiment."""

import json
import logging
import multiprocessing
import os
import sys
import traceback
from pathlib import Path

import luigi
from filelock import Timeout

from pipeline.flags.task import Command
from pipeline.goals import RunAll
from pipeline.planning.plan import Plan
from r3net.artifacts.cache import Cache
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import describe
from r3net.artifacts.files import write_atomically
from r3net.runtime.processes import usable_cores
from r3net.tasks.stage import gpu_resource

DONE, ELSEWHERE = "", "another command is at it"  # any other outcome is the message of a failure


class QuietRun(RunAll):
    """The experiment warns and tries its plug-ins once, for all its runs."""

    def begin(self) -> None:
        self.check_folder()

    def check_variant(self) -> None:
        pass

    def finish(self, plan: Plan, ran: dict[str, float]) -> None:
        self.publish(plan, ran)
        print(f"{self.resolved.run.name}: ran {', '.join(stage for stage in plan.steps if stage in ran) or 'nothing'}")


class ExperimentRun(Command):
    """Runs its stages itself, and notes a failure where Luigi would let it stop all that depends on it.

    Commands that share a workdir each pass over the runs that another is at, and come back to them with `waits`.
    """

    flags = luigi.Parameter()  # RunAll's, as JSON
    outcome = luigi.Parameter()  # a file in the experiment's lease
    waits = luigi.BoolParameter(default=False)
    workers = luigi.IntParameter(default=1, significant=False)
    place = luigi.IntParameter(default=0, significant=False)

    @property
    def goal(self) -> QuietRun:
        return QuietRun(command=self.command, **json.loads(self.flags))

    @property
    def priority(self) -> int:  # type: ignore[override]
        return -self.place

    @property
    def resources(self) -> dict[str, int]:  # type: ignore[override]
        return gpu_resource(self.goal.resolved.runtime)

    def result(self) -> str | None:
        return Path(self.outcome).read_text(encoding="utf-8") if os.path.exists(self.outcome) else None

    def note(self, result: str) -> None:
        write_atomically(Path(self.outcome), result.encode())

    def complete(self) -> bool:
        return self.result() not in (None, *[ELSEWHERE] * self.waits)

    def _run_stages(self) -> str:
        goal = self.goal
        try:
            for stages in goal.run():
                for stage in sorted(stages, key=lambda stage: -stage.priority):
                    if not stage.complete():
                        stage.run()
        except Exception as error:
            goal.on_failure(error)
            if logging.getLogger("luigi-interface").isEnabledFor(logging.DEBUG):
                traceback.print_exc()
            print(f"{goal.resolved.run.name} failed: {describe(error)}", file=sys.stderr)
            return describe(error)
        return DONE

    def run(self) -> None:
        if multiprocessing.parent_process():  # which has not imported torch yet. Workers would crowd the cores.
            os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // self.workers)))
        options = self.goal.resolved
        lock = Cache(options.workdir).lock(f"experiment-{digest_value(options.run.name)[:24]}")
        try:
            with lock.acquire(blocking=self.waits):
                self.note(self._run_stages())
        except Timeout:
            self.note(ELSEWHERE)
