"""One Trainer for both networks, and steps that a GPU can replay."""

from dataclasses import replace

import pytest
import torch

from benchmarks.step import META, caption_step, operations
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.vocabulary import read_labels, read_vocabulary
from r3net.model.additions.region_loss import CHANGED, UNLABELLED, RegionTargets, box_targets, region_loss
from r3net.model.additions.region_net import Marks, RegionNet
from r3net.model.additions.region_shape import RegionShape
from r3net.model.paper.decoder import lstm_update
from r3net.model.settings import DataShape
from r3net.registry.variants import Variant
from r3net.tasks.train.crop_store import CropPlan, CropStore
from r3net.tasks.train.crops import CropSampler
from r3net.tasks.train.region_batches import RegionObjective
from r3net.tasks.train.settings import RegionSettings, without_captions
from r3net.training.captions import CaptionBatches, CaptionObjective
from r3net.training.distributed import Replica
from r3net.training.feature_source import FeatureSource
from r3net.training.replay import tensors_in
from r3net.training.sampler import Sampler
from r3net.training.settings import TrainSettings
from tests.support import Project, read, scattered

CPU = torch.device("cpu")


@pytest.mark.parametrize("variant", ["r3net_ssp", "r3net_plus", "r3net_photo", "transformer"])
def test_a_caption_step_never_waits_for_the_device(variant):
    objective, part = caption_step(variant, pairs=2, words=2)
    assert operations(objective, part)
    assert all(weight.grad is not None for weight in objective.parameters())


def test_the_fused_lstm_saves_operations():
    fused = operations(*caption_step("r3net_ssp", pairs=2, words=4))
    assert fused < 0.8 * operations(*caption_step("r3net_ssp", pairs=2, words=4), lstm_update)


@pytest.mark.parametrize("has_boxes", [True, False])
def test_a_region_step_cuts_its_crops_on_the_device_and_never_waits(photo, tmp_path, has_boxes):
    dataset, features = read_pairs(photo.entry("ingest")), FeatureStore(photo.entry("features"))
    shape = RegionShape(features.shape[0], 64, True, has_boxes, ("red", "blue"), knows_direction=True)
    store = CropStore(shape, dataset, dataset.split("train")[:4], photo.data, features, tmp_path)
    store.move_if_it_fits(META, 1e9)
    objective = RegionObjective(RegionNet(shape).to(META), CropSampler(store))
    plans = [objective.load(0, step, True) for step in range(5)]
    assert isinstance(plans[0], CropPlan)
    assert len({tuple(tensor.shape for tensor in tensors_in(plan)) for plan in plans}) == 1  # so one graph serves
    assert operations(objective, plans[0])
    assert all(weight.grad is not None for weight in objective.parameters())


@pytest.mark.parametrize("variant", ["r3net_ssp", "r3net_photo"])
def test_padding_a_batch_for_replay_leaves_its_loss_as_it_is(finished, variant):
    words, settings = finished.entry("vocabulary"), TrainSettings(batch_size=5, captions_per_pair=2)
    vocabulary, source = read_vocabulary(words), FeatureSource(FeatureStore(finished.entry("features")), CPU)
    sampler = Sampler(read_pairs(finished.entry("ingest")), vocabulary, read_labels(words), settings)
    shape = DataShape(*source.store.shape, len(vocabulary.words), len(vocabulary.skeleton))
    network = Variant(variant).build({"width": 32, "lstm_size": 32}, shape).eval()
    plain, padded = (CaptionBatches(sampler, source, network, Replica(CPU), pads).at(0).parts[0] for pads in (0, 1))
    assert (len(plain.rows), len(padded.rows), len(padded.images[0].cells)) == (5, 8, 16)
    objective = CaptionObjective(network)
    torch.testing.assert_close(objective(padded), objective(plain))


@pytest.mark.parametrize("has_boxes", [True, False])
def test_unlabelled_pixels_count_in_no_loss(has_boxes):
    torch.manual_seed(0)
    shape, state = RegionShape(8, 32, True, has_boxes, ("a", "b"), knows_direction=True), torch.zeros(1, 32, 32)
    state[:, 4:12, 4:12], state[..., 16:] = CHANGED, UNLABELLED
    sizes = [(32, 32), (8, 8), (8, 8), (4, 8, 8), (2, 8, 8), (1, 8, 8)]
    marks = Marks(*(torch.randn(1, *size, requires_grad=True) for size in sizes))
    boxes = box_targets(torch.tensor([[[4.0, 4, 22, 12, 1]]]), 32) if has_boxes else None
    label = torch.where(state[:, 2::4, 2::4] == CHANGED, 1, -1)
    region_loss(shape, marks, RegionTargets(state, label, torch.ones(1, 8, 8), boxes)).backward()
    halves = [mark.grad.chunk(2, -1) for mark in marks if mark.grad is not None]
    assert [(bool(known.any()), bool(other.any())) for known, other in halves] == [(True, False)] * (3 + 3 * has_boxes)


def test_without_captions_a_flag_acts_on_the_regions_or_is_refused():
    model, regions, train = {}, RegionSettings(), TrainSettings(steps=7, batch_size=3, learning_rate=0.1)
    taken = without_captions(model, train, regions, ("steps", "batch_size", "learning_rate"))
    assert [taken[f"region_{name}"] for name in ("steps", "batch_size", "learning_rate")] == [7, 3, 0.1]
    assert without_captions(model, train, regions, ()) == without_captions(model, TrainSettings(), regions, ())
    assert without_captions(model, train, replace(regions, region_steps=9), ("region_steps",))["region_steps"] == 9
    with pytest.raises(R3NetError, match="--dropout, --self-pairs"):
        without_captions(model, train, regions, ("dropout", "self_pairs"))


@pytest.mark.slow
def test_the_training_flags_change_a_model_of_masks_and_its_speed_is_noted(tmp_path):
    project, weights = Project(tmp_path, steps=2), set()
    scattered(project.data, "masks")
    for flags in ({}, {"learning_rate": 0.1}, {"batch_size": 2}, {"steps": 3}):
        assert "train" in project.run(**flags)
        weights.add((project.out() / "model/regions.safetensors").read_bytes())
    assert len(weights) == 4
    assert read(project.entry("train") / "history.json")["regions"]["step"] == 3
    notes = read(project.entry("train") / "manifest.json")["notes"]
    assert (notes["rate_unit"], notes["rate"] > 0, 0 < notes["waiting"] < 1) == ("crops", True, True)
    assert "--width" in project.error(width=32)
