"""The goal `Experiment`: a grid of settings, several seeds each, on shared features. `Ablation` is one such grid."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from luigi.interface import core

from pipeline.experiment.grid import Setting, checked_grid, expand
from pipeline.experiment.paper_tables import paper_tables
from pipeline.experiment.results import Results
from pipeline.experiment.run import DONE, ExperimentRun, QuietRun
from pipeline.flags.fields import Flag, json_object
from pipeline.flags.options import FLAGS, check_run_name, configured_flags, short_name, workdir_from
from pipeline.flags.task import Flagged, Text, as_typed, command_line
from pipeline.goals import warn_of_missing_metrics
from pipeline.planning.plan import Plan
from pipeline.planning.plugin_check import check_plugin, needs_check
from r3net.artifacts.cache import Cache
from r3net.artifacts.errors import R3NetError, listing, tamed
from r3net.artifacts.files import json_text, read_json, read_versioned, write_atomically
from r3net.artifacts.leases import Lease
from r3net.artifacts.runs import EXPERIMENT, EXPERIMENT_FORMAT, check_run_folder, publishing_run, read_run
from r3net.registry.names import PAPER_VARIANTS

SEEDS = Flag("seeds", int, "How many seeds to train each setting with, counting up from --seed. Default: 3.")
GRID = 'A JSON object of flags and their values, such as {"learning_rate": [0.001, 0.003], "options.size": [64, 128]}.'
PLAN = "settings.json"  # in the command's lease


class GridGoal(Flagged):
    seeds = Text(default="", description=SEEDS.help)

    def __init__(self, *arguments: Any, **flags: Any) -> None:
        super().__init__(*arguments, **flags)
        self.workers = int(core().workers)  # a worker's own process has no command line to ask

    @property
    def typed(self) -> dict[str, str]:
        return configured_flags() | self.given

    @cached_property
    def root(self) -> Path:
        return workdir_from(self.given.get("workdir"))

    def values(self) -> dict[str, list[Any]]:
        """Gives the grid."""
        raise NotImplementedError

    def names(self) -> tuple[str, str]:
        """Gives the name of the tables' folder, and the start of the runs' names."""
        raise NotImplementedError

    def files(self, results: Results) -> dict[str, str]:
        test, validation = results.test_table(), results.validation_table()
        markdown = [test.as_markdown(), *[validation.as_markdown()] * (len(validation.rows) > len(results.chosen))]
        return {"table.md": "\n".join(markdown), "table.csv": test.as_csv(), "table.tex": test.as_latex()}

    @property
    def folder(self) -> Path:
        check_run_name(self.names()[0])
        return self.root / self.names()[0]

    def settings(self) -> list[Setting]:
        grid, first = self.values(), FLAGS["seed"].parse(self.typed.get("seed", "0"))
        if "seed" in grid and self.seeds:
            raise R3NetError("The grid names the seeds. Leave --seeds out.")
        listed = grid.pop("seed", None) or range(first, first + min(SEEDS.parse(self.seeds or "3"), 10**6))
        seeds = list(dict.fromkeys(FLAGS["seed"].parse(as_typed(seed)) for seed in listed))
        given = {name: text for name, text in self.given.items() if name not in ("name", "seed")}
        return expand(grid, given, self.names()[1], seeds)

    def runs(self, settings: list[Setting], lease: Lease) -> dict[str, ExperimentRun]:
        """Every setting's first seed comes before any second, so that a fault shows early."""
        named = [(name, setting, seed) for setting in settings for name, seed in setting.runs.items()]
        return {
            name: ExperimentRun(
                command=self.command,
                flags=json.dumps(setting.flags | {"name": name, "seed": str(seed)}),
                outcome=str(lease.folder / f"{place}.outcome"),
                workers=min(self.workers, len(named)),
                place=place,
            )
            for place, (name, setting, seed) in enumerate(sorted(named, key=lambda run: run[2]))
        }

    def _report_keys(self, names: list[str]) -> dict[str, str]:
        return {name: read_run(self.root / name)["stages"]["report"]["key"] for name in names}

    def complete(self) -> bool:
        """Luigi asks before each attempt, so the outcomes of an earlier one in this process are dropped here."""
        with suppress(R3NetError, OSError, KeyError):  # `run` meets the same error, and reports it
            (lease := Lease(Cache(self.root), self.holder)).release()
            if not self.is_named_on_command_line():  # there, with nothing to do, it still has a table to show
                runs, stored = (
                    self.runs(self.settings(), lease),
                    read_versioned(self.folder / EXPERIMENT, EXPERIMENT_FORMAT),
                )
                return stored["reports"] == self._report_keys(list(runs)) and all(
                    run.goal.complete() for run in runs.values()
                )
        return False

    def begin(self, lease: Lease) -> None:
        """Luigi starts `run` anew after each yield, so the plan is made once and stored."""
        settings = self.settings()
        check_run_folder(self.folder, "Experiment")
        lease.hold([])
        runs = self.runs(settings, lease)
        print(f"experiment: {len(settings):,} settings, {len(runs):,} runs", file=sys.stderr)
        warn_of_missing_metrics(next(iter(runs.values())).goal.resolved)
        for setting in settings:
            first = next(iter(setting.runs))
            try:
                self._check_variant(runs[first].goal)
            except R3NetError as error:
                print(f"{first} failed: {error}", file=sys.stderr)
                for name in setting.runs:
                    runs[name].note(str(error))
        write_atomically(lease.folder / PLAN, json.dumps(settings).encode())

    @staticmethod
    def _check_variant(goal: QuietRun) -> None:
        if needs_check(goal.resolved) and "train" in Plan(goal.resolved).pending:
            check_plugin(goal.resolved)

    def run(self) -> Iterator[list[ExperimentRun]]:
        lease = Lease(Cache(self.root), self.holder)
        if not (lease.folder / PLAN).exists():
            self.begin(lease)
        settings = [Setting(*setting) for setting in read_json(lease.folder / PLAN)]
        runs = self.runs(settings, lease)
        yield list(runs.values())
        yield [run.clone(waits=True) for run in runs.values()]
        failures = {name: str(run.result()) for name, run in runs.items() if run.result() != DONE}
        lease.release()
        if len(failures) < len(runs):
            self.publish(Results(settings, self.root, failures), [name for name in runs if name not in failures])
        if failures:
            causes = {message: name for name, message in reversed(failures.items())}
            raise R3NetError(
                f"{len(failures):,} of {len(runs):,} runs failed. Mend the cause, and repeat the command."
                + listing([f"{name}: {message}" for message, name in reversed(causes.items())])
            )

    def publish(self, results: Results, finished: list[str]) -> None:
        own = {name: text for name in ("grid", "seeds") if (text := getattr(self, name, ""))}
        about: dict[str, Any] = {
            "format": EXPERIMENT_FORMAT,
            "command": command_line(type(self).__name__, self.typed | own),
        }
        about |= results.as_json() | {"reports": self._report_keys(finished)}
        files = self.files(results) | {EXPERIMENT: json_text(about)}
        with publishing_run(Cache(self.root), self.folder, "Experiment") as draft:
            for name, text in files.items():
                (draft / name).write_text(text, encoding="utf-8", newline="")
        print(tamed(f"\n{files.get('tables.md', files['table.md'])}\nAs Markdown, CSV and LaTeX in {self.folder}"))


class Experiment(GridGoal):
    """Trains each setting of a grid with several seeds, chooses on validation, and writes one table."""

    grid = Text(default="", description=GRID)

    def values(self) -> dict[str, list[Any]]:
        grid = checked_grid(json_object("--grid", self.grid or "{}"))
        for name in grid.keys() & self.given.keys():
            raise R3NetError(f"{name} is a key of --grid, and a flag too. Leave one of them out.")
        return grid

    def names(self) -> tuple[str, str]:
        name = self.given.get("name") or f"{short_name(self.typed.get('dataset', ''))}-experiment".lstrip("-")
        return name, name


class Ablation(GridGoal):
    """The experiment of the paper's four variants. It writes the paper's tables too."""

    def values(self) -> dict[str, list[Any]]:
        if self.resolved.run.init_from or "variant" in self.given:
            raise R3NetError("Ablation trains every variant from nothing. Leave --variant and --init-from out.")
        return {"variant": list(PAPER_VARIANTS)}

    def names(self) -> tuple[str, str]:
        return f"{self.resolved.run.name}-ablation", self.resolved.run.name

    def files(self, results: Results) -> dict[str, str]:
        tables = paper_tables({one.group.name: one.group.scores for one in results.chosen})
        files = {f"{name}.csv": table.as_csv() for name, table in tables.items()}
        files["tables.md"] = "\n".join(table.as_markdown() for table in tables.values())
        files["tables.tex"] = "\n".join(table.as_latex() for table in tables.values())
        return super().files(results) | files
