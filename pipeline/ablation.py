"""The paper's ablation: its four variants, several seeds each, on shared features."""

from collections.abc import Iterator
from pathlib import Path

import luigi

from pipeline.ablation_tables import write_tables
from pipeline.flagged import Flagged, Text
from pipeline.flags import Flag
from pipeline.goals import RunAll
from pipeline.plan import Plan
from r3net.artifacts.cache import Cache
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import write_json
from r3net.artifacts.runs import FORMAT, check_replaceable, read_run, replace_folder
from r3net.artifacts.scores import read_scores
from r3net.model.settings import PAPER_VARIANTS

INDEX = "ablation.json"
SEEDS = Flag("seeds", int, "How many seeds to train each variant with, counting up from --seed. Default: 3.")


class AblationRun(RunAll):
    def finish(self, plan: Plan, ran: dict[str, float]) -> None:
        self.publish(plan, ran)
        print(f"{self.options.run.name}: ran {', '.join(stage for stage in plan.steps if stage in ran) or 'nothing'}")


class Ablation(Flagged):
    seeds = Text(default="3", description=SEEDS.help)

    @property
    def folder(self) -> Path:
        return self.options.workdir / f"{self.options.run.name}-ablation"

    def runs(self) -> dict[str, list[AblationRun]]:
        if self.options.run.init_from or "variant" in self.given:
            raise R3NetError("Ablation trains every variant from nothing. Leave --variant and --init-from out.")
        first, name = self.options.train.seed, self.options.run.name
        return {
            variant: [
                AblationRun(
                    command=self.command,
                    **self.given | {"variant": variant, "seed": seed, "name": f"{name}-{variant}-seed{seed}"},
                )
                for seed in range(first, first + SEEDS.parse(self.seeds))
            ]
            for variant in PAPER_VARIANTS
        }

    def complete(self) -> bool:
        return False  # its runs are cached, and the tables take no time

    def requires(self) -> list[AblationRun]:
        """The runs with nothing to do, so that Luigi visits them, and their run.json says so."""
        try:
            return [run for group in self.runs().values() for run in group if run.complete()]
        except R3NetError:
            return []  # `run` reports it

    def run(self) -> Iterator[list[AblationRun] | luigi.Task]:
        runs = self.runs()
        check_replaceable(self.folder, INDEX)
        first, *others = (run for group in runs.values() for run in group)
        yield first  # alone, so that a fault in the data is reported once
        yield others

        folders = {variant: [run.options.run_dir for run in group] for variant, group in runs.items()}
        settings = {
            name: value
            for name, value in read_run(first.options.run_dir)["settings"].items()
            if name not in ("variant", "seed")
        }

        def fill(new: Path) -> None:
            write_tables(new, {variant: list(map(read_scores, group)) for variant, group in folders.items()})
            names = {variant: [folder.name for folder in group] for variant, group in folders.items()}
            write_json(new / INDEX, {"format": FORMAT, "runs": names, "settings": settings})

        replace_folder(Cache(self.options.workdir), self.folder, fill)
        print(
            f"\n{(self.folder / 'tables.md').read_text(encoding='utf-8')}\nAs Markdown, CSV and LaTeX in {self.folder}"
        )
