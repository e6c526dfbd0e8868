import random

import numpy as np
import pytest

from r3net.rendering.demo.captions import UNCHANGED, describe
from r3net.rendering.demo.changes import CHANGES, make_scene
from r3net.rendering.demo.dataset import FOLDERS, captioned_scene, write_scene
from r3net.tasks.score.facts import is_right, is_wholly_right
from tests.support import read

FACTS = {"change": "color", "size": "small", "color": "red", "material": "metal", "shape": "cube", "becomes": "blue"}


def test_a_scene_depends_on_its_number_alone(demo, tmp_path):
    for folder in FOLDERS:
        (tmp_path / folder).mkdir()
    write_scene(tmp_path, 7, captioned_scene)
    images = list(tmp_path.glob("*/*.png"))
    assert len(images) == 3
    assert all(image.read_bytes() == (demo.data / image.relative_to(tmp_path)).read_bytes() for image in images)


@pytest.mark.parametrize("change", CHANGES)
def test_the_change_shows_in_its_box_and_its_captions_are_right(change):
    for seed in range(6):
        rng = random.Random(seed)
        scene = make_scene(rng, change)
        before, after = (np.asarray(image, float) for image in (scene.before, scene.changed))
        for box in filter(None, [scene.facts["box_before"], scene.facts["box_after"]]):
            left, top, right, bottom = (np.array(box) * ([*scene.before.size] * 2)).round().astype(int)
            assert min(right - left, bottom - top) >= 15
            assert (np.abs(before - after)[top:bottom, left:right].max(-1) > 12).mean() > 0.2
        captions = describe(rng, scene.facts)
        assert len(set(captions)) == 5
        assert all(is_wholly_right(caption, scene.facts) for caption in captions)
        assert not any(is_right(caption, scene.facts) for caption in UNCHANGED)


@pytest.mark.parametrize(
    ("caption", "right", "wholly"),
    [
        ("the tiny red shiny block turned blue", True, True),
        ("the red cube became green", True, False),
        ("the big red cube became blue", True, False),
        ("the blue cube became red", False, False),
        ("the red ball became blue", False, False),
        ("the red cube became matte", False, False),
        ("the cube became blue", False, False),
        ("the red green cube became blue", False, False),
        ("the red cube moved and became blue", False, False),
        ("", False, False),
    ],
)
def test_the_judge(caption, right, wholly):
    assert (is_right(caption, FACTS), is_wholly_right(caption, FACTS)) == (right, wholly)


def test_a_demo_run_scores_every_type_and_judges_its_facts(demo):
    scores = read(demo.out() / "scores.json")
    assert {name: group["pairs"] for name, group in scores["by_type"].items()} == dict.fromkeys(CHANGES, 1)
    assert [scores[name]["pairs"] for name in ("all", "changed", "unchanged")] == [10, 5, 5]
    assert None not in scores["diagnostics"].values()
