"""The one post-processor, and the controls that every model takes."""

import json

import numpy as np
import pytest
import torch
from PIL import Image, ImageSequence

from r3net import Captioner, Change, R3NetError, Region
from r3net.controls import Controls
from r3net.predictors.base import Prediction, Words
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.detections import Detection, Detections
from r3net.regions.region import filled
from tests.support import sides

SIZE = (40, 30)


def spots():
    return (
        0.95 * filled([(0, 0, 10, 10)], SIZE)
        + 0.6 * filled([(20, 0, 23, 3)], SIZE)
        + 0.3 * filled([(30, 20, 36, 26)], SIZE)
    )


@pytest.mark.parametrize(
    ("sensitivity", "areas"), [(0, []), (0.3, [100]), (0.5, [100, 9]), (0.7, [100, 9, 36]), (1, [100, 9, 36])]
)
def test_a_higher_sensitivity_finds_more(sensitivity, areas):
    found = PostProcessor(sensitivity)(Prediction(SIZE, heatmap=spots()))
    assert [region.area for region in found.regions] == areas
    assert (found.text == "no change") == (not areas) == (not found.changes)


def told(said):
    return said.text, said.regions, said.changes


def test_words_never_outlive_their_regions():
    seen = Prediction(SIZE, heatmap=spots(), decided_by="probability", probability=0.9, words=lambda: Words("a house"))
    assert PostProcessor(least_pixels=10)(seen).text == "a house"
    assert told(PostProcessor(least_pixels=101)(seen)) == ("no change", [], [])


def test_a_decoders_denial_stands_unless_more_is_asked_for():
    denial = Words("all is as it was", denies=True)
    seen = Prediction(SIZE, heatmap=spots(), decided_by="words", probability=0.4, words=lambda: denial)
    assert told(PostProcessor()(seen)) == (denial.text, [], [])
    assert PostProcessor(0.6)(seen).text.startswith("two changes")


def test_a_moved_thing_keeps_both_its_regions_or_neither():
    ends = [
        Region((0, 0, 10, 10), "mug", 0.9, 100, change="gone"),
        Region((20, 0, 25, 5), "mug", 0.9, 25, change="appeared"),
    ]
    move = Change("moved", "mug", before_box=ends[0].box, after_box=ends[1].box)
    seen = Prediction(SIZE, proposals=ends, explain=lambda regions: Detections([Detection(move, tuple(regions))]))
    assert told(PostProcessor(least_pixels=50)(seen)) == ("the mug moved to the right", ends, [move])
    assert told(PostProcessor(least_pixels=101)(seen)) == ("no change", [], [])


@pytest.mark.parametrize(
    "wrong",
    [
        {"sensitivity": 2},
        {"sensitivity": "high"},
        {"min_area": "3 acres"},
        {"min_area": -1},
        {"align": "yes"},
        {"ignore": 5},
        {"ignore": "1,2,3"},
        {"false_alarms": 0},
        {"threshold": 1.5},
        {"false_alarms": 0.1},  # with no normal images
    ],
)
def test_a_wrong_control_is_a_short_error(marked, wrong):
    with pytest.raises(R3NetError):
        Captioner.load(marked.out() / "model", **wrong).caption(*sides(marked, "test1"))


def test_square_metres_need_a_map():
    assert [Controls(min_area=area).least_pixels(0.25) for area in ("", 12, "50m2", "50 M²")] == [0, 12, 200, 200]
    with pytest.raises(ValueError, match="georeference"):
        Controls(min_area="50m2").least_pixels(None)


def test_an_ignored_zone_affects_nothing(marked, r3net):
    model, (before, after) = marked.out() / "model", map(Image.open, sides(marked, "test1"))
    captioner = Captioner.load(model, ignore=(0, 0, 20, 48))
    scribbled = after.copy()
    scribbled.paste("red", (2, 2, 18, 40))
    said = captioner.caption(before, after)
    assert said.to_dict() == captioner.caption(before, scribbled).to_dict()
    assert (said.compared, said.mask[:, :20].any()) == (pytest.approx(44 / 64), False)
    flags = ["--model", model, "--json", "--ignore", "0,0,20,10", "--ignore", "0,10,20,48"]
    assert json.loads(r3net("caption", *sides(marked, "test1"), *flags)).items() >= said.to_dict().items()
    with pytest.raises(R3NetError, match="[Nn]othing"):
        captioner.but(ignore="0,0,64,48").caption(before, after)


def test_a_sweep_gives_what_each_sensitivity_would(photo):
    captioner, pair = Captioner.load(photo.out() / "model"), sides(photo, "test1")
    for level, said in zip((0.1, 0.9), captioner.sweep(*pair, (0.1, 0.9)), strict=True):
        assert said.to_dict() == captioner.but(sensitivity=level).caption(*pair).to_dict()


def test_a_caption_saves_and_draws_itself(marked, tmp_path):
    said = Captioner.load(marked.out() / "model").caption(*(path.read_bytes() for path in sides(marked, "test1")))
    said.save_mask(tmp_path / "mask.png")
    assert np.array_equal(np.asarray(Image.open(tmp_path / "mask.png")), 255 * said.mask)
    assert said.changed
    assert said.figure().width > said.size[0]
    with pytest.raises(R3NetError, match="no georeference"):
        said.to_geojson()


def test_images_that_a_program_reuses_or_closes_are_read_in_time(marked, tmp_path):
    captioner = Captioner.load(marked.out() / "model")
    pairs = [[Image.open(path).convert("RGB") for path in sides(marked, f"test{n}")] for n in range(6)]
    expected, canvases = [said.text for said in captioner.caption_pairs(pairs)], [one.copy() for one in pairs[0]]

    def reusing():
        for pair in pairs:
            for canvas, image in zip(canvases, pair, strict=True):
                canvas.paste(image)
            yield canvases

    assert [said.text for said in captioner.caption_pairs(reusing())] == expected
    pairs[1][0].save(tmp_path / "two.png", save_all=True, append_images=pairs[1][1:])
    with Image.open(tmp_path / "two.png") as frames:
        assert next(captioner.caption_pairs([ImageSequence.Iterator(frames)])).text == expected[1]
    canvases[0].close()
    with pytest.raises(R3NetError, match="closed"):
        captioner.caption(*canvases)


def test_the_hosts_random_state_is_left_alone(photo):
    state = torch.get_rng_state()
    Captioner.load(photo.out() / "model").caption(*sides(photo, "test1"))
    assert torch.equal(state, torch.get_rng_state())
