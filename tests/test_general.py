"""The general model. The slow tests download its weights."""

import csv
import json

import av
import numpy as np
import pytest
from PIL import Image, ImageColor

from benchmarks import claims
from benchmarks.general import COPIES
from fitting.stages import PLAN, stage
from r3net import Captioner, Change
from r3net.io.pictures.images import load_image
from r3net.predictors.general.colours import colour_name, colour_shares
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.general.naming import Namer
from r3net.predictors.general.pair import resize
from r3net.predictors.general.vocabulary import TEMPLATES, noun_vectors, nouns
from r3net.predictors.general.words import unit
from r3net.regions.matching import overlaps
from r3net.registration.homography import keypoints, register, warp
from r3net.rendering.example import example_pairs
from r3net.tasks.ingest.datasets import custom
from r3net.text.compose import tell
from tests.support import ROOT, Project, assert_short_failure, command, read, scattered, shared, write_raster

slow = pytest.mark.slow
README_PAIR = ROOT / "docs/before.png", ROOT / "docs/after.png"


@pytest.fixture(scope="module")
def general():
    return Captioner.load()


LEFT, RIGHT = (0, 40, 10, 50), (80, 40, 90, 50)


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        (
            [Change("appeared", "person", after_box=LEFT), Change("gone", "car", before_box=RIGHT)],
            "a person appeared on the left, and a car is gone on the right",
        ),
        ([Change("gone", "person", before_box=LEFT)] * 2, "two people are gone on the left"),
        ([Change("appeared", "cars", after_box=LEFT)], "a car appeared on the left"),
        ([Change("appeared", "hourglass", after_box=LEFT)], "an hourglass appeared on the left"),
        ([Change("gone", "scissors", before_box=LEFT)], "scissors are gone on the left"),
        ([Change("appeared", colour="red", after_box=RIGHT)], "something red appeared on the right"),
        ([Change("gone", "collapsed building", before_box=RIGHT)], "a collapsed building is gone on the right"),
        ([Change("gone", "camera lens", before_box=RIGHT)], "a camera lens is gone on the right"),
        ([Change("gone", "camera lens", before_box=RIGHT)] * 2, "two camera lenses are gone on the right"),
        ([Change("gone", "pieces of furniture", before_box=RIGHT)], "a piece of furniture is gone on the right"),
        ([Change("moved", "mug", before_box=RIGHT, after_box=LEFT)], "the mug moved to the left"),
        ([Change("moved", "mug", None, None, LEFT, RIGHT, place="above the plate")], "the mug moved above the plate"),
        ([Change("moved", "car", before_box=RIGHT, after_box=LEFT)] * 2, "two cars moved to the left"),
        ([Change("changed", colour="white", after_box=LEFT)], "something changed on the left"),
        ([Change("recoloured", "hydrant", "red", "white", LEFT, LEFT)], "the hydrant turned from red to white"),
        ([Change("replaced", "mud", "forest", None, LEFT, LEFT)], "forest became mud on the left"),
        ([Change("replaced", "mud", "forest", None, LEFT, LEFT)] * 2, "forest became mud in several places"),
        ([Change("replaced", "owl", "cat", None, LEFT, LEFT)], "the cat was replaced by an owl"),
        (
            [Change("appeared", name, after_box=LEFT) for name in ("cat", "dog", "owl", "pig", "cow")],
            "a cat appeared on the left, a dog appeared on the left, and an owl appeared on the left "
            "(and two more changes)",
        ),
    ],
)
def test_changes_become_a_sentence(changes, text):
    assert tell(changes, (90, 90)) == text


@pytest.mark.parametrize(
    ("colour", "name"),
    [
        ("#c22", "red"),
        ("#f80", "orange"),
        ("#742", "brown"),
        ("#dd3", "yellow"),
        ("#273", "green"),
        ("#24c", "blue"),
        ("#82b", "purple"),
        ("#fbc", "pink"),
        ("#eee", "white"),
        ("#777", "grey"),
        ("#112", "black"),
    ],
)
def test_colours_have_their_plain_names(colour, name):
    assert colour_name(colour_shares(np.array([ImageColor.getrgb(colour)]) / 255)) == name


def label(namer, *vectors):
    return (name := namer.name(*vectors)) and name.label


def test_a_name_is_given_only_if_the_other_image_lacks_the_thing():
    vectors, namer = dict(zip((noun.name for noun in nouns()), noun_vectors(), strict=True)), Namer(None)
    assert label(namer, vectors["garage"], vectors["lawn"]) == "garage"
    assert label(namer, vectors["garage"], vectors["garage"]) is None
    assert label(namer, vectors["armchair"], vectors["chair"]) is None
    assert namer.kept(vectors["door"], vectors["door"]).label == "door"


def test_a_name_is_as_exact_as_is_sure():
    vectors, namer = dict(zip((noun.name for noun in nouns()), noun_vectors(), strict=True)), Namer(Encoders())
    assert len(vectors) == len(nouns()) > 1100
    assert [label(namer, vectors[name]) for name in ("giraffe", "sandal", "sky")] == ["giraffe", "sandal", None]
    assert label(namer, vectors["pedestrian"]) == "person"
    assert label(namer, unit(vectors["sandal"] + vectors["boot"])) == "shoe"
    assert label(Namer(Encoders(), ["Dogs", "cat"]), vectors["puppy"]) == "Dogs"


@pytest.mark.parametrize(
    ("word", "thing"),
    [("people", "man"), ("vehicles", "bus"), ("furniture", "chair"), ("luggage", "suitcase"), ("lorry", "truck")],
)
def test_a_broad_word_finds_its_kinds_without_the_text_network(word, thing):
    vector = noun_vectors()[[noun.name for noun in nouns()].index(thing)]
    assert label(Namer(None, [word]), vector) == word


def test_every_kind_of_made_up_stage_has_changes_to_learn_from():
    for number in map(PLAN.index, dict.fromkeys(PLAN)):
        first, *others = stage(number)
        own = [(one.things, other.things) for shot in others for one, other in ((first, shot), (shot, first))]
        changed = sum(mask.sum() for one, other in own for key, mask in one.items() if key not in other)
        assert changed > 100, PLAN[number].__name__


def cells_of(pixels):
    return unit(resize(pixels, (32, 40)) - 128)


def test_registration_undoes_a_turn_and_a_shift():
    ground = Image.fromarray(np.random.default_rng(0).integers(0, 256, (20, 25, 3), np.uint8)).resize((400, 320))
    before, after = np.asarray(ground), np.asarray(ground.rotate(3, Image.Resampling.BICUBIC, translate=(9, -5)))
    motion = register(keypoints(before), keypoints(after), [cells_of(before), cells_of(after)])
    assert np.abs(warp(before, motion, after.shape).astype(int) - after)[40:-40, 40:-40].mean() < 2


def test_registration_does_not_follow_the_only_thing_with_texture():
    rng, (before, after) = np.random.default_rng(0), np.full((2, 320, 400, 3), 90, np.uint8)
    before[100:200, 40:150] = after[110:210, 200:310] = np.kron(rng.integers(0, 256, (20, 22, 3)), np.ones((5, 5, 1)))
    assert np.array_equal(register(keypoints(before), keypoints(after), [cells_of(before), cells_of(after)]), np.eye(3))


def test_flags_of_the_other_kind_of_model_are_refused(finished, r3net):
    assert "--look-for is for the general" in r3net(
        "caption", *README_PAIR, "--model", finished.out() / "model", "--look-for", "car", status=1
    )
    assert "for a trained model" in r3net("caption", *README_PAIR, "--beam-size", 3, status=1)


@slow
def test_the_readmes_first_example(r3net):
    assert r3net("caption", *README_PAIR).strip() in (ROOT / "README.md").read_text()
    said = json.loads(r3net("caption", *README_PAIR, "--json", "--look-for", "Ball, dog"))
    assert [(one["label"], one["change"]) for one in said["regions"]] == [("Ball", "appeared")]


@slow
def test_regions_and_mask_agree_at_any_size(general):
    before, after = (image.resize((1500, 1000)) for image in example_pairs()[0])
    said = general.caption(before.resize((600, 400)), after)
    assert {(one.label, one.change) for one in said.regions} == {("cube", "gone"), ("ball", "appeared")}
    assert (said.mask.shape, said.mask.sum()) == ((1000, 1500), sum(one.area for one in said.regions))
    for size in ((1, 1), (900, 2)):
        assert general.caption(before.resize(size), after.resize(size)).mask.shape == size[::-1]


@slow
def test_the_shipped_vectors_are_those_of_the_names():
    chosen = [0, len(nouns()) // 2, len(nouns()) - 1]
    fresh = Encoders().words([nouns()[place].name for place in chosen], TEMPLATES)
    assert (fresh * noun_vectors()[chosen]).sum(1).min() > 0.99


def odd_scene(name):
    return sorted(shared("odd_scenes").glob(f"{name}/*"), reverse=True)


@slow
def test_many_small_changes_and_one_tiny_one_are_found(general):
    assert len(general.caption(*odd_scene("dense_changes")).regions) > 300
    regions = general.caption(*odd_scene("small_text")).regions
    assert overlaps([region.box for region in regions], [(1110, 423, 1158, 439)]).max() > 0.15


@slow
def test_a_zone_hides_the_same_ground_in_both_images_of_a_moved_camera(general):
    pair = sorted(shared("odd_reports").glob("zone_moved_camera/*"), reverse=True)
    changes = general.but(ignore="110,105,180,185").caption(*pair).changes
    assert [(one.kind, one.label) for one in changes] in ([("appeared", "boot")], [("appeared", "shoe")])


@slow
@pytest.mark.parametrize("tile", [None, 400])
def test_a_change_that_was_not_looked_for_is_counted_and_not_denied(tile):
    captioner = Captioner.load(look_for=["cars"], tile=tile)
    said = captioner.caption(*sorted(shared("odd_reports").glob("zone_moved_camera/*"), reverse=True))
    assert (said.text, said.changed, said.hidden > 0) == ("no car changed", False, True)


@slow
def test_unrelated_views_are_said_to_be_so(general):
    said = general.caption(odd_scene("camera_slip")[0], README_PAIR[1])
    assert (said.text, said.changed, len(said.warnings)) == ("the images don't show the same place", True, 1)


@slow
def test_after_a_slip_a_thing_is_outlined_where_it_was(general):
    grain = np.kron(np.random.default_rng(0).normal(0, 12, (40, 60)), np.ones((5, 5)))[..., None]
    before, after = (  # a blank floor would show no motion
        Image.fromarray((np.asarray(image) + grain).clip(0, 255).astype(np.uint8)) for image in example_pairs()[1]
    )
    [still] = general.caption(before, after).changes
    said = general.caption(before, after.transform(after.size, Image.Transform.EXTENT, (24, 12, *after.size)))
    [slipped] = said.changes
    assert overlaps([slipped.before_box], [still.before_box]).item() > 0.8
    assert [region.box for region in said.outlines(0)] == [slipped.before_box] != [said.regions[0].box]


@slow
def test_each_kind_of_change_is_told_in_real_pairs(general):
    rows = list(csv.DictReader((shared("everyday") / "pairs.csv").read_text().splitlines()))
    for row in (rows[place] for place in (12, 22, 32, 42)):
        said = general.caption(*(shared("everyday") / row[side] for side in ("before", "after")))
        assert claims.is_told(said.text, *claims.truths(shared("everyday"))[row["id"]]), said.text
        assert len(said.regions) == len(said.changes) + sum(change.kind == "moved" for change in said.changes)


@slow
def test_a_glass_bottle_is_one_change(general):
    [change] = general.caption(*odd_scene("camera_slip")).changes
    assert (change.kind, change.label) == ("gone", "bottle")


@slow
def test_a_new_colour_is_told_though_the_camera_moved(general):
    folder = shared("clevr_change_sample")
    before, after, same = (min((folder / name).iterdir()) for name in ("images", "sc_images", "nsc_images"))
    assert general.caption(before, after).text == "the cube turned from brown to green"
    assert not general.caption(before, same).changed


@slow
def test_land_that_is_built_over_is_still_the_same_place(general):
    folder = shared("levir_buildings")
    pair = next(pair for pair in custom.read(folder) if pair.split == "val")
    for images, kind in (((pair.before, pair.after), "appeared"), ((pair.after, pair.before), "gone")):
        first = general.caption(*(folder / name for name in images)).changes[0]
        assert (first.label, first.kind) == ("building", kind)


def named_pair(folder, name):
    return [next(shared(folder).glob(f"{side}/{name}*")) for side in ("before", "after")]


@slow
def test_cloud_is_not_compared_and_is_said(general):
    said = general.caption(*named_pair("disasters", "hurricane-florence"))
    assert (said.verdict, said.changed, said.text) == ("uncertain", False, "can't tell: cloud hides part of the ground")
    assert (said.skipped[-60:].mean() > 0.8, said.skipped[300:500, 300:700].any()) == (True, False)


@slow
@pytest.mark.parametrize(
    ("folder", "name", "claim"),
    [
        ("disasters", "socal-fire_00000005", ("replaced", "burnt ground")),
        ("handheld", "deck_01", ("recoloured", "deck")),
        ("handheld", "garage_02", ("gone", "clutter")),
    ],
)
def test_a_change_that_covers_much_of_the_picture_is_told(general, folder, name, claim):
    first = general.caption(*named_pair(folder, name)).changes[0]
    assert (first.kind, first.label) == claim
    assert 0.5 < first.label_score < 1


@slow
def test_a_person_before_the_furniture_has_only_appeared(general):
    with av.open(shared("tracking") / "office.mp4") as file:
        frames = file.decode(video=0)
        said = general.caption(*(next(one for one in frames if one.time >= time).to_image() for time in (0, 22.5)))
    assert [(one.kind, one.label) for one in said.changes] == [("appeared", "person")]


@slow
def test_a_copy_of_a_photograph_is_no_change(general):
    image = load_image(shared("odd_inputs") / "plain.after.png").resize((320, 320))
    assert {general.caption(image, copy(image)).text for copy in COPIES.values()} == {"no change"}
    board = load_image(shared("circuit_boards") / "tested/13000068.png")  # JPEG rings at its hard edges
    assert not general.caption(board, COPIES["recompressed"](board)).changed


@slow
def test_cars_that_fill_a_fixed_view_do_not_pull_the_alignment(general):
    with av.open(shared("clips") / "cars.mp4") as file:
        frames = file.decode(video=0)
        said = general.caption(*(next(one for one in frames if one.time >= time).to_image() for time in (15.03, 16.53)))
    assert (said.compared, said.mask[240, 170], said.mask[280, 400], said.mask[100, 600]) == (1, True, True, False)


@slow
def test_a_map_is_tiled_and_nodata_is_no_change(general, tmp_path):
    before, after = (np.array(image.resize((800, 300))).transpose(2, 0, 1) for image in example_pairs()[0])
    after[:, :, 400:] = 0
    said = general.caption(write_raster(tmp_path / "a.tif", before), write_raster(tmp_path / "b.tif", after, nodata=0))
    assert said.attention_after.shape == (1, 3)
    assert said.mask[:, :400].any()
    assert not said.mask[:, 400:].any()


@slow
def test_evaluate_scores_it_and_caches_that(tmp_path, r3net):
    project = Project(tmp_path)
    project.flags = {"dataset": "custom", "name": "run", "metrics": "cider"}
    scattered(project.data, "boxes", "masks")
    project.run("Evaluate")
    regions = read(project.out() / "scores.json")["regions"]
    assert (regions["boxes"]["found"], regions["boxes"]["false"]) == (3, 0)
    assert "The general model on custom" in (project.out() / "report.html").read_text()
    project.run("Evaluate")
    assert project.ran() == set()
    project.run("Evaluate", look_for="dog", name="dogs")
    assert read(project.out("dogs") / "scores.json")["regions"]["boxes"]["found"] == 0
    assert "look_for" in r3net("compare", project.out(), project.out("dogs"))


@slow
def test_without_weights_or_a_network_the_error_says_how_to_fetch_them(tmp_path):
    bare = {"HF_HUB_CACHE": str(tmp_path), "R3NET_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    done = command("r3net", "caption", *README_PAIR, env=bare)
    assert_short_failure(done, "facebook/dinov2-small", "r3net setup --general")
