"""A researcher's own model and dataset."""

import json
import shutil
import warnings
from contextlib import nullcontext
from itertools import count
from types import SimpleNamespace

import luigi
import pytest
import torch

from pipeline import Predict
from r3net import Captioner, R3NetError
from r3net.model.settings import DataShape
from r3net.registry.names import VARIANTS
from r3net.registry.trial import try_variant
from r3net.registry.variants import Variant
from r3net.training.replay import WAITED, Replayed
from r3net.training.trainer import Trainer
from tests.plugins import CROSS, line_of, write_plugin
from tests.support import ROOT, Project, assert_short_failure, edit_json, edit_text, read, sides, squares
from tests.test_export import assert_alike

SHAPE = DataShape(16, 3, 4, 20, 5, 9)


@pytest.fixture(scope="module")
def trained(learnt, tmp_path_factory):
    project = learnt.copy(tmp_path_factory.mktemp("plugin"))
    file = write_plugin(project.folder)
    del project.flags["feature_dropout"]
    project.flags |= {"variant": f"{file}:Mine", "dataset": f"{file}:read", "averaging": 0.1, "steps": 100}
    assert "features" not in project.run()
    return project


@pytest.fixture
def mine(trained, tmp_path):
    project = trained.copy(tmp_path / "moved")
    project.file = project.folder / "mine.py"
    project.flags |= {"variant": f"{project.file}:Mine", "dataset": f"{project.file}:read"}
    return project


def captions(project):
    return [row["caption"] for row in read(project.out() / "captions.json")]


def test_it_learns_with_every_decoding_and_its_card_is_its_own(mine, learnt):
    assert captions(mine) == captions(learnt)
    assert "R3Net" not in (card := (mine.out() / "model/README.md").read_text())
    assert "--variant mine.py:Mine" in card
    assert "loss/small" in (mine.out() / "train.log").read_text()
    assert read(mine.out() / "scores.json")["diagnostics"]["calibration"]["error"] < 0.3
    for flags in ({"beam_size": 3}, {"beam_size": 3, "consensus": True}):
        assert mine.run(**flags) - {"score"} == {"decode"}
        assert [text.split()[-4:] for text in captions(mine)] == [text.split()[-4:] for text in captions(learnt)]
    assert mine.run(cider_steps=2) - {"decode", "score"} == {"reinforce", "calibrate"}


def test_only_what_it_reaches_retrains_it_and_no_other_variant(mine, learnt, r3net):
    assert mine.run() == set()  # though the file has moved
    edit_text(mine.file, "def read(folder):", "# a comment\ndef read(folder):\n    len([])")
    edit_text(mine.file, "cumsum(1)", "cumsum(-2)")
    edit_text(mine.folder / "layers.py", "return 1", "return 2")
    assert mine.run() == set()
    mine.run(steps=2)
    edit_text(mine.folder / "layers.py", "nn.ReLU()", "nn.GELU()")
    assert "variant code changed" in r3net("status", *mine.arguments(steps=2))
    assert "train" in mine.run(steps=2)
    assert "train" in mine.run(steps=2, options='{"size": 8}')
    assert read(mine.out() / "model/config.json")["model"]["options"] == {"size": 8}
    assert Project(mine.folder, **learnt.flags).run() == set()


REACHES = {
    "a star": ("from layers import *", "block"),
    "a relative import": ("from .layers import block", "block"),
    "a package": ("import parts.deep", "parts.deep.block"),
    "getattr": ("import layers", "getattr(layers, 'bl' + 'ock')"),
    "globals": ("from layers import block", "globals()['bl' + 'ock']"),
    "a registry": ("import filled\nfrom table import TABLE", "TABLE[0]"),
}


@pytest.mark.parametrize("way", REACHES)
def test_code_counts_however_it_is_reached(tmp_path, way):
    file, (imports, name) = write_plugin(tmp_path), REACHES[way]
    (tmp_path / "parts").mkdir()
    shutil.copy(tmp_path / "layers.py", tmp_path / "parts/deep.py")
    (tmp_path / "table.py").write_text("TABLE = []\ndef register(one):\n    TABLE.append(one)\n")
    filled = (
        (tmp_path / "layers.py").read_text().replace("def block", "from table import register\n@register\ndef block")
    )
    (tmp_path / "filled.py").write_text(filled)
    edit_text(file, "from layers import block", imports)
    edit_text(file, "= block(", f"= {name}(")
    variant = Variant(f"{file}:Mine")
    before = variant.code(), type(variant.build({}, SHAPE).project[1])
    for module in ("layers.py", "parts/deep.py", "filled.py"):
        edit_text(tmp_path / module, "ReLU", "GELU")
    assert (variant.code() != before[0], before[1]) == (True, torch.nn.ReLU)
    assert isinstance(variant.build({}, SHAPE).project[1], torch.nn.GELU)


def test_two_plugins_each_get_the_module_beside_them(tmp_path):
    files = [write_plugin(tmp_path / name) for name in "ab"]
    edit_text(tmp_path / "b/layers.py", "ReLU", "Tanh")
    assert [type(Variant(f"{file}:Mine").build({}, SHAPE).project[1]).__name__ for file in files] == ["ReLU", "Tanh"]


def test_a_folder_runs_no_code_and_edited_code_is_warned_of(mine, r3net, capsys, monkeypatch):
    model, pair = mine.out() / "model", sides(mine, "test1")
    monkeypatch.chdir(mine.folder)
    assert "--variant mine.py:Mine" in r3net("caption", *pair, "--model", model, status=1)
    assert r3net("caption", *pair, "--model", model, "--variant", "mine.py:Mine") == captions(mine)[1] + "\n"
    said = []
    monkeypatch.setattr("r3net.registry.variants.logger.warning", said.append)
    Captioner.load(model, variant="mine:Mine")
    assert not said
    edit_text(mine.file, "after - before", "before - after")
    Captioner.load(model, variant="mine.py:Mine")
    assert "not the code that the model" in said[0]
    edit_json(model / "config.json", lambda config: config["model"].update(variant="antigravity:fly"))
    edit_json(model / "settings.json", lambda stored: stored["settings"].update(variant="mine.py:Mine"))
    with pytest.raises(R3NetError, match="neither built in nor installed"):
        Captioner.load(model)


def test_a_package_may_register_short_names(mine, tmp_path, monkeypatch):
    about = mine.folder / "mine-1.0.dist-info"
    about.mkdir()
    (about / "METADATA").write_text("Name: mine\nVersion: 1.0\n")
    (about / "entry_points.txt").write_text("[r3net.variants]\ngru = mine:Mine\n[r3net.datasets]\nrows = mine:read\n")
    monkeypatch.syspath_prepend(mine.folder)
    mine.run(variant="gru", dataset="rows", steps=2)
    assert Captioner.load(mine.out()).caption(*sides(mine, "test1")).text == captions(mine)[1]


def test_evaluate_predict_and_fine_tuning_take_the_variant_again(mine, tmp_path):
    other, model = Project(tmp_path), {"model": mine.out() / "model", "variant": mine.flags["variant"]}
    other.flags = {"dataset": "custom", "name": "run", "data_dir": mine.data, "metrics": "cider"}
    assert "--variant mine.py:Mine" in other.error("Evaluate", model=model["model"])
    other.run("Evaluate", **model)
    assert captions(other) == captions(mine)
    before, after = sides(mine, "test1")
    flags = {name: str(value) for name, value in model.items()}
    assert luigi.build([Predict(before=before, after=after, workdir=tmp_path, **flags)], local_scheduler=True)
    assert json.loads((tmp_path / "predict/captions.jsonl").read_text())["caption"] == captions(mine)[1]
    mine.edit_rows(lambda rows: rows["train1"].update(caption="zebras zebras zebras"))
    mine.run(name="tuned", init_from=model["model"], steps=1, learning_rate=1e-6)
    assert read(mine.out("tuned") / "captions.json") == read(mine.out() / "captions.json")


def test_it_carries_on_from_a_checkpoint_to_the_same_model(mine, tmp_path, monkeypatch):
    flags, whole = {"steps": 20, "checkpoint_seconds": 0}, mine.copy(tmp_path / "whole")
    whole.run(**flags)
    calls, learn = count(1), Trainer.step
    monkeypatch.setattr(Trainer, "step", lambda *given: 1 / 0 if next(calls) == 12 else learn(*given))
    assert "ZeroDivisionError" in mine.error(**flags)
    mine.run(**flags)
    assert next(calls) == 23
    assert mine.results()["model/model.safetensors"] == whole.results()["model/model.safetensors"]


MISTAKES = [  # an edit, the line that is named, and the message
    ("import csv", "import csv as", "import csv", "invalid syntax"),
    ("import csv", "import nowhere", "nowhere", "No module named 'nowhere'"),
    ("import block", "import blocks", "import blocks", "cannot import name 'blocks' from 'layers'"),
    ("class Mine(CaptionModel)", "class Mine(nn.Module)", "class Mine", "subclass of r3net.plugins.CaptionModel"),
    ("    @dataclass(frozen=True)\n", "", "class Settings", "must be a dataclass"),
    ("size: int = 32", "size: int", "@dataclass", "size has no default"),
    ("after - before", "after - befor", "befor)", "NameError"),
    ("block(shape.channels,", "block(1024,", "after - before", "shapes cannot be multiplied"),
    ("return Encoded(memory,", "return dict(memory=memory,", "def encode", "must return Encoded"),
    ("cells.square().mean()", "cells.square()", "def encode", "scalar"),
    ("cells[..., 0].sigmoid()", "cells", "def encode", "attention as"),
    ("encoded.memory)[0])", "encoded.memory)[0]).mT", "def logits", "(pairs, steps, words)"),
    ("self.words(tokens) + encoded", "self.words(tokens.flip(1)) + encoded", "def logits", "causal mask"),
    ("self.words(tokens) + encoded", "self.words(tokens).cumsum(0) + encoded", "def logits", "another's logits"),
    ("def logits", "def logit", "class Mine", "logits is missing"),
]


@pytest.mark.parametrize(("old", "new", "line", "message"), MISTAKES, ids=[one[3] for one in MISTAKES])
def test_a_mistake_is_told_with_its_line(tmp_path, old, new, line, message):
    edit_text(file := write_plugin(tmp_path), old, new)
    with pytest.raises(R3NetError) as caught:
        try_variant(Variant(f"{file}:Mine"), {}, SHAPE)
    assert f"{file}, line {line_of(file, line)}:" in str(caught.value)
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("name", [*VARIANTS, f"{ROOT}/examples/cross.py:Cross"])
def test_the_built_in_variants_and_the_example_pass_the_same_trial(name):
    try_variant(Variant(name), {}, DataShape(64, 4, 4, 20, 5, 9))
    assert len(CROSS.splitlines()) < 60


def test_a_wrong_cache_is_found(tmp_path):
    try_variant(variant := Variant(f"{write_plugin(tmp_path)}:Cached"), {}, SHAPE)
    edit_text(tmp_path / "mine.py", "seen.sum(1)", "seen.mean(1)")
    with pytest.raises(R3NetError, match="decoding_step differs from logits"):
        try_variant(variant, {}, SHAPE)


def test_mistakes_show_before_any_features(tmp_path):
    project, file = Project(tmp_path, variant="mine.py:Mine"), write_plugin(tmp_path)
    squares(project.data)
    edit_text(file, "block(shape.channels,", "block(1024,")
    assert_short_failure(project.shell(), f"mine.py, line {line_of(file, 'after - before')}:")
    assert not project.shards()
    project.flags["variant"] = f"{file}:Mine"
    assert "Did you mean size?" in project.error(options='{"sise": 8}')
    assert "size can't be '8'" in project.error(options='{"size": "8"}')
    assert "has no setting width" in project.error(width=8)
    assert "single quotes" in project.error(options="{size: 8}")
    assert "Did you mean Mine?" in project.error(variant=f"{file}:mine")
    assert "FILE.py:NAME" in project.error(variant=file)
    assert "has no setting size" in project.error(variant="rrm", options='{"size": 8}')


def test_a_readers_mistakes_are_told_with_their_line(tmp_path):
    file = write_plugin(tmp_path)
    squares((project := Project(tmp_path, dataset=f"{file}:read")).data)
    source, place = file.read_text(), f"mine.py, line {line_of(file, 'return [Pair')}:"
    for old, new, message in [
        ('r["after"]', 'r["afterwards"]', f"{place} KeyError"),
        ('[r["caption"]]', "[7]", f"{place} TypeError: a pair's captions"),
        ('r["split"]', '"trian"', "Did you mean train?"),
        ("return [Pair(", "return [dict(id=r) or Pair(", "must give r3net.plugins.Pair"),
        ('r["after"]', 'r["after"] + "x"', "can't be used"),
    ]:
        file.write_text(source.replace(old, new))
        assert message in project.error("Ingest")


def test_the_example_reader_reads_its_layout(tmp_path):
    project, splits = Project(tmp_path, dataset=f"{ROOT}/examples/reader.py:read"), {}
    for row in squares(project.data):
        splits.setdefault(row["split"], {})[row["id"]] = [row["caption"]]
        for side in ("before", "after"):
            (project.data / side).mkdir(exist_ok=True)
            (project.data / row[side]).rename(project.data / side / f"{row['id']}.png")
    for split, rows in splits.items():
        (project.data / f"{split}.json").write_text(json.dumps(rows))
    project.run()
    assert read(project.out() / "references.json")["annotations"][1]["caption"] == "a red square has appeared"


@pytest.mark.parametrize("fault", ["waits", "is refused"])
def test_a_step_that_cannot_be_captured_runs_without_a_graph_and_says_so(monkeypatch, capsys, fault):
    """CUDA is mocked. `test_cuda.py` has the real thing."""
    capture = SimpleNamespace(is_on=False)

    class Capturing:
        def __enter__(self):
            capture.is_on = True

        def __exit__(self, *_):
            capture.is_on = False

    def work(value):
        if fault == "waits":
            warnings.warn(WAITED, stacklevel=1)
        if capture.is_on:
            raise RuntimeError("operation not permitted when stream is capturing")
        return 2 * value[0]

    for name in ("graph_pool_handle", "CUDAGraph", "get_sync_debug_mode", "set_sync_debug_mode", "current_stream"):
        monkeypatch.setattr(torch.cuda, name, lambda *_: None)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "graph", lambda *_, **__: Capturing())
    replayed = Replayed(work)
    with warnings.catch_warnings(action="ignore"):
        assert [int(replayed((torch.tensor(number),))) for number in range(4)] == [0, 2, 4, 6]
    assert (said := capsys.readouterr().err).count("trains without one") == 1
    assert ("test_plugins.py, line" if fault == "waits" else "not permitted") in said


@pytest.mark.slow
def test_it_trains_on_several_devices(mine):
    assert mine.shell(devices=2, steps=100, seed=1, cider_steps=1).returncode == 0
    assert read(mine.entry("train") / "manifest.json")["notes"]["processes"] == 2
    assert read(mine.out() / "scores.json")["all"]["CIDEr"] > 500


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Mine", "Cached", "Cross", "Cross with no hint"])
def test_its_export_needs_no_plugin(mine, tmp_path, r3net, name):
    if name.startswith("Cross"):
        mine.file.write_text(CROSS.replace(", tgt_is_causal=True", "") if "hint" in name else CROSS)
    mine.run(variant=(variant := f"{mine.file}:{name.split()[0]}"), dataset="custom", steps=30)
    r3net("export", "--model", mine.out(), "--variant", variant, tmp_path / "out")
    pairs = [sides(mine, f"test{number}") for number in range(4)]
    assert_alike(mine.out(), tmp_path / "out", pairs, variant=variant, beam_size=3)
    mine.file.unlink()
    assert [said.text for said in Captioner.load(tmp_path / "out").caption_pairs(pairs)] == captions(mine)[:4]
