"""The Luigi tasks that users name on the command line."""

import multiprocessing
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

import luigi
from luigi.cmdline_parser import CmdlineParser

from artifacts.cache import Cache
from artifacts.digests import digest_value
from artifacts.errors import R3NetError
from artifacts.leases import THIS_COMMAND, Lease
from artifacts.runs import check_replaceable, publish_run, read_run
from pipeline.options import FLAGS, Options, configured_flags, resolve
from pipeline.plan import STAGES, Plan
from pipeline.summary import summary
from tasks.features.task import ExtractShards
from tasks.features.weights import fetch_weights
from tasks.ingest.obtain import obtain
from tasks.score.jars import obstacles
from tasks.shared.processes import torchrun_rank


class Text(luigi.Parameter):
    """Keeps a flag as typed. `resolve` parses it, and can say more about a mistake than Luigi would."""

    def normalize(self, x: Any) -> str:
        return ",".join(map(str, x)) if isinstance(x, list | tuple) else "" if x is None else str(x)

    def _warn_on_wrong_param_type(self, param_name: str, param_value: Any) -> None:
        """Any type is welcome."""


class Switch(Text):
    @classmethod
    def _parser_kwargs(cls, param_name: str, task_name: str | None = None) -> dict[str, Any]:
        return super()._parser_kwargs(param_name, task_name) | {"nargs": "?", "const": "true"}


_PARAMETERS = {
    name: (Switch if flag.kind is bool else Text)(default="", description=flag.help) for name, flag in FLAGS.items()
}
_WithFlags: Any = type("WithFlags", (), _PARAMETERS)


class Flagged(_WithFlags, luigi.Task):
    """A task with RunAll's flags."""

    # Luigi's scheduler would take two commands with the same flags for one task, though the data may have changed.
    command = luigi.Parameter(default=THIS_COMMAND, description="Set by r3net, to tell commands apart.")

    @property
    def given(self) -> dict[str, str]:
        return {name: text for name in FLAGS if (text := getattr(self, name))}

    @cached_property
    def options(self) -> Options:
        return resolve(configured_flags() | self.given)

    def is_named_on_command_line(self) -> bool:
        parser = CmdlineParser.get_instance()
        return parser is not None and parser.known_args.root_task == self.get_task_family()


class Goal(Flagged):
    """Keys depend on what earlier stages made, so a goal plans, yields what can run, and plans again."""

    stage: ClassVar[str]

    @property
    def holder(self) -> str:
        return f"{self.command}-{digest_value([self.stage, self.given])[:8]}"

    def complete(self) -> bool:
        if self.is_named_on_command_line():
            return False  # with nothing to do, it still has a summary to give
        try:
            plan = Plan(self.options, self.stage)
            return not plan.pending and self.is_published(plan)
        except (R3NetError, OSError):
            return False  # `run` meets the same error, and reports it

    def run(self) -> Iterator[list[luigi.Task]]:
        if getattr(multiprocessing.current_process(), "_inheriting", False):  # it would wait for its own parent
            raise R3NetError(
                'A helper process is running your script again. Put it under `if __name__ == "__main__":`.'
            )
        options = self.options
        lease = Lease(Cache(options.workdir), self.holder)
        if not lease.folder.exists():  # Luigi starts `run` anew after each yield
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
            yield self.tasks_for(plan)
        self.finish(plan, lease.work_done())
        lease.release()

    def tasks_for(self, plan: Plan) -> list[luigi.Task]:
        tasks: list[luigi.Task] = []
        for stage in plan.ready:
            step = plan.steps[stage]
            if "tagger" in step.absent:
                raise R3NetError("spaCy's English model is not installed. Run `r3net setup`.")
            if "weights" in step.absent:
                fetch_weights(self.options.features.backbone)
            elif stage == "features" and plan.missing_shards:
                tasks.append(ExtractShards.for_job(step.job, self.holder))
            else:
                tasks.append(STAGES[stage].for_job(step.job, self.holder))
        return tasks

    def on_failure(self, exception: BaseException) -> str:
        with suppress(R3NetError):
            Lease(Cache(self.options.workdir), self.holder).release()
        return str(super().on_failure(exception))

    def begin(self) -> None:
        """Says at the start what would otherwise disappoint at the end."""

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
    stage = "train"


class RunAll(Goal):
    stage = "report"

    def begin(self) -> None:
        check_replaceable(self.options.run_dir)
        for metric, obstacle in obstacles(self.options.score.metrics).items():
            print(f"{metric.upper()} will be null. {obstacle}", file=sys.stderr)

    def is_published(self, plan: Plan) -> bool:
        keys = {stage: step.job.recipe.key for stage, step in plan.steps.items()}
        return keys == {stage: about["key"] for stage, about in read_run(self.options.run_dir)["stages"].items()}

    def publish(self, plan: Plan, ran: dict[str, float]) -> None:
        check_replaceable(self.options.run_dir)
        publish_run(plan.cache, self.options.run_dir, plan.entries, ran, self.options.settings)

    def finish(self, plan: Plan, ran: dict[str, float]) -> None:
        if not torchrun_rank():
            self.publish(plan, ran)
            super().finish(plan, ran)
