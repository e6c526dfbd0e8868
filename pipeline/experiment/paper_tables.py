"""The paper's tables 1, 2 and 5 from several seeds' scores."""

from typing import Any

from pipeline.experiment.groups import over_seeds
from pipeline.experiment.table import Score, Table
from r3net.artifacts.scores import HEADLINE, SCALE, groups_of

TYPE_ORDER = ("color", "material", "add", "drop", "move")
FACTUAL = {
    "right": "right",
    "wholly_right": "wholly right",
    "unchanged_accuracy": "called unchanged",
    "pointing": "pointing",
}


def paper_tables(scores: dict[str, list[dict[str, Any]]]) -> dict[str, Table]:
    """`scores` has each variant's scores.json of each seed. A table that the dataset has no groups for is left out."""

    def cell(variant: str, group: str, column: str) -> Score | None:
        return over_seeds([groups_of(seed).get(group, {}).get(column) for seed in scores[variant]])

    any_run = next(iter(scores.values()))[0]
    types = sorted(
        any_run["by_type"], key=lambda name: TYPE_ORDER.index(name) if name in TYPE_ORDER else len(TYPE_ORDER)
    )
    halves = [group for group in ("changed", "unchanged") if any_run[group]]
    checks = [name for name in FACTUAL if any_run["diagnostics"][name] is not None]
    overall = [([v], [cell(v, "all", column) for column in HEADLINE]) for v in scores]
    by_half = [([half, v], [cell(v, half, column) for column in HEADLINE]) for half in halves for v in scores]
    by_type = [
        ([m, v], [cell(v, f"type: {t}", m) for t in types]) for m in ("CIDEr", "METEOR", "SPICE") for v in scores
    ]
    factual = [
        ([v], [over_seeds([seed["diagnostics"][name] for seed in scores[v]]) for name in checks]) for v in scores
    ]
    note = f"Mean ± standard deviation over seeds. {SCALE}"
    tables = {
        "table1": Table("Table 1: all test pairs", ["variant"], list(HEADLINE), overall, note),
        "table2": Table("Table 2: changed and unchanged pairs", ["pairs", "variant"], list(HEADLINE), by_half, note),
        "table5": Table("Table 5: by type of change", ["metric", "variant"], types, by_type, note),
        "accuracy": Table("Accuracy, in percent", ["variant"], [FACTUAL[name] for name in checks], factual, note),
    }
    return {name: table for name, table in tables.items() if table.rows and table.columns}
