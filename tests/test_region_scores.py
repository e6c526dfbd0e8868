"""Scores of classes, of verdicts and of counts, and pixels that are in none."""

import numpy as np
import pytest

from r3net.artifacts.scores import region_rows, verdict_lines
from r3net.regions.labels import Labelled, class_boxes
from r3net.regions.region import Region, filled, painted
from r3net.tasks.score.detection import detection
from r3net.tasks.score.grounding import agreement, judge_words
from r3net.tasks.score.regions import Marked, RegionScores
from r3net.tasks.score.statistics import auroc
from tests.support import Project, read, scattered

SIZE = (60, 20)
BUILT, GONE, BAND = (0, 0, 10, 10), (20, 0, 30, 10), (0, 12, 60, 20)


def truth_of(ignored=()):
    classes, labels = (filled([BUILT], SIZE) + 2 * filled([GONE], SIZE)).astype(np.uint8), ("built", "gone")
    known = ~filled(ignored, SIZE) if ignored else None
    return Labelled(classes > 0, class_boxes(classes, labels), known, classes, labels)


def scored(truth, *boxes):
    regions, judge = [Region(box[:4], box[4], 0.9, 1) for box in boxes], RegionScores()
    return judge.add(Marked(regions, painted(regions, SIZE)), truth, has_mask=True), judge.scores()


def test_each_class_has_its_own_score():
    _, scores = scored(truth_of(), (*BUILT, "built"), (20, 0, 25, 10, "built"), (25, 0, 30, 10, "gone"))
    assert scores["pixels"]["F1"] == 100
    assert scores["pixels"]["by_label"] == {
        "built": pytest.approx({"precision": 200 / 3, "recall": 100, "F1": 80, "IoU": 200 / 3}),
        "gone": pytest.approx({"precision": 100, "recall": 50, "F1": 200 / 3, "IoU": 50}),
    }


def test_differencing_is_not_marked_down_for_having_no_labels():
    ours, theirs = (scored(truth_of(), (*BUILT, label))[1] for label in ("built", None))
    rows = region_rows({"regions": ours | {"differencing": theirs}})
    assert {name: round(row["F1"]) for name, row in rows if name.endswith("differencing")} == {
        "pixels, by pixel differencing": 67,
        "boxes of any label, by pixel differencing": 67,
    }


def test_what_is_found_on_ignored_ground_changes_no_score():
    right = [(*BUILT, "built"), (*GONE, "gone")]
    judged, scores = scored(truth_of([BAND]), *right, (40, 11, 50, 20, "gone"))
    assert judged == [True, True, False]
    assert (scores["boxes"]["F1"], scores["pixels"]["ignored"]) == (100, 40)
    assert scored(truth_of([BAND]), *right, (40, 12, 50, 20, "gone"))[1] == scored(truth_of([BAND]), *right)[1]
    assert scored(truth_of([(10, 0, 20, 20), (0, 10, 10, 20)]), (0, 0, 20, 20, "built"))[1]["boxes"]["found"] == 1


def test_auroc_is_the_share_of_rightly_ordered_pairs():
    rng = np.random.default_rng(0)
    scores, truth = rng.integers(5, size=40).astype(float), rng.random(40) < 0.3
    assert auroc(scores, truth) == pytest.approx((np.sign(scores[truth, None] - scores[~truth]).mean() + 1) / 2)


def test_misses_and_false_alarms_need_both_kinds_of_pair():
    findings = [{"score": score, "changed": score > 0.5} for score in (0.9, 0.4, 0.6, 0.1, 0.2, 0.99)]
    found = detection(findings, [True, True, False, False, False, None], 0.05)
    assert verdict_lines({"detection": found}) == [
        "AUROC of changed against unchanged pairs: 83.3",
        "Misses: 1 of 2 changed pairs (50.0%)",
        "False alarms: 1 of 3 unchanged pairs (33.3%, where 5% was asked for)",
    ]
    assert detection(findings, [True] * 6, None) is None


@pytest.mark.parametrize(
    ("caption", "verdicts"),
    [
        ("three buildings appear", {"amount": False}),
        ("2 houses on the left", {"amount": True, "place": True}),
        ("a house at the bottom", {"place": False}),
        ("some houses appear on the two sides", {}),
        ("two rows of houses", {}),
        ("three winding roads are built", {}),
        ("a shed is gone, and one house appeared", {"amount": True}),
        ("three changes: two spurs at the top left, and one more", {"amount": False, "place": True}),
        ("the mug moved to the right of the plate", {}),
    ],
)
def test_a_stated_number_must_be_the_number_of_marked_regions(caption, verdicts):
    assert judge_words(caption, truth_of()) == verdicts


def test_words_of_place_and_numbers_are_scored_beside_the_references():
    captions = ["a house at the top-left", "two houses on the right", "many houses", "three roads"]
    found = agreement(captions, [["two at the bottom"]] * 4, [(1, 0.1, 0.2), (2, 0.3, 0.9), (3, 0.5, 0.9), (2, 0, 0)])
    assert [(found[kind]["model"], found[kind]["captions"]) for kind in ("place", "amount")] == [
        (50, 2),
        (100, 1),
    ]  # not roads
    assert (found["place"]["references"], found["amount"]["references"]) == (50, 50)


@pytest.mark.slow
def test_a_run_scores_classes_verdicts_and_sensitivities(tmp_path):
    project = Project(tmp_path, region_steps=2, mask_classes="0=none,255=built")
    scattered(project.data, "masks")
    project.run()
    scores = read(project.out() / "scores.json")
    assert scores["regions"]["pixels"]["by_label"]["built"]["F1"] == scores["regions"]["pixels"]["F1"]
    assert (scores["detection"]["changed"], scores["detection"]["unchanged"]) == (3, 1)
    [usual] = [row for row in scores["sensitivity"] if row["sensitivity"] == 0.5]
    assert (usual["pixels"]["F1"], usual["boxes"]["F1"]) == tuple(
        scores["regions"][k]["F1"] for k in ("pixels", "boxes")
    )
    assert usual["pairs"]["misses"] == scores["detection"]["misses"]
    assert "train" in project.run(mask_classes="0=none,255=gone")
