import pytest
import torch
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pipeline.flags.options import resolve
from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.pairs import Dataset, Pair, read_pairs
from r3net.artifacts.vocabulary import Vocab, read_labels, read_vocabulary
from r3net.model.settings import DataShape
from r3net.predictors.trained.networks import load_network
from r3net.registry.variants import Variant
from r3net.tasks.train.transfer import carry_over
from r3net.training.sampler import Sampler
from r3net.training.settings import TrainSettings
from r3net.training.trainer import Trainer
from tests.support import Project, read, squares


@pytest.mark.parametrize("variant", ["r3net_ssp", "r3net_plus"])
def test_the_model_learns_from_pixels_alone(learnt, tmp_path, variant):
    learnt = learnt.copy(tmp_path)
    learnt.run(variant=variant)
    references = {row["image_id"]: row["caption"] for row in read(learnt.out() / "references.json")["annotations"]}
    assert {row["image_id"]: row["caption"] for row in read(learnt.out() / "captions.json")} == references
    scores = read(learnt.out() / "scores.json")
    assert scores["diagnostics"]["distinct_captions"] == 5
    assert scores["diagnostics"]["blind"]["CIDEr"] < scores["all"]["CIDEr"] / 2


def test_the_paper_preset_is_the_papers_recipe():
    options = resolve({"dataset": "clevr_change"})
    train = options.train
    assert (train.steps, train.batch_size, train.max_words, options.features.backbone) == (10_000, 128, 22, "resnet101")
    assert [train.rate_at(step) for step in (0, 3999, 4000, 8000)] == pytest.approx([1e-3, 1e-3, 1e-4, 1e-5])
    assert train.validation_steps == set(range(1000, 10_001, 1000))
    spot = resolve({"dataset": "spot_the_diff"})
    assert (spot.train.steps, spot.train.batch_size, spot.vocabulary.min_count) == (6000, 64, 2)
    assert spot.variant.variant == "r3net_ssp"


def test_the_small_preset_trains_r3net_plus_and_leaves_the_papers_variants_their_recipe():
    plus, ssp = resolve({"dataset": "demo"}), resolve({"dataset": "demo", "variant": "r3net_ssp"})
    assert (plus.variant.variant, plus.train.batch_size, ssp.train.batch_size) == ("r3net_plus", 8, 16)
    assert plus.features == ssp.features


def test_custom_means_photographs_whatever_the_variant():
    photo = resolve({"dataset": "custom"})
    assert (photo.variant.variant, photo.features.backbone, photo.decode.consensus) == (
        "transformer",
        "dinov2_small",
        True,
    )
    for flags in ({"variant": "r3net_ssp"}, {"weights": "dinov2.safetensors"}):
        assert resolve({"dataset": "custom", **flags}).features == photo.features
    small = resolve({"dataset": "custom", "preset": "small"})
    assert (small.features.backbone, small.features.layers, small.decode.consensus) == ("resnet18", 1, False)


def test_one_reference_image_does_not_make_each_step_the_whole_dataset():
    pairs = [Pair(str(n), "train", "golden", str(n), ["a short"]) for n in range(50)]
    dataset = Dataset(pairs, {name: name for name in ["golden", *map(str, range(50))]})
    assert len(Sampler(dataset, Vocab([], []), [[]] * 50, TrainSettings(batch_size=4)).at(0).images) == 4


def test_a_batch_takes_whole_scenes_and_an_epoch_takes_each_once(demo):
    words = demo.entry("vocabulary")
    batches = Sampler(
        read_pairs(demo.entry("ingest")), read_vocabulary(words), read_labels(words), TrainSettings(batch_size=5)
    )
    epoch = batches.at(0).images + batches.at(1).images
    assert len(set(epoch)) == 20
    assert all(changed[0] == distractor[0] for changed, distractor in zip(epoch[::2], epoch[1::2], strict=True))
    assert batches.at(2).images + batches.at(3).images != epoch


def test_the_kept_weights_are_the_best_on_validation(project, monkeypatch):
    scores, weights = iter([1.0, 3.0, 2.0, 0.0]), []

    def validate(self, network, source):
        weights.append({name: value.clone() for name, value in network.state_dict().items()})
        return next(scores), []

    monkeypatch.setattr("r3net.training.validation.Validation.__call__", validate)
    project.run(seed=5)
    torch.testing.assert_close(load_file(project.out() / "model/model.safetensors"), weights[1], atol=0, rtol=0)


def test_tensorboard_and_the_log_show_the_curves(learnt):
    events = EventAccumulator(str(learnt.out() / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("validation/CIDEr")] == list(range(15, 151, 15))
    losses = events.Scalars("loss/caption")
    assert losses[-1].value < losses[0].value / 10
    assert (learnt.out() / "train.log").read_text().count("validation/CIDEr") == 10


def test_streamed_features_train_the_same_model(finished, tmp_path):
    project = Project(tmp_path, feature_cache_gb=0, data_dir=finished.data)
    project.run()
    assert project.results() == finished.results()


def test_bfloat16_trains_and_is_recorded(project):
    assert {"features", "train"} <= project.run(precision="bf16")
    assert read(project.out() / "provenance.json")["stages"]["train"]["notes"]["precision"] == "bf16"


def test_fine_tuning_carries_words_over_by_name(learnt):
    trained = read_bundle(learnt.out() / "model")
    old = load_network(trained, torch.device("cpu"), Variant("r3net_plus"))
    vocabulary = Vocab([*trained.vocabulary.words[:4], "zebra", "red"], ["zebra", "red"])
    new = type(old)(old.settings, DataShape(256, 4, 4, 6, 2))
    zebra = new.decode.words.weight[4].clone()
    carry_over(new, vocabulary, trained)
    assert torch.equal(new.decode.words.weight[4], zebra)
    assert torch.equal(new.decode.out.weight[5], old.decode.out.weight[trained.vocabulary.words.index("red")])
    assert torch.equal(
        new.skeleton.embed.weight[:, 1], old.skeleton.embed.weight[:, trained.vocabulary.skeleton.index("red")]
    )
    assert torch.equal(new.project.weight, old.project.weight)


@pytest.mark.slow
def test_fine_tuning_beats_starting_from_nothing(learnt, tmp_path, random_weights):
    project = Project(tmp_path, variant="r3net_plus", image_size=64, steps=10)
    squares(project.data, train=5, val=5, test=10, first_seed=1000)
    project.run(name="scratch")
    project.run(name="tuned", init_from=learnt.out() / "model")
    scratch, tuned = (read(project.out(name) / "scores.json")["all"]["CIDEr"] for name in ("scratch", "tuned"))
    assert tuned > 2 * scratch + 100
    assert "has width 64, not 32" in project.error(init_from=learnt.out() / "model", width=32)
    assert "other backbone weights" in project.error(
        init_from=learnt.out() / "model", weights=random_weights("resnet18")
    )


def test_a_run_cannot_replace_the_model_that_it_starts_from(project):
    assert "another --name" in project.error(init_from=project.out() / "model")


def test_the_kept_weights_are_the_moving_average(project, monkeypatch):
    seen, learn = [], Trainer.step

    def spy(self, step, parts):
        terms = learn(self, step, parts)
        seen.append(self.network.project.weight.detach().clone())
        return terms

    monkeypatch.setattr(Trainer, "step", spy)
    monkeypatch.setattr("r3net.training.validation.Validation.__call__", lambda *_: (0.0, []))
    project.run(averaging=0.5)  # of four steps: the mean of the first two, then half of each new one
    kept = load_file(project.out() / "model/model.safetensors")["project.weight"]
    torch.testing.assert_close(kept, (seen[0] + seen[1]) / 8 + seen[2] / 4 + seen[3] / 2)
