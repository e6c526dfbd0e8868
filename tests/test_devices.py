"""Training in several processes, here on the CPU."""

import psutil
import pytest
import torch
from safetensors.torch import load_file

from tests.support import BIN, Project, assert_ended, assert_short_failure, command, read, wait_until

pytestmark = pytest.mark.slow


def assert_same_training(*runs):
    first, second = (load_file(run / "model/model.safetensors") for run in runs)
    for name in first.keys() - {"relation.key.bias"}:  # its gradient is rounding noise, which Adam magnifies
        assert (first[name] - second[name]).abs().median() < 1e-6, name
    histories = (read(run.parent / read(run / "run.json")["stages"]["train"]["path"] / "history.json") for run in runs)
    torch.testing.assert_close(*(history["losses"] for history in histories), rtol=1e-4, atol=1e-5)


def test_two_processes_make_the_update_of_one(project):
    flags = {"dropout": 0, "batch_size": 7}
    project.run(name="one", **flags)
    for name in ("spawned", "torchrun"):
        line = project.luigi_line(workdir=project.workdir / name, **flags)
        if name == "spawned":
            done = command("luigi", *line, "--devices", 2)
        else:
            rendezvous = ["--standalone", "--local-addr", "127.0.0.1"]
            done = command("torchrun", *rendezvous, "--nproc-per-node", 2, "--no-python", BIN / "luigi", *line)
        assert done.returncode == 0, done.stderr
        assert "deprecated" not in done.stderr
        assert read(project.workdir / name / "run/provenance.json")["stages"]["train"]["notes"]["processes"] == 2
        assert_same_training(project.out("one"), project.workdir / name / "run")


def test_torchrun_trains_twice_in_one_command(project):
    line = ["--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", 2, "--no-python", BIN / "luigi"]
    done = command("torchrun", *line, *project.luigi_line(seed=1, cider_steps=2))
    assert done.returncode == 0, done.stderr
    stages = read(project.out() / "provenance.json")["stages"]
    assert [stages[stage]["notes"]["processes"] for stage in ("train", "reinforce")] == [2, 2]


def test_sigterm_ends_a_team_without_a_leak(project):
    process = project.start("log", devices=2, steps=5000, checkpoint_seconds=0)
    wait_until(lambda: any(project.workdir.glob("cache/train/*.build/checkpoint")))
    members = psutil.Process(process.pid).children()
    process.terminate()
    assert process.wait(30) != 0
    assert_ended(members)
    log = (project.folder / "log").read_text()
    assert "carries on from here" in log
    assert "semaphore" not in log
    assert "Traceback" not in log


def test_a_killed_team_stops_and_resumes(project, tmp_path):
    flags = {"devices": 2, "steps": 100, "checkpoint_seconds": 0, "batch_size": 1}  # so one member often has no pair
    whole = project.copy(tmp_path / "whole")
    assert whole.shell(**flags).returncode == 0

    process = project.start("log", **flags)
    wait_until(lambda: any(project.workdir.glob("cache/train/*.build/checkpoint")))
    members = psutil.Process(process.pid).children()
    process.kill()
    assert_ended(members)
    assert "carrying on from step" in project.shell(**flags).stderr
    assert project.results() == whole.results()


def test_a_failure_in_the_team_is_one_short_message(project):
    assert_short_failure(project.shell(devices=2, learning_rate=1e18), "Lower --learning-rate")


def test_extraction_spreads_over_the_devices(sharded, tmp_path):
    project = Project(tmp_path, **sharded.flags | {"image_size": 128}, data_dir=sharded.data)
    done = project.shell("Features", devices=2)
    assert (done.returncode, done.stderr.count("features: resnet18 on cpu")) == (0, 2)
    assert len(project.shards()) == len(sharded.shards())
