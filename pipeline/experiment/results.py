"""An experiment's tables. Settings are chosen on validation, and only the chosen ones show their test scores."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pipeline.experiment.grid import Setting
from pipeline.experiment.groups import RunGroup, best_on_validation
from pipeline.experiment.table import Score, Table
from pipeline.flags.task import as_typed
from r3net.artifacts.runs import read_run
from r3net.artifacts.scores import SCALE

# These say what is compared. Each of their values has a row, and validation chooses among those of all other keys.
ROW_KEYS = ("variant", "dataset", "data_dir", "data_url", "scenes", "limit", "mask_classes", "class_field", "tile")
TEST = ("Δ CIDEr", "95% margin", "p")
NOTE = (
    "Scores on the test split, as mean ± standard deviation over seeds, with the best in bold. "
    "Each row's settings are its best on validation. Δ CIDEr is against the row that is best on validation; "
    "its margin and p cover both seeds and test pairs, and need a second seed. "
)


class Trained(NamedTuple):
    """A setting of which at least one seed was finished."""

    setting: Setting
    group: RunGroup  # its name is the variant's

    def label(self, key: str) -> str:
        value = self.setting.values.get(key, self.group.name if key == "variant" else "–")
        return as_typed(value)


def _grouped(trained: Iterable[Trained], key: Callable[[Trained], Hashable]) -> list[list[Trained]]:
    groups = defaultdict(list)
    for one in trained:
        groups[key(one)].append(one)
    return list(groups.values())


def _best(candidates: list[Trained]) -> Trained:
    """A setting that lost a seed may owe its mean to luck, so it is passed over where another lost none."""
    whole = [one for one in candidates if len(one.group.folders) == len(one.setting.runs)] or candidates
    best = best_on_validation([one.group for one in whole])
    return next(one for one in whole if one.group is best)


def _in_bold(rows: list[dict[str, Score]]) -> list[dict[str, Score]]:
    def is_best(column: str, score: Score) -> bool:
        return all(round(score.mean, 1) >= round(row[column].mean, 1) for row in rows if column in row)

    return [{name: score._replace(is_best=is_best(name, score)) for name, score in row.items()} for row in rows]


class Results:
    def __init__(self, settings: list[Setting], workdir: Path, failures: dict[str, str]) -> None:
        self.settings, self.failures, self.trained = settings, failures, []
        for setting in settings:
            if folders := [workdir / name for name in setting.runs if name not in failures]:
                self.trained.append(Trained(setting, RunGroup(read_run(folders[0])["settings"]["variant"], folders)))
        self.keys = list(dict.fromkeys(["variant", *(key for one in settings for key in one.values)]))
        self.chosen = list(map(_best, _grouped(self.trained, lambda one: tuple(map(one.label, ROW_KEYS)))))
        self.validation = f"validation {self.trained[0].group.measure or 'score'}"

    def _rows_of_split(self, chosen: list[Trained]) -> list[tuple[list[str], dict[str, Any]]]:
        """Gives the rows of models that share their test pairs, and that of the caption which looks at no image."""
        blind = chosen[0].group.scores[0]["diagnostics"]["blind"] or {}
        blind_scores = {name: Score(blind[name]) for name in chosen[0].group.test if blind.get(name) is not None}
        *tests, blind_scores = _in_bold([*(one.group.test for one in chosen), blind_scores])
        rows, best = list[tuple[list[str], dict[str, Any]]](), _best(chosen)
        for one, test in zip(chosen, tests, strict=True):
            scores: dict[str, Any] = {self.validation: one.group.validation} | test
            if one is not best and (found := one.group.against(best.group)):
                scores |= zip(TEST, (Score(found.mean), Score(found.margin), Score(found.p, decimals=3)), strict=True)
            rows.append(([*map(one.label, self.keys), str(len(one.group.folders))], scores))
        if blind:
            labels = (best.label(key) if key in ROW_KEYS else "–" for key in self.keys[1:])
            rows.append(([f"blind: “{blind['caption']}”", *labels, "–"], blind_scores))
        return rows

    def test_table(self) -> Table:
        splits = _grouped(self.chosen, lambda one: one.group.test_split)
        rows = [row for chosen in splits for row in self._rows_of_split(chosen)]
        columns = sorted(dict.fromkeys(name for _, scores in rows for name in scores), key=TEST.__contains__)
        cells = [(labels, list(map(scores.get, columns))) for labels, scores in rows]
        failed = f" Failed, and left out: {', '.join(self.failures)}." * bool(self.failures)
        return Table("Test scores", [*self.keys, "seeds"], columns, cells, NOTE + SCALE + failed, plain=TEST)

    def _is_chosen(self, one: Trained) -> bool:
        return any(one is other for other in self.chosen)

    def validation_table(self) -> Table:
        rows = []
        for one in self.trained:
            score = one.group.validation
            labels = [*map(one.label, self.keys), str(len(one.group.folders))]
            rows.append((labels, [score and score._replace(is_best=self._is_chosen(one))]))
        note = "The chosen settings are in bold. Validation pairs are decoded as the test pairs are."
        return Table("Every setting, on validation", [*self.keys, "seeds"], [self.validation], rows, note)

    def as_json(self) -> dict[str, Any]:
        def numbers(score: Score | None) -> dict[str, float | None] | None:
            return score and {"mean": score.mean, "sd": score.sd}

        settings = [
            {
                "values": one.setting.values,
                "runs": [folder.name for folder in one.group.folders],
                "validation": numbers(one.group.validation),
                "chosen": self._is_chosen(one),
            }
            for one in self.trained
        ]
        table = self.test_table()
        rows = [
            dict(zip(table.labels + table.columns, [*labels, *map(numbers, scores)], strict=True))
            for labels, scores in table.rows
        ]
        return {"measure": self.trained[0].group.measure, "settings": settings, "table": rows, "failed": self.failures}
