"""`--variant transformer`, and the training that fits itself to the data."""

import pytest
import torch
from luigi.task_register import Register

from pipeline.flags.options import FLAGS, resolve
from pipeline.planning.plan import Plan
from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.pairs import Pair, read_pairs
from r3net.model.interface import ImagePairs
from r3net.model.settings import DataShape
from r3net.predictors.trained.networks import torch_graphs
from r3net.registry.trial import try_variant
from r3net.registry.variants import Variant
from r3net.tasks.reinforce.teacher import consensus_captions
from r3net.tasks.report.warnings import warnings
from r3net.training.data import load_training_data
from r3net.training.phrases import no_change_captions
from r3net.training.settings import TrainSettings
from tests.support import Project, read, scattered, squares

LUIGIS = ("core", "scheduler", "worker", "retcode", "email", "execution_summary", "sendgrid", "smtp", "batch_email")
SHAPE = DataShape(12, 5, 7, words=20, skeleton_words=4, steps=9)


@pytest.mark.parametrize("options", [{}, {"width": 12, "heads": 3, "depth": 1}])
def test_its_cached_steps_agree_with_its_logits_on_a_grid_that_is_not_even(options):
    try_variant(Variant("transformer"), options, SHAPE)


def test_a_pairs_captions_share_its_memory_and_not_each_others_words():
    network = Variant("transformer").build({}, SHAPE).eval()
    encoded = network.encode_images(ImagePairs(torch.randn(4, 35, 12), torch.arange(2), torch.arange(2, 4)))
    tokens = torch.randint(4, 20, (6, 5))
    torch.testing.assert_close(network.logits(encoded, tokens), network.logits(encoded.repeated(3), tokens))


@pytest.fixture
def training(photo):
    flags = {"data_dir": photo.data, "workdir": photo.workdir} | photo.flags
    job = Plan(resolve({name: str(value) for name, value in flags.items()})).steps["reinforce"].job
    return job, load_training_data(job, TrainSettings(batch_size=40, self_pairs=0.3), torch.device("cpu"))


def test_masks_reach_the_loss_as_cells_and_a_self_pair_has_none(photo, training):
    job, data = training
    data.add_marks(job, Variant("transformer").build({}, DataShape(8, 4, 4, 9, 2)))
    batch = data.sampler.at(0)
    assert (batch.targets.marked.amax(1) > 0).tolist() == batch.targets.changed.bool().tolist()
    assert any(before == after for before, after in batch.images)


def test_only_changed_pairs_are_taught_a_consensus_caption_and_it_is_theirs(photo, training):
    job, data = training
    trained = read_bundle(photo.entry("train"))
    graphs = torch_graphs(trained, torch.device("cpu"), Variant("transformer"))
    taught = consensus_captions(trained, graphs, data, photo.data)
    assert sorted(taught) == data.sampler.changed.nonzero().ravel().tolist()
    said = {row: " ".join(trained.vocabulary.words[token] for token in tokens) for row, tokens in taught.items()}
    assert sum(text in data.sampler.captions[row] for row, text in said.items()) > 0.9 * len(said)
    assert read(photo.entry("reinforce") / "history.json")["step"] == 30


def test_more_pairs_get_more_steps_and_masks_alone_no_teaching(tmp_path):
    def plan(name, **flags):
        return Plan(resolve({"dataset": "custom", "data_dir": str(tmp_path / name), "workdir": str(tmp_path), **flags}))

    squares(tmp_path / "few"), squares(tmp_path / "many", train=400), scattered(tmp_path / "masks", "masks")
    plans = plan("few"), plan("many"), plan("many", steps="7")
    assert [one.steps["train"].job.recipe.settings["steps"] for one in plans] == [300, 430, 7]
    assert ["reinforce" in one.steps for one in (plans[0], plan("masks"), plan("few", consensus_teaching="0"))] == [
        1,
        0,
        0,
    ]


@pytest.mark.parametrize(("ciders", "is_said"), [([1, 2, 3], True), ([1, 3, 2], False), ([3, 3], False)])
def test_a_best_last_step_is_said(photo, ciders, is_said):
    history = {"step": 90, "validations": [{"validation/CIDEr": cider} for cider in ciders]}
    said = warnings(read_pairs(photo.entry("ingest")), None, read(photo.out() / "scores.json"), history)
    assert any("best at the last step, 90" in text for text in said) == is_said


def test_tiles_lose_their_captions_and_so_their_teaching(tmp_path):
    project = Project(tmp_path, variant="transformer", tile=32, steps=2, region_steps=2, preset="small")
    scattered(project.data, "captions", "masks")
    assert "reinforce" not in project.run()


def test_a_caption_of_a_change_is_not_learned_as_a_denial_for_its_empty_mask():
    said = ["nothing has changed", "a road is built", "a road is built"]
    pairs = [Pair(str(row), "train", "a", "b", [text], boxes=[]) for row, text in enumerate(said)]
    assert no_change_captions(pairs) == ("nothing has changed",)


def test_luigi_takes_no_flag_for_the_start_of_its_own():
    """It parses its own before it has imported ours."""
    own = [name if bare else f"{task}_{name}" for task, bare, name, _ in Register.get_all_params() if task in LUIGIS]
    assert not [flag for flag in FLAGS if any(name.startswith(flag) for name in own)]
