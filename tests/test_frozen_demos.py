"""Every accuracy on the demos rests on these scenes and verdicts. Whoever changes them must measure those again."""

import random

import numpy as np
import pytest

from r3net.artifacts.digests import digest_value
from r3net.rendering.demo import dataset as demo
from r3net.rendering.demo.changes import CHANGES
from r3net.rendering.demo_hard import changes as demo_hard
from r3net.tasks.score import facts, hard_facts
from tests.support import ROOT, read

DEMOS = {"demo": (demo, facts), "demo_hard": (demo_hard, hard_facts)}


def fingerprint(name):
    """Pictures are compared roughly, since the last bits of a ray differ between processors."""
    renderer, judge = DEMOS[name]
    scenes = [renderer.captioned_scene(random.Random(f"0/{n}"), CHANGES[n % len(CHANGES)]) for n in range(10)]
    said = [caption for _, captions in scenes for caption in captions]
    said += [" ".join(a.split()[:4] + b.split()[4:]) for a in said[::3] for b in said[::4]]
    verdicts = [
        (judge.is_right(c, scene.facts), judge.is_wholly_right(c, scene.facts)) for scene, _ in scenes for c in said
    ]
    images = [image for scene, _ in scenes for image in (scene.before, scene.changed, scene.distractor)]
    return {
        "words": digest_value([said, verdicts])[:16],
        "pictures": [np.ravel(i.resize((3, 2))).tolist() for i in images],
    }


@pytest.mark.parametrize("name", DEMOS)
def test_the_scenes_and_the_verdicts_are_as_measured(name):
    found, expected = fingerprint(name), read(ROOT / "tests/fixtures/demos.json")[name]
    assert found["words"] == expected["words"]
    np.testing.assert_allclose(found["pictures"], expected["pictures"], atol=1)
