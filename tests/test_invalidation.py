"""Each change reruns exactly the stages that it invalidates."""

import os
import random
import shutil
import time
from dataclasses import fields

import luigi
import pytest

from pipeline import RunAll
from pipeline.flags.options import FLAGS, RunSettings, resolve
from pipeline.planning.plan import Plan
from r3net.artifacts import digests
from r3net.model.decoding.greedy import greedy
from r3net.model.settings import END
from r3net.runtime.settings import Runtime
from tests.support import Project, paint, read

FROM_TRAIN = {"train", "calibrate", "decode", "score"}


@pytest.fixture
def single_step(project):
    """Validation has no steps to choose between, so it can't change the weights."""
    project.flags["steps"] = 1
    project.run()
    return project


def test_nothing_runs_for_what_shapes_no_result(project, tmp_path):
    assert project.run() == set()
    for path in project.data.iterdir():
        path.touch()
    assert project.run() == set()
    project.data = project.data.rename(tmp_path / "moved data")
    project.workdir = project.workdir.rename(tmp_path / "moved runs")
    assert project.run() == set()
    assert project.run(device="auto", devices=2, feature_cache_gb=0, name="another") == set()
    assert {about["status"] for about in project.stages("another").values()} == {"cached"}


def test_renamed_images_and_ids_retrain_nothing(project):
    (project.data / "train1_a.png").rename(project.data / "renamed.png")
    project.edit_rows(lambda rows: [rows["train1"].update(before="renamed.png", id="x"), rows["val1"].update(id="y")])
    assert project.run() == set()


def test_a_setting_changed_back_runs_nothing(project, finished):
    project.run(seed=1)
    assert project.run() == set()
    assert project.results() == finished.results()


@pytest.mark.parametrize(
    ("pair", "change", "stages"),
    [
        ("test1", {"caption": "a crimson square"}, {"score"}),
        ("test1", {"type": "drop"}, {"score"}),
        (
            "val1",
            {"caption": "A red square has appeared."},
            {"train", "calibrate", "score"},
        ),  # the same weights; the baseline
        ("train1", {"caption": "a crimson square"}, {"vocabulary", *FROM_TRAIN}),
        (
            "train1",
            {"caption": "A red square has appeared."},
            {"vocabulary", "train", "calibrate", "score"},
        ),  # likewise
        ("train1", {"type": "drop"}, set()),
        ("train1", {"type": "none"}, FROM_TRAIN),
    ],
)
def test_an_edited_annotation(single_step, pair, change, stages):
    project = single_step
    project.edit_rows(lambda rows: rows[pair].update(change))
    assert project.run() == stages


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        ({"learning_rate": 0.0005}, FROM_TRAIN),
        ({"seed": 1}, FROM_TRAIN),
        ({"variant": "rrm"}, FROM_TRAIN),
        ({"metrics": "cider"}, {"score"}),
        ({"metrics": "CIDEr, rouge,bleu"}, set()),
        ({"backbone": "resnet50"}, {"features", *FROM_TRAIN}),
    ],
)
def test_a_changed_setting(project, flags, stages):
    assert project.run(**flags) == stages


def test_a_beam_is_scored_again_only_if_it_finds_other_captions(project, monkeypatch):
    def other_words(writer, steps, size):
        tokens, beta = greedy(writer, steps)
        tokens[:, 0] = END + 1 + (tokens[:, 0] == END + 1)
        return tokens, beta

    monkeypatch.setattr("r3net.predictors.trained.describe.beam_search", lambda *arguments: greedy(*arguments[:2]))
    assert project.run(beam_size=2) == {"decode"}
    monkeypatch.setattr("r3net.predictors.trained.describe.beam_search", other_words)
    assert project.run(beam_size=3) == {"decode", "score"}


def test_weights_count_by_content(project, random_weights, tmp_path):
    weights = random_weights("resnet18")
    assert project.run(weights=weights) == {"features", *FROM_TRAIN}
    assert project.run(weights=shutil.copy(weights, tmp_path / "renamed")) == set()


@pytest.mark.parametrize(
    ("image", "stages"), [("test1_b", {"decode", "score"}), ("val1_a", FROM_TRAIN), ("train1_b", FROM_TRAIN)]
)
def test_an_edited_image(single_step, image, stages):
    project = single_step
    paint(project.data / f"{image}.png", 999)
    assert project.run() == {"features", *stages}


def test_an_added_and_a_removed_image_leave_other_shards_alone(sharded, tmp_path):
    project = sharded.copy(tmp_path)
    paint(project.data / "new.png", 9999)
    for change, new_images in (
        (lambda rows: rows.update(new=rows["test1"] | {"id": "new", "after": "new.png"}), 1),
        (lambda rows: rows.pop("test2"), 0),
    ):
        shards = project.shards()
        project.edit_rows(change)
        assert project.run() == {"features", "decode", "score"}
        made = project.shards() - shards
        assert 0 < sum(read(shard / "features.zarr/zarr.json")["shape"][0] for shard in made) <= 512
        assert sum(read(shard / "manifest.json")["notes"]["extracted"] for shard in made) == new_images


def test_an_edit_that_keeps_size_and_time_is_seen(project, monkeypatch):
    monkeypatch.setattr(digests, "SETTLING_NANOSECONDS", 0)
    path = project.data / "test1_b.bmp"
    paint(path, 1)
    project.edit_rows(lambda rows: rows["test1"].update(after=path.name))
    project.run()
    assert str(path) in digests.FileDigests(project.workdir / "cache/digests").known
    before = path.stat()
    time.sleep(0.02)
    paint(path, 2)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_size, path.stat().st_ino) == (before.st_size, before.st_ino)
    assert project.run() == {"features", "decode", "score"}


def test_a_run_with_nothing_to_do_reads_no_image_and_no_shard(project, monkeypatch):
    monkeypatch.setattr(digests, "SETTLING_NANOSECONDS", 0)
    project.run()
    monkeypatch.setattr(digests, "digest_file", lambda path: pytest.fail(f"read {path}"))
    assert project.run() == set()


def test_every_flag_is_in_a_key_or_declared_not_to_matter(finished):
    places = {"data_dir": str(finished.data), "workdir": str(finished.workdir)}
    given = [{"dataset": "custom", "cider_steps": "1", "variant": one} for one in ("transformer", "r3net_photo")]
    steps = [step for flags in given for step in Plan(resolve(flags | places), "score").steps.values()]
    keyed = {name for step in steps for name in step.job.recipe.settings}
    assert keyed & FLAGS.keys() == FLAGS.keys() - {"options"} - {  # each option is a setting of its own
        field.name for kind in (RunSettings, Runtime) for field in fields(kind)
    }


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
def test_after_any_edits_the_outputs_equal_those_of_an_empty_workdir(project, tmp_path, seed):
    rng = random.Random(seed)
    choices = {
        "seed": [0, 1],
        "variant": ["rrm", "r3net_ssp"],
        "beam_size": [1, 2],
        "limit": [3, 32],
        "min_count": [1, 2],
    }

    def edit(rows):
        row, number = rng.choice(list(rows.values())), rng.randrange(10**6)
        kind = rng.choice(["caption", "type", "image", "add", "remove", "split", "setting", "setting"])
        if kind == "caption":
            row["caption"] = rng.choice(["a red square has appeared", "the wall turned blue"])
        elif kind == "type":
            row["type"] = rng.choice(["none", "add", "drop"])
        elif kind == "image":
            paint(project.data / row[rng.choice(["before", "after"])], number, "red")
        elif kind == "add":
            paint(project.data / f"{number}.png", number, "blue")
            rows[str(number)] = row | {"id": str(number), "after": f"{number}.png"}
        elif kind == "remove":
            del rows[row["id"]]
        elif kind == "split":
            row["split"] = rng.choice(["train", "val", "test"])
        else:
            name = rng.choice(list(choices))
            project.flags[name] = rng.choice(choices[name])

    for round in range(2):
        for _ in range(3):
            project.edit_rows(edit)
            project.run()
        fresh = Project(tmp_path / f"fresh{round}", **project.flags, data_dir=project.data)
        fresh.run()
        assert project.results() == fresh.results()


def test_a_build_with_nothing_to_do_says_so_in_run_json(project):
    flags = project.flags | {"data_dir": project.data, "workdir": project.workdir, "seed": 1}

    class Afterwards(luigi.Task):
        def requires(self):
            return RunAll(**flags)

        def complete(self):
            return False

    for goal, ran in ((Afterwards(), FROM_TRAIN), (RunAll(**flags), set())):
        assert luigi.build([goal], local_scheduler=True, log_level="CRITICAL")
        assert project.ran() == ran
