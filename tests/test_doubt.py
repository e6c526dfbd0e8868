"""Saying when unsure, and when the scores are not to be trusted."""

import numpy as np
import pytest
import torch
from PIL import Image

from pipeline.cli import main
from r3net import Captioner
from r3net.artifacts.pairs import Dataset, Pair
from r3net.model.settings import END, START
from r3net.predictors.trained.calibration import Calibration, says_change
from r3net.tasks.ingest.leaks import leaks
from r3net.tasks.score.grounding import shuffled_cider
from r3net.tasks.score.statistics import reliability
from r3net.text.no_change import says_no_change
from tests.support import read, sides
from tests.test_model import opinionated, teacher_forced, writer_of


def test_calibration_recovers_known_odds_and_stays_unsure_of_few_pairs():
    rng = np.random.default_rng(0)
    evidence = rng.normal(size=(5000, 2)) * [1, 10]
    odds = 1 / (1 + np.exp(1 - evidence @ [2, 0.1]))
    assert np.abs(Calibration.fit(evidence, rng.random(5000) < odds)(evidence) - odds).max() < 0.05
    parted = np.array([[-9.0, 0], [-9, 0], [9, 0], [9, 0]])
    assert Calibration.fit(parted, parted[:, 0] > 0)(parted) == pytest.approx([0.25, 0.25, 0.75, 0.75], abs=0.01)


@torch.no_grad()
def test_the_odds_of_change_are_those_against_the_no_change_captions():
    network, change = opinionated(0)

    def probability(words):
        tokens = torch.tensor([[START, *words, END]] * 4)
        return teacher_forced(network, change, tokens[:, :-1])[0].gather(2, tokens[:, 1:, None]).sum((1, 2)).exp()

    expected = -(probability([4]) + probability([5, 6])).logit()
    assert says_change(writer_of(network, change), [[4], [5, 6]]) == pytest.approx(
        expected.clamp(-15, 15).numpy(), abs=1e-3
    )


def test_calibration_error_by_hand():
    found = reliability(np.array([0.0, 0.05, 0.95, 1.0, 0.5]), np.array([0, 0, 1, 0, 1]))
    assert found["error"] == pytest.approx((0.05 + 0.95 + 0.5) / 5)
    assert [one["pairs"] for one in found["bins"]] == [2, 1, 2]


def test_strange_images_are_flagged_with_a_warning(learnt, tmp_path, capsys):
    Image.effect_mandelbrot((64, 64), (-2, -1, 1, 1), 50).save(tmp_path / "strange.png")
    before, after = sides(learnt, "test1")
    for second, is_strange in ((after, False), (tmp_path / "strange.png", True)):
        assert Captioner.load(learnt.out() / "model").caption(before, second).unfamiliar is is_strange
        assert main(["caption", str(before), str(second), "--model", str(learnt.out() / "model")]) == 0
        assert ("unlike those that the model was trained on" in capsys.readouterr().err) is is_strange


def test_identical_images_are_never_a_change_even_to_a_model_that_saw_only_changes(project):
    project.edit_rows(lambda rows: [row.update(caption="a spur has appeared", type="") for row in rows.values()])
    project.edit_rows(lambda rows: rows["test1"].update(before="test1_b.png"))
    project.run()
    image = project.data / "train1_b.png"
    said = Captioner.load(project.out() / "model").caption(image, Image.open(image))
    assert (said.text, said.regions, said.mask.any(), said.change_probability) == ("no change", [], False, None)
    assert read(project.out() / "captions.json")[1]["caption"] == "no change"


@pytest.mark.parametrize(
    "caption", ["No change.", "the scene is the same as before", "There is no difference", "nothing changed"]
)
def test_plain_denials_are_known_without_a_type(caption):
    assert says_no_change(caption)
    assert not says_no_change(f"a car left, and otherwise {caption}")


def test_shuffling_costs_captions_that_look_and_spares_one_that_does_not():
    references = [[f"the {colour} car left"] for colour in ("red", "green", "blue", "grey")]
    assert shuffled_cider([group[0] for group in references], references) == 0
    assert shuffled_cider(["the red car left"] * 4, references) == pytest.approx(250)


def test_the_summary_and_the_report_warn_in_plain_words(project, capsys, monkeypatch):
    monkeypatch.setattr("r3net.model.decoding.state.Written.texts", lambda written, _: [""] * len(written.tokens))
    for path in project.data.glob("*.png"):
        Image.open(path).resize((70, 70)).save(path)
    project.run()
    for text in (capsys.readouterr().out, (project.out() / "report.html").read_text()):
        assert "no better than the blind baseline" in text
        assert "too small to tell" in text
        assert "shrunk by more than half for captions, from about 70 pixels to 32" in text


def test_a_split_warns_of_what_it_shares_but_not_of_a_reference_image():
    rows = [("train", "a", "b", "g"), ("val", "b", "a", None), ("test", "b", "c", None), ("test", "x", "y", "g")]
    rows += [(split, "golden", f"{split}{n}", None) for split in ("train", "test") for n in range(4)]
    pairs = [Pair("", split, before, after, [], group=group) for split, before, after, group in rows]
    found = leaks(Dataset(pairs, {name: name for row in rows for name in row[1:3]}))
    shared = ["have their reverse in training", "share an image with training", "are of a group that training has too"]
    assert [warning.split(",")[0] for warning in found] == [f"1 of the 7 held-out pairs {what}" for what in shared]
