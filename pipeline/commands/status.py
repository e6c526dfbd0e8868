from argparse import Namespace

from pipeline.flags.options import FLAGS, configured_flags, resolve
from pipeline.planning.plan import Plan
from pipeline.planning.reasons import forecast
from pipeline.terminal.tables import aligned


def run(arguments: Namespace) -> None:
    given = {name: text for name in FLAGS if (text := getattr(arguments, name))}
    plan = Plan(resolve(configured_flags() | given))
    print(aligned([[stage, *forecast(plan, stage)] for stage in plan.steps], left=3))
