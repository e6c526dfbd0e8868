"""The goal Experiment."""

import csv
import json
import re
import statistics

import luigi
import pytest

from pipeline import Experiment
from pipeline.experiment.grid import checked_grid, expand
from tests.plugins import line_of, write_plugin
from tests.servers import HOST, luigid  # noqa: F401
from tests.support import Project, edit_text, read


@pytest.fixture
def study(learnt, tmp_path):
    project = learnt.copy(tmp_path)
    project.flags = {name: value for name, value in project.flags.items() if name not in ("variant", "feature_dropout")}
    project.flags |= {"name": "study", "steps": 20, "seeds": 2}
    project.file = write_plugin(tmp_path)
    return project


def trained(project):
    return {path.name for path in project.workdir.glob("cache/train/*") if not path.suffix}


def rows(project):
    with (project.out() / "table.csv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_it_chooses_on_validation_and_tables_test_scores(study):
    shards, mine = study.shards(), f"{study.file}:Mine"
    grid = {"variant": ["rrm", mine], "learning_rate": [1e-6, 0.01]}
    study.run("Experiment", grid=json.dumps(grid))
    assert (study.shards(), len(trained(study))) == (shards, 1 + 8)
    *models, blind = rows(study)
    assert [(row["variant"], row["learning_rate"]) for row in models] == [("rrm", "0.01"), (mine, "0.01")]
    scores = [read(study.out(f"study-mine-Mine-learning_rate=0.01-seed{seed}") / "scores.json") for seed in (0, 1)]
    ciders = [one["all"]["CIDEr"] for one in scores]
    assert [float(models[1][f"CIDEr {part}"]) for part in ("mean", "sd")] == pytest.approx(
        [statistics.mean(ciders), statistics.stdev(ciders)]
    )
    assert float(blind["CIDEr mean"]) == scores[0]["diagnostics"]["blind"]["CIDEr"]
    assert sum(bool(row["p"]) for row in models) == 1
    best = max(models, key=lambda row: float(row["CIDEr mean"]))
    assert f"**{float(best['CIDEr mean']):.1f} ± " in (study.out() / "table.md").read_text()
    assert rf"\textbf{{{float(best['CIDEr mean']):.1f} $\pm$" in (study.out() / "table.tex").read_text()
    assert [one["chosen"] for one in read(study.out() / "experiment.json")["settings"]] == [False, True] * 2

    before = trained(study)
    study.run("Experiment", grid=json.dumps(grid | {"options.size": [16], "variant": ["rrm", mine]}), seeds=1)
    assert len(trained(study) - before) == 2
    before = trained(study)
    edit_text(study.file, "/ 100", "/ 50")
    study.run("Experiment", grid=json.dumps(grid), seeds=1)
    assert {
        read(study.workdir / "cache/train" / key / "config.json")["model"]["variant"] for key in trained(study) - before
    } == {"mine.py:Mine"}


def test_test_references_choose_nothing(study):
    """They are made to favour the model that has learned less."""
    grid = {"variant": ["r3net_plus"], "steps": [15, 60]}
    del study.flags["steps"]
    study.run("Experiment", grid=json.dumps(grid), seeds=1)
    babble = {
        row["image_id"]: row["caption"] for row in read(study.out("study-r3net_plus-steps=15-seed0") / "captions.json")
    }
    study.edit_rows(lambda rows: [rows[name].update(caption=f"{text} {name}") for name, text in babble.items()])
    study.run("Experiment", grid=json.dumps(grid), seeds=1)
    short, long = (
        read(study.out(f"study-r3net_plus-steps={steps}-seed0") / "scores.json")["all"] for steps in (15, 60)
    )
    assert short["ROUGE-L"] > long["ROUGE-L"]
    assert rows(study)[0]["steps"] == "60"


def test_one_failed_run_loses_no_other(study):
    edit_text(
        study.file,
        "        cells = ",
        "        self.calls = getattr(self, 'calls', 0) + 1\n        assert self.calls < 9\n        cells = ",
    )
    grid = json.dumps({"variant": [f"{study.file}:Mine", f"{study.file}:Absent", "rrm"]})
    said = study.error("Experiment", grid=grid)
    assert "4 of 6 runs failed" in said
    assert f"mine.py, line {line_of(study.file, 'assert')}: AssertionError" in said
    assert "defines no Absent" in said
    assert [row["variant"] for row in rows(study)][:-1] == ["rrm"]
    assert "Failed, and left out: study-mine-Mine-seed0" in (study.out() / "table.md").read_text()


def test_an_option_goes_to_the_variants_that_have_it(tmp_path):
    mine = f"{write_plugin(tmp_path)}:Mine"
    grid = checked_grid({"variant": ["rrm", mine], "options.size": [8, 16], "lstm-size": 32})
    settings = expand(grid, {"dataset": "custom", "dropout": "0.2"}, "x", [0])
    assert [name for one in settings for name in one.runs] == [
        "x-rrm-lstm_size=32-seed0",
        "x-mine-Mine-size=8-seed0",
        "x-mine-Mine-size=16-seed0",
    ]
    assert settings[1].flags == {"dataset": "custom", "variant": mine, "options": '{"size": 8}'}


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("{variant: rrm}", "single quotes"),
        ('{"learning_rat": [1]}', "Did you mean learning_rate?"),
        ('{"learning_rate": []}', "empty"),
        ('{"learning_rate": [0.1, -1]}', "--learning-rate can't be -1"),
        ('{"options.size": [1]}', "No variant of this experiment has the setting size"),
        ('{"steps": [1]}', "and a flag too"),
        ('{"seed": [1]}', "Leave --seeds out"),
        (json.dumps({"batch_size": list(range(1, 600))}), "the limit is 1,000"),
    ],
)
def test_a_bad_grid_is_refused_before_any_work(tmp_path, grid, message):
    assert message in Project(tmp_path, seeds=2).error("Experiment", grid=grid)
    assert not list(tmp_path.glob("runs/cache/ingest/*"))


def test_as_a_task_in_a_program_it_is_complete_until_something_changes(project):
    flags = project.flags | {"name": "study", "data_dir": project.data, "workdir": project.workdir}
    task = Experiment(grid={"beam_size": [1, 2]}, seeds=1, **flags)
    assert luigi.build([task], local_scheduler=True)
    assert (task.complete(), len(trained(project))) == (True, 1)
    project.edit_rows(lambda rows: rows["test1"].update(caption="other words"))
    assert not task.complete()


def test_a_model_of_boxes_is_chosen_by_its_f_score(marked, tmp_path):
    project = marked.copy(tmp_path)
    del project.flags["region_steps"]
    project.run("Experiment", name="study", grid='{"region_steps": [1, 80]}', seeds=1)
    assert re.search(
        r"validation box F.*F1, boxes.*\n.*\n\| r3net_ssp \| 80 \|", (project.out("study") / "table.md").read_text()
    )


@pytest.mark.slow
def test_workers_go_on_past_a_failure(study):
    done = study.shell("Experiment", grid='{"variant": ["mine.py:Mine"], "learning_rate": [1e18, 0.01]}', workers=2)
    assert done.returncode == 1
    assert "2 of 4 runs failed" in done.stderr
    assert "Traceback" not in done.stderr
    assert rows(study)[0]["learning_rate"] == "0.01"


@pytest.mark.slow
def test_two_commands_under_luigid_share_the_runs(study, luigid):  # noqa: F811
    flags = {"goal": "Experiment", "seeds": 4, "steps": 100, "scheduler_host": HOST, "scheduler_port": luigid}
    commands = [study.start(f"{name}.log", **flags) for name in "ab"]
    assert [command.wait(300) for command in commands] == [0, 0]
    counts = [(study.folder / f"{name}.log").read_text().count("ran train") for name in "ab"]
    assert (sum(counts), min(counts) > 0, rows(study)[0]["seeds"]) == (4, True, "4")
