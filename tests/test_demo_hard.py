import random

import numpy as np
import pytest

from r3net.rendering.demo.changes import CHANGES
from r3net.rendering.demo_hard.changes import captioned_scene
from r3net.rendering.demo_hard.relations import relations
from r3net.rendering.demo_hard.scene import EYE, LIGHT, ClevrSolid, WideView
from r3net.tasks.score.hard_facts import is_right, is_wholly_right
from tests.support import Project, edit_json, read

CUBE = {"size": "small", "color": "red", "material": "metal", "shape": "cube"}
ALONE = {"change": "color", "becomes": "blue", **CUBE, "relations": [["left of", "green", "sphere"]], "twins": []}
TWINNED = ALONE | {"twins": [CUBE | {"size": "large", "relations": [["right of", "green", "sphere"]]}]}


@pytest.mark.parametrize("change", CHANGES)
def test_every_caption_is_wholly_right_and_fits_no_twin(change):
    scenes = [captioned_scene(random.Random(seed), change) for seed in range(8)]
    assert any(" of the " in caption for _, captions in scenes for caption in captions)
    for scene, captions in scenes:
        assert len(set(captions)) == 5
        assert all(is_wholly_right(caption, scene.facts) for caption in captions)
        for twin in scene.facts["twins"]:
            assert not any(is_right(caption, scene.facts | twin | {"twins": [scene.facts]}) for caption in captions)


def test_relations_are_as_the_picture_shows_them():
    view, anchor = WideView(EYE, LIGHT, 1), ClevrSolid(**CUBE, x=0, y=0, angle=0)
    solid = ClevrSolid(**CUBE, x=-2, y=-2, angle=0)
    assert [phrase for phrase, *_ in relations(solid, [anchor], view)] == ["left of", "in front of"]
    (x, y), (anchor_x, anchor_y) = view.project(np.stack([solid.center, anchor.center]))
    assert (x < anchor_x, y > anchor_y) == (True, True)
    towards = solid.center - np.array(EYE)
    assert view.rays(np.array([x]), np.array([y]))[:, 0, 0] == pytest.approx(towards / np.linalg.norm(towards), 1e-4)


@pytest.mark.parametrize(
    ("caption", "alone", "twinned"),  # each is (right, wholly right)
    [
        ("the red cube turned blue", (True, True), (False, False)),
        ("the shiny red cube turned blue", (True, True), (False, False)),
        ("the tiny red cube turned blue", (True, True), (True, True)),
        ("the tiny red cube turned gray", (True, False), (True, False)),
        ("the big red cube turned blue", (True, False), (False, False)),
        ("the red block left of the green ball turned blue", (True, True), (True, True)),
        ("the red block right of the green ball turned blue", (True, False), (False, False)),
        ("the green ball right of the red block turned blue", (False, False), (False, False)),
        ("the red block left of the green ball moved", (False, False), (False, False)),
        ("nothing has changed", (False, False), (False, False)),
    ],
)
def test_the_judge(caption, alone, twinned):
    verdicts = [(is_right(caption, facts), is_wholly_right(caption, facts)) for facts in (ALONE, TWINNED)]
    assert verdicts == [alone, twinned]


@pytest.mark.slow
def test_a_run_renders_it_and_judges_its_facts(tmp_path):
    project = Project(tmp_path, dataset="demo_hard", scenes=5)
    assert project.shell().returncode == 0
    assert None not in read(project.out() / "scores.json")["diagnostics"].values()
    edit_json(project.data / "facts.json", lambda facts: facts["900000.png"].update(twins=[{"size": "small"}]))
    assert '"900000.png", "twins", "color"' in project.error()
