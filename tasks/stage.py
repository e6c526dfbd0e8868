"""What every stage's Luigi task does: find its result in the cache, or build it."""

import importlib
import multiprocessing
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar, Self

import luigi
from luigi.parameter import ParameterVisibility

from r3net.artifacts.cache import Build, Cache
from r3net.artifacts.code import CodeEntry, code_digests
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.leases import Lease
from r3net.artifacts.recipe import Recipe
from r3net.artifacts.urls import SecretUrl
from r3net.runtime.job import Job
from r3net.runtime.settings import Runtime

# If the loader reads an image differently, so do its features, and those are in the keys of the stages that learn.
LEARNING = ("train", "reinforce", "calibrate")
LOADER = ("r3net.io.pictures.images", "r3net.io.pictures.stretch", "r3net.io.pictures.sources")


def gpu_resource(runtime: Runtime) -> dict[str, int]:
    is_counted = luigi.configuration.get_config().has_option("resources", "gpu")
    return {"gpu": 1} if runtime.device != "cpu" and is_counted else {}


class WithUrls(luigi.Task):
    """Luigi pickles a task to a worker's process, which then needs the URLs that its parameters stand for."""

    def __init__(self, *arguments: Any, **parameters: Any) -> None:
        super().__init__(*arguments, **parameters)
        self.urls = list(SecretUrl.known.values())


class Stage(WithUrls):
    """Commands agree on who builds what through the cache's locks, not through the scheduler.

    So each run has tasks of its own, and none waits for the scheduler to give up on a killed worker.
    """

    task_namespace = "r3net"
    stage: ClassVar[str]
    needs: ClassVar[tuple[str, ...]] = ()
    uses_device: ClassVar[bool] = False
    entry_points: ClassVar[tuple[str, ...]] = ("build",)  # all that the task takes from its work module

    key = luigi.Parameter()
    holder = luigi.Parameter()
    job_json = luigi.Parameter(significant=False, visibility=ParameterVisibility.HIDDEN)

    @classmethod
    def work_module(cls) -> str:
        """Imported only when there is work to do. All that its entry points reach is in the key."""
        return f"r3net.tasks.{cls.stage}.build"

    @classmethod
    def code_entry(cls) -> CodeEntry:
        points = [f"{cls.work_module()}.{name}" for name in cls.entry_points]
        return CodeEntry(points, LOADER if cls.stage in LEARNING else (), every_method=cls.stage == "report")

    @classmethod
    def for_job(cls, job: Job, holder: str) -> Self:
        return cls(key=job.recipe.key, holder=holder, job_json=job.to_json())

    @cached_property
    def job(self) -> Job:
        return Job.from_json(self.job_json)

    @property
    def resources(self) -> dict[str, int]:  # type: ignore[override]
        return gpu_resource(self.job.runtime) if self.uses_device else {}

    def complete(self) -> bool:
        return Cache(self.job.workdir).find(self.job.recipe) is not None

    def load_work(self) -> Any:
        module = importlib.import_module(self.work_module())
        if code_digests(self.code_entry()) != self.job.recipe.code:
            raise R3NetError(f"The code of the {self.stage} stage was edited during this run. Repeat the command.")
        return module

    def build(self, cache: Cache, recipe: Recipe, work: Callable[[Build], None], wait: bool = True) -> None:
        started = time.monotonic()
        built = cache.build(recipe, work, wait)
        if built and "same_as" not in built.notes:  # else it only checked that an earlier result still holds
            Lease(cache, self.holder).note_work(self.stage, time.monotonic() - started)

    def run(self) -> None:
        runtime = self.job.runtime
        if not (self.uses_device and runtime.device != "cpu" and multiprocessing.parent_process()):
            self.work()
            return
        from r3net.runtime.devices import (
            gpus_to_itself,  # each of several workers would take the first, and most of its memory
        )

        with gpus_to_itself(runtime.device, runtime.devices, Cache(self.job.workdir).lock) as device:
            self.job = replace(self.job, runtime=replace(runtime, device=device))
            self.work()

    def work(self) -> None:
        module = self.load_work()
        self.build(Cache(self.job.workdir), self.job.recipe, lambda build: module.build(self.job, build))
