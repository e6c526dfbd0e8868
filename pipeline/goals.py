"""The Luigi tasks that users name on the command line."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import luigi

from pipeline.dag import STAGES
from pipeline.flags.controls import WithControls, typed_controls
from pipeline.flags.evaluation import LOOK_FOR, MODEL, SPLIT, evaluation_options, inherited
from pipeline.flags.options import Options, configured_flags
from pipeline.flags.task import Flagged, Text, command_line
from pipeline.planning.plan import Plan
from pipeline.planning.plugin_check import check_plugin, needs_check
from pipeline.terminal.summary import summary
from r3net.artifacts.cache import Cache
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.leases import Lease, release_finished
from r3net.artifacts.runs import check_run_folder, mark_cached, publish_run, read_run
from r3net.runtime.processes import torchrun_rank
from r3net.tasks.features.task import ExtractShards
from r3net.tasks.ingest.obtain import obtain
from r3net.tasks.report.repeat import say_how_to_repeat
from r3net.tasks.score.jars import obstacles
from r3net.tasks.vocabulary.tagger import install_tagger


def warn_of_missing_metrics(options: Options) -> None:
    for metric, obstacle in obstacles(options.score.metrics).items():
        print(f"{metric.upper()} will be null. {obstacle}", file=sys.stderr)


class Goal(Flagged):
    """Keys depend on what earlier stages made, so a goal plans, yields what can run, and plans again."""

    stage: ClassVar[str]

    def complete(self) -> bool:
        if self.is_named_on_command_line():
            return False  # with nothing to do, it still has a summary to give
        try:
            plan = Plan(self.resolved, self.stage)
            return not plan.pending and self.is_published(plan)
        except (R3NetError, OSError):
            return False  # `run` meets the same error, and reports it

    def run(self) -> Iterator[list[luigi.Task]]:
        if getattr(multiprocessing.current_process(), "_inheriting", False):  # it would wait for its own parent
            raise R3NetError(
                'A helper process is running your script again. Put it under `if __name__ == "__main__":`.'
            )
        options = self.resolved
        lease = Lease(Cache(options.workdir), self.holder)
        if is_first := not lease.folder.exists():  # Luigi starts `run` anew after each yield
            self.begin()
            lease.hold([])
        obtain(options.data.dataset, options.data_dir, options.run.data_url, options.run.scenes)
        while True:
            plan = Plan(options, self.stage)
            lease.hold(plan.folders)
            if plan.has_lost_entries():  # to `r3net gc`, just before the lease was taken
                continue
            plan.cache.digests.save()  # now that the shards have been checked too
            if not plan.pending:
                break
            if is_first and "train" in plan.pending:
                self.check_variant()
            is_first = False
            yield self.tasks_for(plan)
        self.finish(plan, lease.work_done())
        lease.release()

    def tasks_for(self, plan: Plan) -> list[luigi.Task]:
        tasks: list[luigi.Task] = []
        for stage in plan.ready:
            step = plan.steps[stage]
            if "tagger" in step.absent:
                print("vocabulary: downloading spaCy's English model", file=sys.stderr)
                install_tagger()
            elif "weights" in step.absent:
                plan.inputs.download_backbone()
            elif stage == "features" and plan.missing_shards:
                tasks.append(ExtractShards.for_job(step.job, self.holder))
            else:
                tasks.append(STAGES[stage].for_job(step.job, self.holder))
        return tasks

    def on_failure(self, exception: BaseException) -> str:
        with suppress(R3NetError, OSError):
            Lease(Cache(self.resolved.workdir), self.holder).abandon()
        return str(super().on_failure(exception))

    def begin(self) -> None:
        """Says at the start what would otherwise disappoint at the end."""

    def check_variant(self) -> None:
        if needs_check(self.resolved):
            check_plugin(self.resolved)

    def is_published(self, plan: Plan) -> bool:
        return True

    def finish(self, plan: Plan, ran: dict[str, float]) -> None:
        print(summary(plan, ran))


class Ingest(Goal):
    stage = "ingest"


class Features(Goal):
    stage = "features"


class Vocabulary(Goal):
    stage = "vocabulary"


class Train(Goal):
    stage = "calibrate"  # which makes the trained networks a model that can be loaded


class RunAll(Goal):
    stage = "report"

    @property
    def command_line(self) -> str:
        """With what `luigi.cfg` adds, so that it means the same anywhere."""
        return command_line("Evaluate" if isinstance(self, Evaluate) else "RunAll", self.typed)

    @property
    def typed(self) -> dict[str, Any]:
        return configured_flags() | self.given

    def check_folder(self) -> None:
        check_run_folder(self.resolved.run_dir, "RunAll")

    def begin(self) -> None:
        self.check_folder()
        warn_of_missing_metrics(self.resolved)

    def is_published(self, plan: Plan) -> bool:
        keys = {stage: step.job.recipe.key for stage, step in plan.steps.items()}
        return keys == {stage: about["key"] for stage, about in read_run(self.resolved.run_dir)["stages"].items()}

    def publish(self, plan: Plan, ran: dict[str, float]) -> None:
        options = self.resolved
        about = {
            "settings": options.settings,
            "command": self.command_line,
            "data_dir": str(options.data_dir.absolute()),
        }
        publish_run(plan.cache, options.run_dir, plan.entries, ran, about, say_how_to_repeat)
        release_finished(plan.cache, plan.folders)

    def finish(self, plan: Plan, ran: dict[str, float]) -> None:
        if not torchrun_rank():
            self.publish(plan, ran)
            super().finish(plan, ran)


@RunAll.event_handler(luigi.Event.DEPENDENCY_PRESENT)
def _note_that_nothing_ran(goal: RunAll) -> None:
    """Luigi does not run a task that it finds complete, and run.json would still tell of the run before."""
    mark_cached(Cache(goal.resolved.workdir), goal.resolved.run_dir)


class Evaluate(WithControls, RunAll):
    """Decodes, scores and reports with a model that was trained elsewhere, or with the general model."""

    model = Text(default="", description=MODEL.help)
    split = Text(default="", description=SPLIT.help)
    look_for = Text(default="", description=LOOK_FOR.help)

    @property
    def typed(self) -> dict[str, Any]:
        own = {name: text for name in ("model", "split", "look_for") if (text := getattr(self, name))}
        return own | typed_controls(self) | inherited(configured_flags()) | self.given

    @cached_property
    def resolved(self) -> Options:
        controls = typed_controls(self)
        return evaluation_options(self.model, self.split, self.look_for, controls, configured_flags(), self.given)
