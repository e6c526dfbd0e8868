"""The controls of `Evaluate` reach decoding, and only decoding."""

import shutil

import pytest
from PIL import Image

from pipeline import Evaluate
from pipeline.planning.inputs import digest_model
from pipeline.planning.plan import Plan
from r3net.artifacts.digests import digest_file
from tests.support import Project, paint, read


@pytest.fixture
def evaluation(marked, tmp_path):
    project = Project(tmp_path)
    project.flags = {"dataset": "custom", "name": "run", "data_dir": marked.data, "model": marked.out() / "model"}
    return project


def found(project):
    return [one["regions"] for one in read(project.entry("decode") / "predictions.json")["findings"]]


def test_each_control_acts_and_reuses_the_features(evaluation):
    evaluation.run("Evaluate")
    boxes = [region["box"] for regions in found(evaluation) for region in regions]
    assert min(box[0] for box in boxes) < 32 < max(box[2] for box in boxes)
    evaluation.run("Evaluate", min_area=1000)
    assert (evaluation.ran(), any(found(evaluation))) == ({"decode", "score"}, False)
    line = evaluation.luigi_line
    evaluation.luigi_line = lambda *goal: [*line(*goal), "--ignore", "0,0,16,48", "--ignore", "16,0,32,48"]
    evaluation.run("Evaluate")
    assert evaluation.ran() == {"decode", "score"}
    assert min(region["box"][0] for regions in found(evaluation) for region in regions) >= 32
    assert "--ignore 0,0,16,48 --ignore 16,0,32,48" in read(evaluation.out() / "run.json")["command"]


def test_a_zone_and_the_normal_images_count_by_content(marked, tmp_path):
    def key(**flags):
        goal = Evaluate(dataset="custom", data_dir=marked.data, workdir=tmp_path / "runs", **flags)
        return Plan(goal.resolved, "decode").steps["decode"].job.recipe.key

    Image.new("L", (64, 48), 255).save(zone := tmp_path / "zone.png")
    paint(tmp_path / "good/1.png", 1)
    first = key(only=zone, normal=tmp_path / "good")
    moved = {"only": shutil.copy(zone, tmp_path / "moved.png"), "normal": (tmp_path / "good").rename(tmp_path / "ok")}
    assert key(**moved) == first
    paint(tmp_path / "ok/1.png", 2)
    second = key(**moved)
    Image.new("L", (32, 24), 255).save(moved["only"])
    others = [key(**moved, **flags) for flags in ({}, {"false_alarms": 0.1}, {"nodata": "nan"}, {"align": "none"})]
    assert len({first, second, *others}) == 6


def test_the_general_models_data_files_are_in_its_key(monkeypatch, tmp_path):
    monkeypatch.setattr("pipeline.planning.inputs.package_folders", lambda: {"r3net": tmp_path})
    (file := tmp_path / "predictors/general/scorer.json").parent.mkdir(parents=True)
    keys = {file.write_text(text) and digest_model(None, digest_file) for text in ("[1]", "[2]")}
    assert len(keys) == 2


def test_mistakes_are_named(evaluation):
    for words, flags in {
        "from 0 to 1": {"sensitivity": 1.5},
        "--min-area can't be": {"min_area": "large"},
        "neither a file nor a box": {"ignore": "absent.png"},
        "--normal is for the general model": {"normal": evaluation.folder},
        "is not a folder": {"normal": "absent", "model": ""},
    }.items():
        assert words in evaluation.error("Evaluate", **flags)
