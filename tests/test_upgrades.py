"""A change of code alone discards neither features nor trained models."""

import shutil

import pytest
from PIL import Image

from tests.support import ROOT, Project, copy_sources, edit_text, flip_byte, read, squares


@pytest.fixture
def code(tmp_path):
    return copy_sources(tmp_path / "code")


def run_with(code, project):
    done = project.shell(options={"env": {"PYTHONPATH": str(code)}})
    assert done.returncode == 0, done.stderr
    return project.ran()


def extracted(shards):
    return sum(read(shard / "manifest.json")["notes"]["extracted"] for shard in shards)


def test_feature_code_that_makes_the_same_features_costs_a_check(project, code):
    edit_text(code / "model/backbones/backbone.py", "(pixels - self.mean)", "(-self.mean + pixels)")
    edit_text(code / "r3net/predictors/trained/describe.py", "max_words + 1", "max_words + 2")
    assert run_with(code, project) == {"decode", "score"}
    assert len({(shard / "features.zarr/c/0/0/0/0").stat().st_ino for shard in project.shards()}) == 1


@pytest.mark.slow
def test_a_loader_that_reads_some_images_differently_costs_those_and_their_readers(project, code):
    Image.open(project.data / "test1_b.png").convert("L").save(project.data / "test1_b.png")
    project.run()
    before = project.shards()
    edit_text(code / "r3net/io/pictures/images.py", 'else image.convert("RGB")', 'else image.convert("RGB").rotate(90)')
    assert run_with(code, project) - {"score"} == {"features", "decode"}
    assert extracted(project.shards() - before) == 1


@pytest.mark.slow
def test_a_backbone_that_makes_slightly_other_features_costs_them_all_and_training(project, code):
    before = project.shards()
    edit_text(code / "model/backbones/backbone.py", "self.network(((", "self.network(1.002 * ((")
    assert {"features", "train"} <= run_with(code, project)
    assert extracted(project.shards() - before) == 32


@pytest.fixture
def first_release(tmp_path):
    """Its workdir, and the dataset that it was made from."""
    project = Project(tmp_path)
    shutil.copytree(ROOT / "tests/fixtures/format1/runs", project.workdir)
    squares(project.data, train=2, val=1, test=1)
    return project


def test_the_first_releases_features_are_kept(first_release, r3net):
    assert "a quick check" in r3net("status", *first_release.arguments())
    assert "features" not in first_release.run()
    assert first_release.stages()["features"]["status"] == "cached"


def test_the_first_releases_damaged_features_are_not(first_release):
    for shard in first_release.shards():
        flip_byte(shard / "features.zarr/c/0/0/0/0")
    assert "features" in first_release.run()
