"""`python -m benchmarks.one_stage STAGE NAME=VALUE…` runs one stage alone, so that its process can be measured."""

import sys
from functools import partial

from pipeline.dag import STAGES
from pipeline.flags.options import resolve
from pipeline.planning.plan import Plan
from r3net.artifacts.cache import Build
from r3net.artifacts.feature_index import shard_recipes
from r3net.artifacts.leases import THIS_COMMAND
from r3net.tasks.features.task import ExtractShards

SYNTHETIC = "synthetic"  # in place of a stage: random features where the backbone's would be
SHAPE = (256, 10, 10)  # the small preset's


def _write_synthetic(plan: Plan) -> None:
    import numpy as np

    from r3net.artifacts.features import Row, write_rows, write_shard

    values = np.random.default_rng(0).normal(size=(255, *SHAPE)).clip(min=0).astype(np.float16)

    def write(images: list[str], build: Build) -> None:
        write_shard(build.out, images, values[: len(images)])
        write_rows(build.out, [Row(image, None, SYNTHETIC) for image in images])

    assert plan.inputs.dataset
    for recipe, images in shard_recipes(plan.steps["features"].job.recipe, plan.inputs.dataset.images.values()):
        plan.cache.build(recipe, partial(write, images))


def main(name: str, *flags: str) -> None:
    stage, holder = "features" if name == SYNTHETIC else name, f"{THIS_COMMAND}-0"
    plan = Plan(options := resolve(dict(flag.split("=", 1) for flag in flags)), stage)
    if "weights" in plan.steps[stage].absent:
        plan.inputs.download_backbone()
        plan = Plan(options, stage)
    plan.cache.digests.save()
    if name == SYNTHETIC:
        _write_synthetic(plan)
    elif name == "features":
        ExtractShards.for_job(plan.steps[stage].job, holder).run()
    STAGES[stage].for_job(plan.steps[stage].job, holder).run()


if __name__ == "__main__":
    main(*sys.argv[1:])
