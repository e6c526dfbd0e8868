import json
import shutil

import numpy as np
import pytest
from PIL import Image

from r3net import Captioner, R3NetError
from r3net.artifacts.predictions import read_predictions
from tests.support import command, edit_json, flip_byte, read, sides


@pytest.fixture
def model(learnt, tmp_path):
    return shutil.copytree(learnt.out() / "model", tmp_path / "a copied model")


def test_a_copied_model_says_what_the_decode_stage_said(learnt, model):
    captioner, decoded = Captioner.load(model, device="cpu"), read_predictions(learnt.entry("decode"))
    pairs = [sides(learnt, f"test{number}") for number in range(10)]
    assert [caption.text for caption in captioner.caption_pairs(pairs * 4)] == decoded.captions * 4
    caption = captioner.caption(*map(Image.open, pairs[1]))
    np.testing.assert_allclose([caption.attention_before, caption.attention_after], decoded.attention[1], atol=1e-5)
    assert set(list(caption.skeleton)[:2]) <= set(caption.text.split())


def test_the_command_prints_the_caption_alone_and_draws_a_figure(learnt, model, tmp_path, r3net):
    before, after = sides(learnt, "test1")
    Image.open(after).resize((80, 50)).save(tmp_path / "wider.png")
    said = r3net("caption", before, tmp_path / "wider.png", "--model", model, "--figure", tmp_path / "figure.png")
    assert said == "a red square has appeared\n"
    assert Image.open(tmp_path / "figure.png").size == (1288, 640)
    assert np.shape(json.loads(r3net("caption", "--json", before, after, "--model", model))["attention_after"]) == (
        4,
        4,
    )


def test_a_list_of_pairs_is_streamed_and_a_bad_row_costs_only_itself(learnt, model, tmp_path, r3net):
    lines = r3net("caption", "--pairs", learnt.data / "pairs.csv", "--model", model).splitlines()
    assert len(lines) == 60
    line = json.loads(lines[1])
    assert list(line)[:4] == ["id", "before", "after", "caption"]
    assert set(list(line)[4:]) == {
        *("change_probability", "unfamiliar", "regions"),
        *("changed", "verdict", "score", "changes", "hidden", "compared", "warnings"),
    }
    assert list(line.values())[:4] == ["train1", "train1_a.png", "train1_b.png", "a red square has appeared"]

    before, after = sides(learnt, "test2")
    (tmp_path / "list.csv").write_text(f"before;after\ngone.png;{after}\n;{after}\n{before};{after}\n")
    done = command("r3net", "caption", "--pairs", tmp_path / "list.csv", "--model", model)
    gone, empty, sound = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, sound["caption"]) == (1, "a green square has appeared")
    assert "no such file" in gone["error"]
    assert '"before" is empty' in empty["error"]
    assert "line 2" in done.stderr


def test_other_backbone_weights_are_refused(model, random_weights):
    with pytest.raises(R3NetError, match="trained on other backbone weights"):
        Captioner.load(model, weights=random_weights("resnet18"))


def test_a_model_trained_on_a_local_weights_file_carries_them(project, tmp_path, random_weights):
    weights = random_weights("resnet18", ".pth")
    project.run(weights=weights, beam_size=3)
    weights.unlink()
    model, expected = (project.out() / "model").rename(tmp_path / "model"), read(project.out() / "captions.json")[1]
    shutil.rmtree(project.workdir)
    assert {path.suffix for path in model.iterdir()} == {".json", ".safetensors", ".md"}
    assert Captioner.load(model).caption(*sides(project, "test1")).text == expected["caption"]
    flip_byte(model / "backbone.safetensors")
    with pytest.raises(R3NetError, match="not the weights"):
        Captioner.load(model)


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda model: flip_byte(model / "model.safetensors"), "damaged"),
        (lambda model: (model / "vocabulary.json").unlink(), "lacks vocabulary.json"),
        (lambda model: edit_json(model / "config.json", lambda config: config.update(format=99)), "Upgrade r3net"),
        (
            lambda model: edit_json(model / "config.json", lambda c: c["model"].update(variant="x")),
            "neither built in nor installed",
        ),
        (lambda model: flip_byte(model / "familiarity.safetensors"), "damaged"),
        (lambda model: (model / "phrases.safetensors").unlink(), "damaged"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_broken_model_folder_is_explained(model, damage, words):
    damage(model)
    with pytest.raises(R3NetError, match=words):
        Captioner.load(model)


def test_the_model_card_has_data_settings_and_scores(model):
    card = (model / "README.md").read_text()
    assert all(words in card for words in ("40 training", "| steps | 150 |", "| all | 10 | 100.0 | – | 100.0 |"))


def test_a_repo_id_is_fetched_from_the_hub(learnt, model, monkeypatch):
    asked = []
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda repo, **_: asked.append(repo) or model)
    assert Captioner.load("someone/squares").caption(*sides(learnt, "test1")).text == "a red square has appeared"
    assert asked == ["someone/squares"]
