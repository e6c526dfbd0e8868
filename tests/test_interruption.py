import multiprocessing
import re
from signal import SIGINT, SIGKILL

import pytest

from tests import killable
from tests.support import Project, read, wait_until

pytestmark = pytest.mark.slow

# One run is killed at each of these in turn, so each moment also tests the recovery from the last.
MOMENTS = [
    ("os.rename", r"live/.*held", 1),
    ("open", r"train5_a\.png", 1),
    ("open", r"ingest/.*\.build/out/manifest", 2),
    ("os.rename", r"ingest/.*\.build/out$", 1),
    ("shutil.rmtree", r"ingest/.*\.build$", 1),
    ("open", r"vocabulary/.*\.build/out/labels", 1),
    ("os.rename", r"vocabulary/.*\.build/out$", 1),
    ("os.mkdir", r"features\.zarr/c/", 1),
    ("os.rename", r"features/.*\.build/out$", 1),
    ("os.rename", r"features/.*\.build/out$", 2),
    ("os.mkdir", r"features\.zarr$", 2),
    ("open", r"features/.*\.build/out/index", 1),
    ("open", r"out/train\.log", 1),
    ("os.rename", r"\.checkpoint\.", 1),
    ("os.rename", r"build/checkpoint$", 1),
    ("open", r"\.checkpoint\.", 3),
    ("os.rename", r"\.checkpoint\.", 3),
    ("open", r"out/train\.log", 19),
    ("open", r"train/.*\.build/out/config", 1),
    ("os.rename", r"train/.*\.build/out$", 1),
    ("open", r"out/predictions\.safetensors", 1),
    ("os.rename", r"decode/.*\.build/out$", 1),
    ("open", r"out/pair_scores", 1),
    ("os.rename", r"score/.*\.build/out$", 1),
    ("os.mkdir", r"report/.*\.build/out/model$", 1),
    ("open", r"content/run\.json", 1),
    ("os.remove", r"runs/run/report", 1),
    ("os.rename", r"content/report", 1),
    ("os.rename", r"content/\.r3net-files", 2),
]


def test_a_run_killed_at_29_moments_ends_as_an_uninterrupted_one(sharded, finished, tmp_path):
    project = Project(tmp_path, **sharded.flags, data_dir=sharded.data, checkpoint_seconds=0)
    finished.copy(tmp_path / "earlier").out().rename(tmp_path / "run")
    project.workdir.mkdir()
    (tmp_path / "run").rename(project.out())
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(killable.PRELOADED)

    shards = {}
    for moment in MOMENTS:
        process = context.Process(
            target=killable.run_until, args=(project.luigi_line(), tmp_path / "log", *moment, SIGKILL)
        )
        process.start()
        process.join()
        assert process.exitcode == -SIGKILL, (moment, (tmp_path / "log").read_text())
        assert not (project.out() / "run.json").exists() or project.results() in (finished.results(), sharded.results())
        for shard in project.shards():
            assert shards.setdefault(shard, shard.stat().st_mtime_ns) == shard.stat().st_mtime_ns

    project.run()
    assert project.results() == sharded.results()
    assert (project.out() / "train.log").read_text() == (sharded.out() / "train.log").read_text()
    assert len(set(re.findall(r"carrying on from step (\d+)", (tmp_path / "log").read_text()))) >= 3
    for shard in sharded.shards():
        assert (
            read(shard / "manifest.json")["outputs"]
            == read(project.workdir / "cache/features" / shard.name / "manifest.json")["outputs"]
        )


def test_ctrl_c_is_quiet_and_the_run_carries_on_under_another_hash_seed(project):
    flags = {"steps": 150, "checkpoint_seconds": 0}
    process = project.start("log", env={"PYTHONHASHSEED": "1"}, **flags)
    wait_until(lambda: any(project.workdir.glob("cache/train/*.build/checkpoint")))
    process.send_signal(SIGINT)
    assert process.wait(60) != 0
    said = (project.folder / "log").read_text()
    assert "Interrupted" in said
    assert "Traceback" not in said

    assert "carrying on from step" in project.shell(options={"env": {"PYTHONHASHSEED": "2"}}, **flags).stderr
    fresh = Project(project.folder / "fresh", data_dir=project.data, steps=150)
    fresh.run()
    assert project.results() == fresh.results()
