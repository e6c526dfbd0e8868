"""`python -m benchmarks.one_stage STAGE NAME=VALUE…` runs one stage alone, so that its process can be measured."""

import sys
from functools import partial

from artifacts.feature_index import shard_recipes
from artifacts.jobs import Build
from artifacts.leases import THIS_COMMAND
from pipeline.options import resolve
from pipeline.plan import STAGES, Plan
from tasks.features.task import ExtractShards

SYNTHETIC = "synthetic"  # in place of a stage: random features where the backbone's would be


def _write_synthetic(plan: Plan) -> None:
    import numpy as np

    from artifacts.features import write_shard

    values = np.random.default_rng(0).normal(size=(255, *plan.options.features.shape)).clip(min=0).astype(np.float16)

    def write(images: list[str], build: Build) -> None:
        write_shard(build.out, images, values[: len(images)])

    assert plan.dataset
    for recipe, images in shard_recipes(plan.steps["features"].job.recipe, plan.dataset.images.values()):
        plan.cache.build(recipe, partial(write, images))


def main(name: str, *flags: str) -> None:
    stage, holder = "features" if name == SYNTHETIC else name, f"{THIS_COMMAND}-0"
    plan = Plan(resolve(dict(flag.split("=", 1) for flag in flags)), stage)
    plan.cache.digests.save()
    if name == SYNTHETIC:
        _write_synthetic(plan)
    elif name == "features":
        ExtractShards.for_job(plan.steps[stage].job, holder).run()
    STAGES[stage].for_job(plan.steps[stage].job, holder).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
