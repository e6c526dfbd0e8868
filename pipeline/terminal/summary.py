"""What the terminal shows at the end of a run."""

from pathlib import Path
from typing import Any

from pipeline.planning.plan import Plan
from pipeline.terminal.label_summary import describe_labels
from pipeline.terminal.tables import aligned, number, printable, score_table
from r3net.artifacts.errors import tamed
from r3net.artifacts.files import read_json
from r3net.artifacts.runs import MODEL, REPORT, read_run
from r3net.artifacts.scores import (
    HEADLINE,
    REGION_COLUMNS,
    S_STAR,
    WEIGHTLESS,
    groups_of,
    read_captions,
    read_scores,
    read_warnings,
    region_rows,
    verdict_lines,
)
from r3net.artifacts.shards import SUMMARY

EXAMPLES, MOST_ROWS, MOST_WARNINGS = 4, 10, 5
CHECKS = {
    "shuffled_cider": "CIDEr of changed pairs with their captions shuffled: {}",
    "right": "Changed pairs with the right change and object: {}%",
    "detection_accuracy": "Pairs rightly called changed or unchanged: {}%",
    "unchanged_accuracy": "Unchanged pairs called so: {}%",
}


def _notes(scores: dict[str, Any]) -> list[str]:
    checks = scores["diagnostics"]
    notes = [f"{column} is null. {why}" for column, why in scores["unavailable"].items() if column in HEADLINE]
    if weightless := [name for name in checks["weightless"] if name in ("all", "changed", "unchanged")]:
        notes.append(f"CIDEr of {' and of '.join(weightless)} pairs is 0 whatever the captions say. {WEIGHTLESS}")
    notes += [f"{S_STAR}: {number(scores[S_STAR])}"] if scores.get(S_STAR) else []
    notes.append(f"Distinct captions: {checks['distinct_captions']:,}")
    notes += [label.format(number(checks[name])) for name, label in CHECKS.items() if checks[name] is not None]
    return notes + ([f"Calibration error: {checks['calibration']['error']:.3f}"] if checks["calibration"] else [])


def _results(folder: Path) -> list[str]:
    scores, blocks = read_scores(folder), []
    if groups := {name: group for name, group in groups_of(scores).items() if not name.startswith("type")}:
        overall_rows = {"all": groups["all"], "all, image-blind": scores["diagnostics"]["blind"]}
        blocks.append(score_table(overall_rows | groups, HEADLINE))
    rows = [[name, *map(number, row.values())] for name, row in region_rows(scores)]
    overall = [row for row in rows if not row[0].startswith("label")]
    if rows := rows if len(rows) - len(overall) <= MOST_ROWS else overall:
        blocks.append(aligned([["", *REGION_COLUMNS], *rows]))
    examples = [f"{pair_id}: {caption or '(no words)'}" for pair_id, caption in read_captions(folder)[:EXAMPLES]]
    places = {"report": folder / REPORT, "model": folder / MODEL, "all files": folder}
    blocks += ["\n".join([*verdict_lines(scores), *_notes(scores)]), "\n".join(map(printable, examples))]
    blocks.append("\n".join(f"WARNING: {warning}" for warning in read_warnings(folder)))
    return [
        *filter(None, blocks),
        aligned([[name, str(path)] for name, path in places.items() if path.exists()], left=2),
    ]


def summary(plan: Plan, ran: dict[str, float]) -> str:
    stages = [[stage, "ran", f"{ran[stage]:.1f} s"] if stage in ran else [stage, "cached", ""] for stage in plan.steps]
    last, entry = list(plan.entries.items())[-1]
    where = plan.options.workdir / entry.path.relative_to(plan.cache.root.parent)
    rest = _results(plan.options.run_dir) if last == "report" else [f"{last} is in {where}"]
    labels = describe_labels(entry.path) if last == "ingest" else []
    return "\n" + "\n\n".join([aligned(stages, left=2), *labels, *rest])


def predict_summary(folder: Path) -> str:
    run, totals = read_run(folder), read_json(folder / SUMMARY)
    shards, blocks = run["stages"]["predict"], []
    stages = [
        [name, one["status"], f"{one['seconds']:.1f} s" * (one["status"] == "ran")]
        for name, one in run["stages"].items()
    ]
    stages[0].append(f"  {shards['computed']:,} of {shards['shards']:,} shards computed")
    blocks.append(aligned([stages[0], [*stages[1], ""]], left=2))
    if "pairs" in totals:
        blocks.append(f"{totals['changed_pairs']:,} of {totals['pairs'] - totals['failed']:,} pairs changed")
    if "by_label" in totals:
        rows = [
            [" ".join(filter(None, [one["label"], one["change"]])) or "changed", f"{one['regions']:,}", one["area_m2"]]
            for one in totals["by_label"][:MOST_ROWS]
        ]
        rows += [
            ["all changes", f"{totals['regions']:,}", totals["changed_m2"]],
            ["compared", "", totals["compared_m2"]],
        ]
        blocks.append(aligned([["", "regions", "m²"], *([*row[:2], f"{row[2]:,.0f}"] for row in rows)]))
    blocks.append("\n".join(f"WARNING: {tamed(warning)}" for warning in totals["warnings"][:MOST_WARNINGS]))
    blocks.append(printable(f"{', '.join(run['files'])} are in {folder}"))
    return "\n" + "\n\n".join(filter(None, blocks))
