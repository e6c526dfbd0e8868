"""What the terminal shows at the end of a run."""

from pathlib import Path

from pipeline.plan import Plan
from pipeline.tables import aligned, number, printable, score_table
from r3net.artifacts.runs import MODEL, REPORT
from r3net.artifacts.scores import CAPTIONS, HEADLINE, groups_of, read_coco, read_scores

EXAMPLES = 4


def _results(folder: Path) -> list[str]:
    scores = read_scores(folder)
    checks = scores["diagnostics"]
    groups = {name: group for name, group in groups_of(scores).items() if not name.startswith("type")}
    notes = [f"{column} is null. {why}" for column, why in scores["unavailable"].items() if column in HEADLINE]
    notes.append(f"Distinct captions: {checks['distinct_captions']:,}")
    for name, label in (
        ("right", "Changed pairs with the right change and object"),
        ("unchanged_accuracy", "Unchanged pairs called so"),
    ):
        if checks[name] is not None:
            notes.append(f"{label}: {number(checks[name])}%")
    examples = [f"{pair_id}: {caption or '(no words)'}" for pair_id, caption in read_coco(folder / CAPTIONS)[:EXAMPLES]]
    places = {"report": folder / REPORT, "model": folder / MODEL, "all files": folder}
    return [
        "\n".join([score_table(groups | {"image-blind": checks["blind"]}, HEADLINE), *notes]),
        "\n".join(map(printable, examples)),
        aligned([[name, str(path)] for name, path in places.items() if path.exists()], left=2),
    ]


def summary(plan: Plan, ran: dict[str, float]) -> str:
    stages = [[stage, "ran", f"{ran[stage]:.1f} s"] if stage in ran else [stage, "cached", ""] for stage in plan.steps]
    last, entry = list(plan.entries.items())[-1]
    where = plan.options.workdir / entry.path.relative_to(plan.cache.root.parent)
    rest = _results(plan.options.run_dir) if last == "report" else [f"{last} is in {where}"]
    return "\n" + "\n\n".join([aligned(stages, left=2), *rest])
