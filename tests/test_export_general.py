"""The general model, and inspection, as exports."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.cli import main
from r3net import Captioner, R3NetError
from r3net.predictors.general.encoders import Encoders, load_encoders
from r3net.runtime.onnx import thread_count
from tests.support import ROOT, command, flip_byte

slow = pytest.mark.slow
PAIR = [ROOT / "docs/before.png", ROOT / "docs/after.png"]
NAME = "green traffic bollard"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Made with a zone and a name, and then moved away from the zone's file."""
    folder = tmp_path_factory.mktemp("general")
    ImageDraw.Draw(zone := Image.new("L", Image.open(PAIR[1]).size)).rectangle((0, 0, zone.width // 2, 9999), 255)
    zone.save(folder / "left.png")
    flags = ["--ignore", str(folder / "left.png"), "--look-for", f"box,{NAME}", "--sensitivity", "0.6"]
    assert main(["export", str(folder / "out"), *flags]) == 0
    (folder / "left.png").unlink()
    return (folder / "out").rename(folder / "moved away")


@slow
def test_an_export_keeps_its_controls_and_finds_what_torch_finds(exported):
    ours = Captioner.load(exported)
    said = ours.caption(*PAIR)
    assert (ours.controls.sensitivity, said.compared) == (0.6, pytest.approx(0.5, abs=0.02))
    theirs = Captioner.load(ignore=ours.controls.ignore, look_for=["box", NAME], sensitivity=0.6).caption(*PAIR)
    assert said.changed
    assert said.text == theirs.text
    assert Captioner.load(exported, sensitivity=0.2).controls.sensitivity == 0.2


@slow
def test_the_exported_networks_take_any_grid_and_layer(exported):
    image, both = np.asarray(Image.open(PAIR[1]).convert("RGB")), (load_encoders(exported), Encoders("cpu", "fp32"))
    for grid in ((2, 40), (7, 5)):
        ours, theirs = (encoders.patches([image, image[::-1]], grid, (12, 3)) for encoders in both)
        assert (ours * theirs).sum(-1).mean((2, 3)).min() > 0.98
    ours, theirs = (encoders.crops([image], 8) for encoders in both)
    assert (ours * theirs).sum() > 0.99


@slow
def test_a_damaged_export_is_refused(exported, tmp_path):
    for name in ("dino.onnx", "dino.onnx_data"):
        flip_byte(shutil.copytree(exported, tmp_path / name, ignore=shutil.ignore_patterns("siglip*")) / name)
        with pytest.raises(R3NetError, match=f"{name} is missing or damaged"):
            Captioner.load(tmp_path / name).caption(*PAIR)


@slow
def test_an_export_installs_small_and_captions_with_no_torch_and_no_telemetry(exported, tmp_path):
    programs, home = tmp_path / "env/bin", tmp_path / "home"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    alone = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "ORT_DISABLE_TELEMETRY")}
    install = [programs / "pip", "install", "-qr", exported / "requirements.txt", "-c", ROOT / "constraints.txt"]
    subprocess.run(install, cwd=tmp_path, env=alone, check=True)
    files = [*programs.parent.rglob("*"), *exported.rglob("*")]
    assert sum(file.lstat().st_size for file in files if file.is_file()) <= 700e6
    assert not [*programs.parent.glob("lib/*/site-packages/torch"), *programs.glob("luigi"), *programs.glob("spacy")]

    home.mkdir()
    alone |= {"HOME": str(home), "HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1,1"}

    def run(*line):
        return subprocess.run(line, cwd=tmp_path, env=alone, capture_output=True, text=True)

    line = [programs / "r3net", "caption", *PAIR]
    done = run(*line, "--model", exported, "--mask", "mask.png", "--figure", "figure.png", "--json")
    assert json.loads(done.stdout or "{}").get("caption") == Captioner.load(exported).caption(*PAIR).text, done.stderr
    assert "Export again, with that name" in run(*line, "--model", exported, "--look-for", "purple zeppelin").stderr
    assert "needs torch" in run(*line).stderr
    Image.open(PAIR[1]).rotate(20).save(tmp_path / "turned.png")  # its black corners are looked at for a border
    assert run(*line[:3], "turned.png", "--model", exported).returncode == 0
    kept = [path for path in home.rglob("*") if path.is_file()]  # onnxruntime's telemetry would keep an identifier
    assert all(path.is_relative_to(home / ".cache/r3net") for path in kept)


@slow
def test_an_exported_inspection_needs_no_good_images(tmp_path, r3net):
    rng, part = np.random.default_rng(0), np.asarray(Image.open(PAIR[0]).convert("RGB"))
    (good := tmp_path / "good").mkdir()
    images = [Image.fromarray(rng.normal(part, 2).clip(0, 255).astype(np.uint8)) for _ in range(6)]
    ImageDraw.Draw(images[5]).ellipse((30, 30, 60, 60), "black")
    for number, image in enumerate(images):
        image.save((good if number < 4 else tmp_path) / f"{number}.png")
    r3net("export", "--normal", good, tmp_path / "out")
    shutil.rmtree(good)
    assert sum(file.stat().st_size for file in (tmp_path / "out").iterdir()) < 45e6
    sound, stained = map(Captioner.load(tmp_path / "out").inspect, images[4:])
    assert stained.changed
    assert stained.mask[45, 45]
    assert stained.score > 2 * sound.score
    assert json.loads(r3net("caption", "--model", tmp_path / "out", tmp_path / "5.png", "--json"))["changed"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--weights", "w.pth"], "are for a trained model"),
        (["--model", ROOT / "tests/fixtures/export1/model", "--look-for", "car"], "--look-for is for the general"),
        (["--normal", "no such folder"], "is not a folder"),
        (["--false-alarms", "0.1"], "--false-alarms is for --normal"),
        (["--ignore", "1,2,3"], "neither a file nor a box"),
        (["--min-area", "big"], "--min-area can't be big"),
    ],
)
def test_wrong_flags_are_refused_and_nothing_is_written(tmp_path, r3net, flags, cause):
    assert cause in r3net("export", tmp_path / "out", *flags, status=1)
    assert not any(tmp_path.iterdir())


def test_a_folder_of_the_users_is_not_replaced(tmp_path, r3net):
    (tmp_path / "settings.json").write_text("mine")
    assert "not empty" in r3net("export", tmp_path, status=1)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(
    ("value", "threads"), [("1,1", 1), (" 3 , 2", 3), ("2", 2), ("", 4), ("0", 4), ("-1", 4), ("all", 4), ("999", 4)]
)
def test_any_omp_num_threads_gives_a_thread_count(monkeypatch, value, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(4), raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert thread_count() == threads


def test_the_library_turns_telemetry_off_and_leaves_the_environment_as_it_was(tmp_path):
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
seen = []
sys.addaudithook(lambda event, about: event == "import" and about[0] == "onnxruntime" and seen.append(dict(os.environ)))
from r3net.runtime.onnx import load_onnxruntime
load_onnxruntime()
print(seen[0]["ORT_DISABLE_TELEMETRY"], "ORT_DISABLE_TELEMETRY" in os.environ)
"""
    assert command("python", "-c", program, cwd=tmp_path).stdout == "1 False\n"
