"""Trained models on maps: both directions, classes, all bands and ground size."""

import numpy as np
import pytest
import rasterio
from PIL import Image

from r3net import Captioner, R3NetError, Region
from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.model.additions.region_loss import NO_LABEL, UNCHANGED, WENT
from r3net.model.additions.region_shape import RegionShape
from r3net.predictors.trained.explain import explain
from r3net.predictors.trained.region_maps import RegionMaps
from r3net.regions.region import components
from r3net.tasks.train.crop_store import CropStore
from r3net.tasks.train.crops import CropSampler
from r3net.tasks.train.direction import appeared, swapped_labels
from r3net.text.direction import direction_of, directions_told, thing_of
from tests.support import GRID, Project, read, sides, write_raster, write_rows


@pytest.mark.parametrize("is_outlined", [True, False])
def test_the_pixels_tell_which_image_has_each_thing(is_outlined):
    canvas, mask = np.random.default_rng(0).integers(100, 140, (2, 40, 90, 3), np.uint8), np.zeros((40, 90), bool)
    canvas[1, 10:30, 5:25] = canvas[0, 10:30, 35:55] = canvas[0, 10:30, 65:85] = (220, 30, 30)
    canvas[1, 10:30, 65:85] = (30, 30, 220)
    for left in (5, 35, 65):
        margin = 0 if is_outlined else 3
        mask[10 - margin : 30 + margin, left - margin : left + 20 + margin] = True
    assert appeared(canvas, components(mask)[0], is_outlined)[1:] == pytest.approx([1, 0, 0.5], abs=0.1)


def test_words_of_direction():
    labels = ["built", "Tree_Loss", "new building", "newt", "open", "added or removed", None]
    assert list(map(direction_of, labels)) == ["appeared", "gone", "appeared", None, None, None, None]
    assert list(map(thing_of, labels[:3])) == ["", "Tree", "building"]
    assert thing_of("Construction site") == "Construction site"
    assert directions_told("trees are removed and a villa is built") == {"appeared", "gone"}


@pytest.mark.parametrize(
    ("labels", "directions", "swapped"),
    [
        (("built", "demolished"), (1, 0), [1, 0]),
        (("built",), (1,), [NO_LABEL]),
        (("new road", "new tree", "tree loss"), (1, 1, 0), [NO_LABEL, 2, 1]),
        (("building", "road"), (0.9, 0.6), [0, 1]),
        (("Neubau", "Abriss"), (0.9, 0.1), [NO_LABEL, NO_LABEL]),
    ],
)
def test_a_label_is_kept_in_a_swapped_pair_only_if_it_names_a_thing(labels, directions, swapped):
    assert swapped_labels(labels, np.array(directions), always=False) == swapped


def test_a_patch_is_split_by_label_and_what_went_is_not_built():
    votes, direction = np.zeros((2, 4, 8), np.float32), np.ones((4, 8), np.float32)
    votes[0, :, :4] = votes[1, :, 4:] = 1
    patch, maps = Region((4, 4, 28, 12), None, 0.9, 192), RegionMaps(None, None, votes, direction)

    def told(labels):
        regions = explain(maps, labels, (32, 16), [patch]).regions
        return sorted((one.box, one.area, one.label, one.change) for one in regions)

    left, right = ((4, 4, 16, 12), 96), ((16, 4, 28, 12), 96)
    assert told(("built", "road")) == [(*left, "built", "appeared"), (*right, "road", "appeared")]
    direction[:] = 0
    assert told(("built", "road")) == [(*left, None, "gone"), (*right, "road", "gone")]


def test_a_model_that_saw_only_things_appear_tells_of_those_that_went(photo):
    captioner = Captioner.load(photo.out() / "model")
    for name in ("test1", "test2"):
        forwards, backwards = (captioner.caption(*sides(photo, name)[::way]) for way in (1, -1))
        assert np.array_equal(forwards.mask, backwards.mask)
        assert [{region.change for region in one.regions} for one in (forwards, backwards)] == [{"appeared"}, {"gone"}]
        assert forwards.text.endswith("square has appeared")
        assert backwards.text.startswith("something is gone")
        assert backwards.change_probability == pytest.approx(forwards.change_probability, abs=1e-3)


@pytest.mark.parametrize("way", [1, -1])
def test_most_crops_of_masks_show_things_coming_whichever_way_the_dates_run(photo, tmp_path, way):
    dataset, features = read_pairs(photo.entry("ingest")), FeatureStore(photo.entry("features"))
    pairs = [
        pair if way == 1 else pair._replace(before=pair.after, after=pair.before) for pair in dataset.split("train")
    ]
    shape = RegionShape(features.shape[0], 64, True, False, knows_direction=True)
    sampler = CropSampler(CropStore(shape, dataset, pairs, photo.data, features, tmp_path), 256)
    state = sampler.store.cut(sampler.at(0, 0, with_features=False), sampler.side).targets.state
    assert 0.05 < (state == WENT).sum() / (state != UNCHANGED).sum() < 0.3


def test_boxes_with_several_labels_are_not_learned_backwards(marked):
    assert not read_bundle(marked.out() / "model").parts["regions"].config["knows_direction"]
    said = Captioner.load(marked.out() / "model").caption(*sides(marked, "test1"))
    assert [(region.label, region.change) for region in said.regions] == [("red", "changed")]


def survey(seed, side=64):
    """Five bands. One square changes only in the fourth, and one only in the fifth. Also gives their classes."""
    rng, classes = np.random.default_rng(seed), np.zeros((side, side), np.uint8)
    values = rng.integers(900, 1100, (2, 5, side, side)).astype(np.uint16)
    for value, top in zip(rng.permutation([1, 2]), (4, 36), strict=True):
        left = rng.integers(44)
        values[1, 2 + value, top : top + 20, left : left + 20] += 1500
        classes[top : top + 20, left : left + 20] = value
    return values, classes


def rasters(folder, name, values, metres=0.5):
    grid = GRID @ rasterio.Affine.scale(metres / GRID.a)
    return [
        write_raster(folder / f"{name}_{side}.tif", one, transform=grid) for side, one in zip("ab", values, strict=True)
    ]


@pytest.fixture(scope="module")
def surveyed(tmp_path_factory):
    flags = {"bands": "all", "mask_classes": "0=none,1=crop,2=water,255=ignore", "steps": 120, "batch_size": 4}
    project, rows = Project(tmp_path_factory.mktemp("surveyed"), **flags), []
    project.data.mkdir()
    for seed, split in enumerate(["train"] * 12 + ["val", "test"] * 2):
        values, classes = survey(seed)
        before, after = rasters(project.data, seed, values)
        if split == "train" and seed % 3 == 0:
            classes[32:] = 255
        Image.fromarray(classes).save(project.data / f"{seed}.png")
        rows.append({"before": before.name, "after": after.name, "mask": f"{seed}.png", "split": split})
    write_rows(project.data, rows)
    project.run()
    return project


def iou(found, true):
    return (found & true).sum() / (found | true).sum()


@pytest.mark.slow
def test_classes_are_learned_from_bands_that_no_picture_shows(surveyed, tmp_path):
    scores = read(surveyed.out() / "scores.json")["regions"]["pixels"]["by_label"]
    assert min(scores[label]["F1"] for label in ("crop", "water")) > 85
    captioner, (values, classes) = Captioner.load(surveyed.out() / "model"), survey(99)
    values[1, :3] = values[0, :3]
    said = captioner.caption(*rasters(tmp_path, "new", values))
    assert sorted(region.label for region in said.regions) == ["crop", "water"]
    assert iou(said.mask, classes > 0) > 0.8
    with pytest.raises(R3NetError, match=r"5 bands .* these have 4"):
        captioner.caption(*rasters(tmp_path, "four", values[:, :4]))


@pytest.mark.slow
def test_a_map_is_resampled_to_the_ground_size_that_was_learned(surveyed, tmp_path):
    captioner, (values, classes) = Captioner.load(surveyed.out() / "model"), survey(98, 128)
    assert captioner.predict.bundle.metres_per_pixel == pytest.approx(0.5, rel=0.01)
    with captioner.open(*rasters(tmp_path, "coarse", values[..., ::2, ::2], metres=1)) as scene:
        said, side = next(captioner.run(scene, [0.5])), captioner.predict.tile_size(scene).side
    assert side == 32
    assert iou(said.mask, classes[::2, ::2] > 0) > 0.7
    assert any("has 1 m to a pixel, and the model works at 0.5 m" in warning for warning in said.warnings)
    small = captioner.caption(*rasters(tmp_path, "small", values[..., :32, :48]))
    assert iou(small.mask, classes[:32, :48] > 0) > 0.7


def test_a_model_that_does_not_know_its_ground_size_takes_the_finer_image(photo, tmp_path):
    captioner, values = Captioner.load(photo.out() / "model"), survey(0)[0][:, :3]
    before = rasters(tmp_path, "fine", values)[0]
    after = rasters(tmp_path, "coarse", values[..., ::2, ::2], metres=1)[1]
    assert any("It takes 0.5 m" in warning for warning in captioner.caption(before, after).warnings)
