"""The real `luigi` and `r3net` commands."""

import json
import re

import pytest

from pipeline.cli import build_parser
from pipeline.flags.options import FLAGS
from tests.support import COLOURS, Project, assert_short_failure, command, paint, read


def imported_by(done):
    return set(re.findall(r"\| +(\w+)$", done.stderr, re.MULTILINE))


def test_the_smoke_run_and_then_no_work(tmp_path):
    data = tmp_path / "data/spot_the_diff"
    (data / "annotations").mkdir(parents=True)
    for first, split in ((0, "train"), (100, "val"), (200, "test")):
        entries = [
            {"img_id": str(first + 7 * n), "sentences": [f"the {c} car is gone", ""]} for n, c in enumerate(COLOURS)
        ]
        (data / f"annotations/{split}.json").write_text(json.dumps(entries))
        for entry, colour in zip(entries, COLOURS, strict=True):
            paint(data / f"resized_images/{entry['img_id']}.png", int(entry["img_id"]), colour)
            paint(data / f"resized_images/{entry['img_id']}_2.png", int(entry["img_id"]))
    line = ["--module", "pipeline", "RunAll", "--dataset", "spot_the_diff", "--preset", "smoke"]
    run = tmp_path / "runs/spot_the_diff"

    first = command("luigi", *line, cwd=tmp_path)
    assert first.returncode == 0, first.stderr
    assert [about["status"] for about in read(run / "run.json")["stages"].values()] == ["ran"] * 8
    assert all(word in first.stdout for word in ("CIDEr-D", "runs/spot_the_diff/report.html", "207: "))
    assert len((first.stdout + first.stderr).splitlines()) < 50
    assert "leaked" not in first.stderr  # as extension modules report at exit, if their objects were not collected
    assert [row["image_id"] for row in read(run / "captions.json")] == ["200", "207", "214", "221"]
    scores = read(run / "scores.json")
    assert (scores["all"]["pairs"], scores["all"]["METEOR"], scores["changed"]) == (4, None, None)

    second = command("luigi", *line, cwd=tmp_path, env={"PYTHONPROFILEIMPORTTIME": "1", "HF_HUB_OFFLINE": "1"})
    assert second.returncode == 0
    assert [about["status"] for about in read(run / "run.json")["stages"].values()] == ["cached"] * 8
    assert "luigi" in imported_by(second)
    assert not {"torch", "spacy", "cv2", "rasterio"} & imported_by(second)


def test_without_java_the_run_finishes_and_says_so_first(project, tmp_path):
    done = project.shell(metrics="meteor,cider", options={"env": {"PATH": str(tmp_path)}})
    assert done.returncode == 0
    assert done.stderr.startswith("METEOR will be null. Java was not found.")
    scores = read(project.out() / "scores.json")
    assert scores["all"]["METEOR"] is None
    assert "Install Java" in scores["unavailable"]["METEOR"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"dataset": "spot_the_dif"}, "Did you mean spot_the_diff?"),
        ({"lerning_rate": 1}, "Did you mean --learning-rate?"),
        ({"data_dir": "nowhere"}, "pairs.csv"),
    ],
)
def test_a_mistake_ends_the_luigi_command_with_a_short_message(tmp_path, flags, words):
    assert_short_failure(Project(tmp_path).shell(**flags), words)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ({"variant": "r3net-ssp"}, "Did you mean r3net_ssp?"),
        ({"metrics": "cider,meteo"}, "Did you mean meteor?"),
        ({"device": "cdua"}, "Did you mean cuda?"),
        ({"steps": "ten"}, "whole number, 1 or more"),
        ({"steps": 0}, "whole number, 1 or more"),
        ({"learning_rate": "nan"}, "Give a number"),
        ({"width": 31}, "multiple of --heads"),
        ({"name": "../up"}, "no slash"),
        ({"name": "cache"}, "other than cache"),
        ({"bem_size": 2}, "Did you mean --beam-size?"),
    ],
)
def test_a_bad_value_is_named(tmp_path, r3net, flags, words):
    assert words in r3net("status", *Project(tmp_path).arguments(**flags), status=1)


def test_luigi_cfg_sets_flags_for_every_goal_and_the_command_line_wins(project):
    (project.folder / "luigi.cfg").write_text("[RunAll]\nlearning-rate = 0.01\nsteps = 99\n")
    said = command("r3net", "status", *project.arguments(), cwd=project.folder).stdout
    assert "learning_rate 0.004 → 0.01" in said
    assert "steps" not in said
    (project.folder / "luigi.cfg").write_text("[RunAll]\nlimitt = 2\n")
    assert_short_failure(project.shell("Ingest"), "Did you mean limit?")


def test_a_terminal_that_knows_only_ascii_still_gets_the_summary(project):
    done = project.shell(options={"env": {"PYTHONIOENCODING": "ascii"}})
    assert (done.returncode, done.stderr) == (0, "")
    assert "CIDEr-D" in done.stdout


def test_help_is_light_and_explains_every_flag(r3net):
    done = command("r3net", "--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert done.returncode == 0
    assert not {"torch", "spacy", "luigi", "numpy"} & imported_by(done)
    assert all(action.help for parser in build_parser()[1].values() for action in parser._actions)
    shown = "".join(command("luigi", "--module", "pipeline", "RunAll", "--help").stdout.split())
    assert all("".join(flag.help.split()) in shown for flag in FLAGS.values())
    assert "Did you mean caption?" in r3net("captoin", status=1)
