import shutil

import pytest

from tests.support import ROOT, Project, read, squares


@pytest.fixture
def elsewhere(finished, tmp_path):
    project = Project(tmp_path)
    shutil.copytree(finished.data, project.data)
    project.flags = {
        "dataset": "custom",
        "name": "run",
        "model": finished.out() / "model",
        "metrics": "bleu,rouge,cider",
    }
    return project


def test_a_model_from_elsewhere_gets_the_scores_of_its_own_run(elsewhere, finished, r3net):
    elsewhere.run("Evaluate")
    assert list(elsewhere.stages()) == ["ingest", "features", "decode", "score", "report"]
    assert read(elsewhere.out() / "scores.json") == read(finished.out() / "scores.json") | {"validation": None}
    assert "trained elsewhere" in (elsewhere.out() / "report.html").read_text()
    assert sum(map(len, read(elsewhere.entry("features") / "index.json")["shards"].values())) == 8
    elsewhere.run("Evaluate")
    assert elsewhere.ran() == set()
    assert "CIDEr +0.0" in r3net("compare", finished.out(), elsewhere.out())


def test_any_split_can_be_scored_and_test_pairs_alone_are_enough(elsewhere):
    for split, count in {"train": 8, "all": 16}.items():
        elsewhere.run("Evaluate", split=split)
        assert read(elsewhere.out() / "scores.json")["all"]["pairs"] == count
    squares(elsewhere.data, train=0, val=0, test=3)
    elsewhere.run("Evaluate", model=ROOT / "tests/fixtures/format1/runs/r3net_plus")
    assert read(elsewhere.out() / "scores.json")["all"]["pairs"] == 3
    assert "no pair is in val" in elsewhere.error("Evaluate", split="val")


def test_mistakes_are_named(elsewhere, project):
    assert "for a trained model" in elsewhere.error("Evaluate", model="", beam_size=2)
    assert "for the general model" in elsewhere.error("Evaluate", look_for="car")
    assert "Leave --steps out" in elsewhere.error("Evaluate", steps=3)
    assert "another --name" in elsewhere.error("Evaluate", workdir=project.workdir)
