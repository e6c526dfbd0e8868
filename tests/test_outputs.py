"""The one rule for outputs: whole or not at all, and never over a file that r3net did not make."""

import json
import os
import resource
import shutil
import signal
import subprocess

import numpy as np
import pytest
from PIL import Image

from r3net import Captioner, R3NetError
from r3net.artifacts.saving import save
from r3net.artifacts.seal import is_sealed
from tests.support import BIN, ROOT, command, paint, wait_until, write_raster

MODEL = ROOT / "tests/fixtures/export1/model"  # it starts without torch


def tree(folder):
    return {path.relative_to(folder): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def here(tmp_path, monkeypatch):
    for name in ("x", "y"):
        for seed, side in enumerate(("before", "after", "mask")):
            paint(tmp_path / side / f"{name}.png", seed, "red" if seed else None)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def refusal(here, r3net, monkeypatch):
    """The error of a command that must stop before it loads the model, and touch nothing."""

    def run(*arguments):
        files = tree(here)
        with monkeypatch.context() as patch:
            patch.delattr(Captioner, "load")
            said = r3net(*arguments, "--model", MODEL, status=1)
        assert tree(here) == files
        return said

    return run


def test_a_users_masks_are_kept_under_any_spelling(here, refusal):
    assert "mask/x.png exists" in refusal("caption", "before", "after", "--masks", "mask")
    (here / "pairs.csv").write_text("before,after,mask\nbefore/x.png,after/x.png,mask\\x.png\n")
    assert "would replace the input" in refusal("caption", "--pairs", "pairs.csv", "--masks", "mask")
    for link in (os.link, os.symlink):
        link(here / "after/x.png", name := f"{link.__name__}.png")
        assert "would replace the input" in refusal("caption", "before/x.png", "after/x.png", "--figure", name)


def test_outputs_that_collide_or_cannot_be_written_stop_the_command_at_once(refusal):
    pair = ("caption", "before/x.png", "after/x.png")
    assert "replace each other" in refusal(*pair, "--mask", "x.png", "--figure", "./X.png")
    assert "could not be written" in refusal(*pair, "--mask", "mask/x.png/below.png")
    assert "replace each other" in refusal("caption", "before", "after", "--masks", "out", "--figures", "out/")


def test_its_own_output_is_replaced_until_someone_edits_it(here, r3net, refusal):
    line = ("caption", "before", "after", "--masks", "found")
    assert r3net(*line, "--model", MODEL) == r3net(*line, "--model", MODEL)
    Image.open("found/x.png").rotate(90).save("found/x.png")
    assert "edited since" in refusal(*line)


@pytest.mark.parametrize("ending", [".png", ".jpg", ".webp", ".tif", ".geojson"])
def test_a_seal_leaves_a_file_as_readable_as_it_was(tmp_path, ending):
    plain, sealed = tmp_path / f"plain{ending}", tmp_path / f"sealed{ending}"
    if ending == ".geojson":
        plain.write_text('{"a": [1]}\n')
    else:
        Image.effect_noise((20, 10), 50).save(plain)
    save(sealed, plain.read_bytes())
    load = (lambda path: json.loads(path.read_text())) if ending == ".geojson" else Image.open
    assert np.array_equal(load(sealed), load(plain))
    assert (is_sealed(sealed), is_sealed(plain)) == (True, False)


def test_python_follows_the_same_rule(here):
    files = tree(here)
    with pytest.raises(R3NetError, match="r3net did not write it"):
        Captioner.load(MODEL).caption("before/x.png", "after/x.png").save_mask("mask/x.png")
    assert tree(here) == files


def test_a_timeline_keeps_other_files_in_its_folder_and_its_own_stills(here, r3net):
    stills = shutil.copytree("after", here / "out/timeline-pictures")
    shutil.copy("before/x.png", stills / "a.png")
    files, flags = tree(stills), ("--out", "out", "--model", MODEL)
    for source in (stills, "after", "after"):
        r3net("timeline", source, *flags)
        assert tree(stills).items() >= files.items()
    (here / "out/events.jsonl").write_text("my notes\n")
    assert "out/events.jsonl" in r3net("timeline", stills, *flags, status=1)
    assert (here / "out/events.jsonl").read_text() == "my notes\n"


@pytest.mark.parametrize(("flag", "name"), [("--geojson", "c.geojson"), ("--mask", "c.tif"), ("--figure", "c.png")])
def test_a_write_that_finds_no_room_keeps_the_last_good_file_and_names_it(here, r3net, flag, name):
    for side in ("before", "after"):
        write_raster(here / f"{side}.tif", np.asarray(Image.open(f"{side}/x.png")).transpose(2, 0, 1))
    line = ("caption", "before.tif", "after.tif", "--model", MODEL, flag, name)
    r3net(*line)
    files = tree(here)
    done = command("r3net", *line, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (40, 40)))
    assert (done.returncode, tree(here)) == (1, files)
    assert done.stderr.splitlines()[-1].startswith(f"ERROR: {name} was not written: the disk is full")
    assert "gc" not in done.stderr.split()


@pytest.mark.parametrize("stop", [signal.SIGHUP, signal.SIGKILL])
def test_a_stopped_draft_leaves_nothing_once_the_next_has_run(here, r3net, stop):
    names = set(os.listdir(here))
    (here / "many.csv").write_text("before,after\n" + "before/x.png,after/x.png\n" * 5000)
    line = [BIN / "r3net", "caption", "--pairs", "many.csv", "--model", MODEL, "--draft", "draft"]
    # Nobody reads its lines, so it waits in the middle of its work.
    with subprocess.Popen(line, stdout=subprocess.PIPE, preexec_fn=lambda: signal.signal(1, signal.SIG_DFL)) as process:
        wait_until(lambda: list(here.glob(".*/content/after/*")))
        process.send_signal(stop)
        process.stdout.read()
    assert not (here / "draft").exists()
    assert bool(list(here.glob(".*"))) == (stop == signal.SIGKILL)
    r3net("caption", "before", "after", "--model", MODEL, "--draft", "draft")
    assert set(os.listdir(here)) == names | {"many.csv", "draft"}
