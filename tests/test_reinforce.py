import random
from itertools import count

import numpy as np
import pytest
import torch

from r3net.model.decoding.greedy import greedy
from r3net.model.settings import END
from r3net.tasks.score.cider import cider_by_pair
from r3net.text.cider import Cider
from r3net.training.inference import decoder_state
from r3net.training.trainer import Trainer
from tests.support import read
from tests.test_model import opinionated, teacher_forced


@pytest.mark.parametrize("seed", range(5))
def test_the_reward_is_pycocoevalcaps_cider(seed):
    rng = random.Random(seed)

    def say():
        return ("the", *rng.choices("abcde", k=rng.randint(0, 9)))[: rng.choice([0, 20, 20, 20])]

    captions, references = [say() for _ in range(30)], [[say(), say(), ("the",)] for _ in range(30)]
    cider = Cider(references)
    ours = [100 * cider([caption], group)[0] for caption, group in zip(captions, references, strict=True)]
    theirs = cider_by_pair(list(map(" ".join, captions)), [list(map(" ".join, group)) for group in references])
    assert max(ours) > 50
    assert ours == pytest.approx(theirs)


@torch.no_grad()
def test_samples_follow_the_models_probabilities():
    network, change = opinionated(1)
    many = decoder_state(network, change)[np.zeros(5000, int)]
    shares = np.bincount(greedy(many, 1, np.random.default_rng(0)).tokens[:, 0], minlength=7) / 5000
    expected = teacher_forced(network, change, torch.full((4, 1), 2))[0][0, 0, END:].softmax(0)
    assert shares.tolist() == pytest.approx([0] * END + expected.tolist(), abs=0.025)


def test_it_reuses_the_trained_model_and_is_cached(project, r3net):
    before = project.results()
    assert "reinforce will run" in " ".join(r3net("status", *project.arguments(cider_steps=2)).split())
    assert project.run(cider_steps=2) - {"decode", "score"} == {"reinforce", "calibrate"}
    assert "fine-tuning on CIDEr" in (project.out() / "model/README.md").read_text()
    assert project.run(cider_steps=2, beam_size=2) - {"score"} == {"decode"}
    assert project.run(cider_steps=2, cider_learning_rate=0.01) - {"calibrate", "decode", "score"} == {"reinforce"}
    assert project.run(cider_steps=0) == set()
    assert project.results() == before
    assert "Lower --cider-learning-rate" in project.error(cider_steps=20, cider_learning_rate=1e18)


@pytest.mark.slow
def test_it_raises_the_cider_of_a_half_trained_model(learnt, tmp_path):
    project = learnt.copy(tmp_path)
    project.run(name="half", steps=15)
    project.run(steps=15, cider_steps=60, cider_learning_rate=0.002)
    half, tuned = (read(project.out(name) / "scores.json")["all"]["CIDEr"] for name in ("half", "run"))
    assert tuned > half + 50
    history = read(project.entry("reinforce") / "history.json")
    assert history["validations"][0]["step"] == 0
    assert (project.out() / "model/model.safetensors").read_bytes() == (
        project.entry("reinforce") / "model.safetensors"
    ).read_bytes()


def test_both_stages_carry_on_from_a_checkpoint_to_the_same_model(project, tmp_path, monkeypatch):
    flags = {"variant": "r3net_plus", "averaging": 0.5, "weight_decay": 0.1, "cider_steps": 4, "checkpoint_seconds": 0}
    whole = project.copy(tmp_path / "whole")
    whole.run(**flags)
    calls, learn = count(1), Trainer.step

    def falter(self, step, parts):
        if next(calls) in (3, 8):
            raise OSError("the power went")
        return learn(self, step, parts)

    monkeypatch.setattr(Trainer, "step", falter)
    assert [project.error(**flags) for _ in range(2)] == ["OSError: the power went"] * 2
    project.run(**flags)
    assert next(calls) == 11
    assert project.results() == whole.results()
    assert read(project.entry("reinforce") / "history.json") == read(whole.entry("reinforce") / "history.json")


def test_a_self_pair_is_rewarded_by_the_captions_that_it_borrows(project):
    assert "reinforce" in project.run(self_pairs=0.9, captions_per_pair=2, cider_steps=2)
