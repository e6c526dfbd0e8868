from argparse import Namespace
from collections import defaultdict
from pathlib import Path

from pipeline.experiment.groups import RunGroup, best_on_validation
from pipeline.experiment.table import Table
from pipeline.flags.options import workdir_from
from pipeline.terminal.tables import aligned, printable
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.runs import RUN, read_provenance, read_run, setting
from r3net.artifacts.scores import SCALE


def _find(name: str, workdir: Path) -> Path:
    for folder in (Path(name), workdir / name):
        if (folder / RUN).is_file():
            return folder
    known = sorted(file.parent.name for file in workdir.glob(f"*/{RUN}"))
    raise R3NetError(f"{name} is not a run in {workdir}. {suggestion(name, known) if known else 'Check --workdir.'}")


def _recipe(folder: Path) -> dict[str, str]:
    """Its settings, and short digests of the data, weights and code behind it."""
    stages = read_provenance(folder)["stages"]
    if "score" not in stages:
        raise R3NetError(f"{folder} has no scores. Name runs of RunAll or Evaluate.")
    digests = {
        name: digest
        for name, digest in stages["ingest"]["inputs"].items()
        if name.endswith(("images", "captions", "regions"))
    }
    digests |= {
        "backbone weights": stages["features"]["inputs"]["weights"] if "features" in stages else "–",
        "init_from": stages.get("train", {"inputs": {}})["inputs"].get("first model", "–"),
        "variant code": stages["decode"]["inputs"].get("variant code", "–"),
        "model": "–" if "train" in stages else stages["decode"]["inputs"]["model"],
    }
    digests |= {f"{stage} code": digest_value(one["code"]) for stage, one in stages.items() if stage != "report"}
    settings = {name: setting(value) for name, value in read_run(folder)["settings"].items() if name != "metrics"}
    return settings | {name: digest[:8] for name, digest in digests.items()}


def _groups(runs: dict[str, Path]) -> list[tuple[RunGroup, dict[str, str]]]:
    """Gives each model's runs, one for each seed, and its recipe."""
    alike: dict[str, dict[str, str]] = defaultdict(dict)
    recipes = {name: _recipe(folder) for name, folder in runs.items()}
    for name, recipe in recipes.items():
        alike[digest_value(recipe | {"seed": ""})].setdefault(recipe.get("seed", "–"), name)
    groups = []
    for by_seed in alike.values():
        first, *others = by_seed.values()
        group = RunGroup(first + f" and {len(others)} more" * bool(others), [runs[name] for name in by_seed.values()])
        groups.append((group, recipes[first] | {"seed": ",".join(by_seed)}))
    return groups


def _scores(groups: list[RunGroup]) -> str:
    validation = ({f"validation {one.measure}": one.validation} if one.validation else {} for one in groups)
    rows = [own | one.test for own, one in zip(validation, groups, strict=True)]
    columns = sorted(dict.fromkeys(name for row in rows for name in row), key=lambda name: "validation" not in name)
    cells = [([one.name], list(map(row.get, columns))) for one, row in zip(groups, rows, strict=True)]
    table = aligned(Table("", [""], columns, cells).texts())
    return f"{table}\nChoose by validation. The other scores are on the test split. {SCALE}"


def _verdict(group: RunGroup, best: RunGroup) -> str:
    if group.test_split != best.test_split:
        return "their test pairs or references differ, so the scores do not compare"
    if not group.pair_ciders.size:
        return "their test pairs have no captions, so there is no CIDEr to test"
    if not (found := group.against(best)):
        lead = group.pair_ciders.mean() - best.pair_ciders.mean()
        return f"CIDEr {lead:+.1f}. With one seed of each, chance can't be ruled out: name runs of more seeds too"
    interval = f"95% interval {found.mean - found.margin:+.1f} to {found.mean + found.margin:+.1f}"
    outcome = "more than chance" if found.p < 0.05 else "within chance"
    return f"CIDEr {found.mean:+.1f}, {interval}, p = {found.p:.3f}. Over seeds and test pairs, that is {outcome}"


def run(arguments: Namespace) -> None:
    if len(arguments.runs) < 2:
        raise R3NetError("Name at least two runs.")
    workdir = workdir_from(arguments.workdir)
    found = _groups({name: _find(name, workdir) for name in arguments.runs})
    groups, recipes = [group for group, _ in found], [recipe for _, recipe in found]
    keys = dict.fromkeys(key for recipe in recipes for key in recipe)
    rows = [[key, *(recipe.get(key, "–") for recipe in recipes)] for key in keys]
    if differing := [row for row in rows if len(set(row[1:])) > 1]:
        print(aligned([["", *(group.name for group in groups)], *differing]))
    else:
        print("These runs are of one model: but for the seed, their settings, data and code are the same.")
    print(f"\n{_scores(groups)}\n")
    best = best_on_validation(groups)
    for group in (group for group in groups if group is not best):
        print(printable(f"{group.name} against {best.name}: {_verdict(group, best)}."))
