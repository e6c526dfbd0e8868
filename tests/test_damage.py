import os
import resource
import shutil
from types import SimpleNamespace

import pytest

from r3net.artifacts.checkpoint import read_checkpoint, write_checkpoint
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.features import FeatureStore
from tests.support import assert_short_failure, flip_byte

CHUNK = "features.zarr/c/0/0/0/0"


@pytest.mark.parametrize("damage", [flip_byte, os.unlink])
@pytest.mark.parametrize(
    ("stage", "file"),
    [
        ("ingest", "pairs.json"),
        ("features", CHUNK),
        ("features", "index.json"),
        ("vocabulary", "labels.json"),
        ("train", "model.safetensors"),
        ("decode", "manifest.json"),
        ("score", "scores.json"),
        ("report", "report.html"),
    ],
)
def test_a_damaged_file_is_made_again_by_its_stage_alone(project, finished, stage, file, damage):
    damage((project.shards().pop() if file == CHUNK else project.entry(stage)) / file)
    project.run()
    assert [name for name, about in project.stages().items() if about["status"] == "ran"] == [stage]
    assert project.results() == finished.results()


@pytest.mark.parametrize("damage", [flip_byte, os.unlink])
def test_damage_that_only_a_read_finds_is_never_zeros(project, damage):
    store = FeatureStore(project.entry("features"))
    damage(project.shards().pop() / CHUNK)
    with pytest.raises(R3NetError, match="damaged"):
        store.read(list(store.places))
    assert project.run() == {"features"}


def test_a_passing_read_error_does_not_condemn_a_sound_shard(project, monkeypatch):
    store = FeatureStore(project.entry("features"))

    def falter(shard):
        raise ValueError("UNAVAILABLE: Stale file handle")

    monkeypatch.setattr(store, "_array", falter)
    with pytest.raises(R3NetError, match="their files are sound"):
        store.read(list(store.places))
    assert project.run() == set()


def test_a_damaged_checkpoint_gives_way_to_the_one_before(tmp_path):
    write_checkpoint(tmp_path, {"step": 1}, b"first")
    write_checkpoint(tmp_path, {"step": 2}, b"second")
    assert read_checkpoint(tmp_path) == ({"step": 2}, b"second")
    flip_byte(tmp_path / "checkpoint", 0.99)
    assert read_checkpoint(tmp_path) == ({"step": 1}, b"first")
    flip_byte(tmp_path / "checkpoint.previous", 0.99)
    assert read_checkpoint(tmp_path) is None


def test_a_damaged_memo_or_run_folder_costs_no_stage(project, finished):
    (project.workdir / "cache/digests").write_bytes(b"\0\n{")
    (project.out() / "scores.json").unlink()
    (project.out() / ".r3net-files.json").write_text("{")
    assert project.run() == set()
    assert project.results() == finished.results()


def test_a_loss_that_turns_nan_is_not_cached(project, finished):
    assert "Lower --learning-rate" in project.error(learning_rate=1e18)
    assert len(list(project.workdir.glob("cache/train/*/manifest.json"))) == 1
    assert project.results() == finished.results()


def test_extraction_does_not_start_without_space(project, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=1000))
    assert "32 images need about 157kB, and 1.00kB is free" in project.error(image_size=64)
    assert len(project.shards()) == 1


@pytest.mark.slow
def test_a_write_that_finds_no_room_leaves_the_cache_sound(project):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    assert_short_failure(project.shell(seed=1, options={"preexec_fn": limit}), "Free some space")
    assert project.run(seed=1) == {"train", "calibrate", "decode", "score"}


def test_a_read_only_workdir_is_explained(project):
    for path in [project.workdir, *project.workdir.rglob("*")]:
        path.chmod(0o555)
    without_privilege = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    assert_short_failure(project.shell(options={"prefix": without_privilege}), "Permission denied", "--workdir")


def test_a_users_files_are_never_replaced(project):
    (project.out() / "notes.txt").write_text("mine")
    project.run(seed=1)
    assert (project.out() / "notes.txt").read_text() == "mine"
    assert "is not an earlier run" in project.error(workdir=project.folder, name="data")
    assert (project.data / "pairs.csv").exists()
