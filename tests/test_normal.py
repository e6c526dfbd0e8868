"""`--normal`, on rendered parts."""

import io
import json
import shutil
import threading

import numpy as np
import pytest
from PIL import Image, ImageDraw

from pipeline.pages.app import make_app
from r3net import Captioner, R3NetError
from r3net.predictors.general.encoders import Encoders
from r3net.predictors.normal.calibration import NormalThresholds, peak
from r3net.predictors.normal.matching import ALIKE, COVERING, EXPLAINING, Matcher, WindowMatcher, leave_one_out
from r3net.registration.pose import Aligner
from r3net.tasks.score.localisation import Localisation
from r3net.text.compose import place_of
from tests.parts import SIDE, fault_at, part
from tests.support import Project, read, shared

GOOD = 6


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("R3NET_CACHE", str(tmp_path_factory.mktemp("cache")))
        folder = tmp_path_factory.mktemp("good")
        for seed in range(GOOD):
            part(seed).save(folder / f"{seed}.png")
        yield folder


@pytest.fixture(scope="module")
def inspector(good):
    return Captioner.load(normal=good)


@pytest.fixture(scope="module")
def line(good, tmp_path_factory):
    """Parts to inspect. One of the good ones is a normal image too."""
    folder = tmp_path_factory.mktemp("line")
    for name, image in {"good/new": part(20), "bad/stain": part(21, "stain"), "bad/tab": part(22, "no tab")}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        image.save(folder / f"{name}.png")
    shutil.copy(good / "0.png", folder / "good/known.png")
    return folder


def is_marked(said, fault, angle=0):
    x, y = fault_at(fault, angle).astype(int)
    return said.mask[y, x]


@pytest.mark.parametrize(("seed", "angle"), [(20, 0), (21, 90), (22, 37), (24, 170)])
def test_a_good_part_passes_at_any_angle(inspector, seed, angle):
    said = inspector.inspect(part(seed, angle=angle))
    assert (said.changed, said.text, said.regions) == (False, "no change", [])


@pytest.mark.parametrize(("fault", "angle"), [("stain", 0), ("scratch", 130), ("no screw", 25), ("no tab", 270)])
def test_a_fault_gets_one_region_and_is_placed_in_the_inspected_image(inspector, fault, angle):
    said = inspector.inspect(part(30, fault, angle=angle))
    assert (said.changed, len(said.regions), is_marked(said, fault, angle)) == (True, 1, True)
    assert said.text == f"something changed {place_of([*fault_at(fault, angle)] * 2, (SIDE, SIDE))}"


@pytest.mark.parametrize("angle", [2.4, 92.4, 182.4, 272.4])
def test_the_angle_is_refined_in_every_quarter(angle):
    image = part(0)
    matrix = Aligner(np.asarray(image))(np.asarray(image.rotate(angle, fillcolor=image.getpixel((0, 0)))), None, [1.0])
    assert np.degrees(np.arctan2(matrix[0, 1], matrix[0, 0])) % 360 == pytest.approx(angle, abs=0.5)


def test_each_control_acts(inspector):
    both, (x, y) = part(31, "stain", "no screw"), fault_at("stain").astype(int)
    zone = f"{x - 35},{y - 35},{x + 35},{y + 35}"
    for controls, marked in (({"ignore": zone}, [False, True]), ({"only": zone}, [True, False])):
        said = inspector.but(**controls).inspect(both)
        assert [is_marked(said, fault) for fault in ("stain", "no screw")] == marked
    assert not inspector.but(min_area=SIDE**2 // 4).inspect(both).changed
    assert [said.changed for said in inspector.sweep(None, part(22, angle=37), [0.5, 1])] == [False, True]


def test_what_lies_in_an_ignored_zone_affects_nothing(inspector):
    ImageDraw.Draw(covered := part(20)).rectangle((120, 140, 220, 230), "red")
    first, second = map(inspector.but(ignore="110,130,230,240").inspect, (part(20), covered))
    assert (second.changed, second.score) == (False, pytest.approx(first.score, abs=1e-3))


def test_a_zone_that_shows_a_corner_of_the_part_still_aligns_it(inspector):
    corner = inspector.but(only="0,0,200,300")
    assert not any(corner.inspect(part(seed)).changed for seed in (20, 22, 25))
    ImageDraw.Draw(stained := part(20)).ellipse((110, 210, 140, 235), (110, 70, 30))
    assert corner.inspect(stained).changed


def test_other_photographs_of_the_same_parts_do_not_lower_the_threshold():
    rng = np.random.default_rng(0)
    parts = rng.normal(0, 20, (20, 64, 32))
    once, twice = (
        leave_one_out(cells.astype(np.int8), (8, 8)).mean()
        for cells in (parts, np.vstack([parts, parts + rng.normal(0, 5, parts.shape)]))
    )
    assert twice == pytest.approx(once, rel=0.1)


def test_what_only_one_good_image_shows_passes_only_near_its_place():
    rng = np.random.default_rng(0)
    good, near, far = (rng.normal(0, 3, (count, 100, 32)).astype(np.int8) for count in (6, 1, 1))
    good[0, 0] = near[0, 11] = far[0, 99] = 50
    match = Matcher(good, (10, 10))
    assert match(near[0]).distances[0, 11] == 0
    assert match(far[0]).distances[0, 99] > 1


def test_without_alignment_a_turned_part_is_a_change(good, tmp_path):
    for name in ("0.png", "1.png"):
        shutil.copy(good / name, tmp_path)
    fixed = Captioner.load(normal=tmp_path, align="none")
    assert fixed.inspect(part(21, angle=90)).changed
    assert not fixed.inspect(good / "1.png").changed


def test_too_few_wrong_and_unreadable_images_are_named_and_the_rest_are_not_encoded_again(
    inspector, good, tmp_path, monkeypatch
):
    encoded, patches = [], Encoders.patches
    monkeypatch.setattr(Encoders, "patches", lambda *given: encoded.append(1) or patches(*given))
    (shutil.copytree(good, folder := tmp_path / "moved") / "0.png").rename(folder / "renamed.png")
    shutil.copy(folder / "1.png", folder / "copy.png")
    Captioner.load(normal=folder)
    assert not encoded
    part(40, "stain").save(folder / "stained.png")
    (folder / "cut.png").write_bytes((good / "2.png").read_bytes()[:999])
    warnings = " ".join(Captioner.load(normal=folder).inspect(part(20)).warnings)
    assert f"{GOOD + 1} different normal images are too few to promise --false-alarms 0.05, which takes 19" in warnings
    assert "these look wrong: stained.png." in warnings
    assert "cut.png" in warnings
    assert not inspector.but(false_alarms=0.2).inspect(part(20)).warnings


@pytest.mark.parametrize("false_alarms", [0.05, 0.2])
def test_new_good_images_are_rejected_at_the_rate_that_was_asked_for(false_alarms):
    rng, weights, rejected = np.random.default_rng(0), np.ones((6, 6), np.float32), []
    for _ in range(150):
        distances = rng.gamma(4, 0.05, (59, 2, 36)) * rng.lognormal(0, 0.2, (59, 1, 1))
        found = NormalThresholds.of(distances[:39], weights, false_alarms)
        rejected += [peak(found.strength(one)) > found.threshold for one in distances[39:]]
    assert np.mean(rejected) == pytest.approx(false_alarms, rel=0.25)


def test_among_many_references_few_are_searched_and_a_rare_look_is_still_found(monkeypatch):
    rng, searched, distances = np.random.default_rng(0), [], WindowMatcher.distances
    monkeypatch.setattr(WindowMatcher, "distances", lambda *given: searched.extend(given[2]) or distances(*given))
    usual = rng.integers(-20, 20, (64, 48))
    features, cells = (np.int8(usual + rng.integers(-2, 3, shape)) for shape in ((300, 64, 48), (64, 48)))
    features[123] += rng.integers(-12, 13, (64, 48), np.int8)  # as a whole, it is the least alike
    features[123, 9] = cells[9] = rng.integers(-20, 20, 48)
    assert Matcher(features, (8, 8))(cells).distances[0, 9] == 0
    assert len(searched) == ALIKE + COVERING + EXPLAINING


def test_the_command_inspects_a_folder_and_drafts_its_labels(good, line, tmp_path, r3net):
    lines = r3net("caption", "--normal", good, line, "--draft", tmp_path / "draft").splitlines()
    assert [one["changed"] for one in map(json.loads, lines)] == [True, True, False, False]
    assert len(read(tmp_path / "draft/boxes.json")["annotations"]) == 2


def test_the_server_takes_one_image(inspector, line):
    client = make_app(inspector, None, "", ["localhost"], threading.Event()).test_client()
    image = (line / "bad/stain.png").read_bytes()
    answer = client.post("/api/caption", data={"image": (io.BytesIO(image), "a.png")}).json
    assert answer["caption"] == inspector.inspect(image).text != "no change"
    pair = {side: (io.BytesIO(image), "a.png") for side in ("before", "after")}
    assert "Send one file" in client.post("/api/caption", data=pair).json["error"]


def test_evaluate_gives_the_verdicts_and_compares_no_part_with_itself(good, line, tmp_path):
    project = Project(tmp_path)
    project.flags = {"dataset": "custom", "name": "run", "data_dir": line, "normal": good}
    project.run("Evaluate")
    verdicts = read(project.out() / "scores.json")["detection"]
    assert [verdicts[name] for name in ("AUROC", "misses", "false_alarms", "asked_false_alarm_rate")] == [100, 0, 0, 5]
    assert min(one["score"] for one in read(project.entry("decode") / "predictions.json")["findings"]) > 0.2


def test_wrong_use_is_refused(inspector, good, tmp_path):
    for settings, cause in (
        ({"normal": tmp_path}, "has no images"),
        ({"normal": tmp_path / "absent"}, "is not a folder"),
        ({"normal": good, "look_for": "screw"}, "Leave --look-for out"),
        ({"normal": good, "defects": tmp_path}, "--defects .* has no images"),
        ({"normal": good, "defects": good, "threshold": 2}, "Leave one out"),
    ):
        with pytest.raises(R3NetError, match=cause):
            Captioner.load(**settings)
    with pytest.raises(R3NetError, match="Give one image"):
        inspector.caption(part(0), part(1))
    assert inspector.inspect(Image.new("RGB", (300, 200))).changed


def test_a_stray_among_twenty_does_not_set_the_threshold():
    distances = np.random.default_rng(0).lognormal(-1, 0.2, (20, 2, 36)).astype(np.float32)
    strayed, weights = np.concatenate([distances[:19], 6 * distances[19:]]), np.ones((6, 6), np.float32)
    plain, found = (NormalThresholds.of(one, weights, 0.05) for one in (distances, strayed))
    assert found.is_wrong.tolist() == [False] * 19 + [True]
    assert found.threshold == pytest.approx(plain.threshold, rel=0.1)


def test_the_threshold_is_on_the_scale_of_the_score_and_can_be_pinned(inspector):
    said = inspector.inspect(stained := part(40, "stain"))
    assert said.to_dict()["threshold"] == pytest.approx(said.threshold)
    assert said.regions[0].score == pytest.approx(said.score)
    assert inspector.inspect(part(20)).score < said.threshold < said.score
    for share in (0.98, 1.02):
        pinned = inspector.but(threshold=share * said.score).inspect(stained)
        assert (pinned.changed, pinned.threshold) == (share < 1, pytest.approx(share * said.score))
    assert inspector.but(sensitivity=1).inspect(stained).threshold == pytest.approx(0.45 * said.threshold, rel=0.01)


def test_an_empty_frame_among_the_good_images_is_set_aside_and_does_not_pass(inspector, good, tmp_path):
    (empty := Image.new("RGB", (SIDE, SIDE), "grey")).save(shutil.copytree(good, tmp_path / "good") / "empty.png")
    said = Captioner.load(normal=tmp_path / "good").inspect(empty)
    assert said.changed
    assert "are set aside: empty.png." in said.warnings[0]
    assert said.threshold == pytest.approx(inspector.inspect(part(20)).threshold, rel=0.15)


def test_known_defects_move_the_threshold_and_those_that_pass_are_named(inspector, line):
    usual, bad = (
        inspector.inspect(part(20)).threshold,
        [inspector.inspect(one).score for one in (line / "bad").iterdir()],
    )
    assert usual < inspector.but(defects=line / "bad").inspect(part(20)).threshold < min(bad)
    assert "and pass: known.png" in inspector.but(defects=line).inspect(part(20)).warnings[-1]


def test_a_part_that_is_a_third_out_of_the_frame_is_rejected(inspector):
    image = part(20)
    said = inspector.inspect(image.rotate(0, translate=(0.4 * SIDE, 0), fillcolor=image.getpixel((0, 0))))
    assert (said.changed, said.score > said.threshold) == (True, True)


@pytest.mark.slow
def test_tiles_give_finer_cells_and_the_same_verdicts(good):
    tiled = Captioner.load(normal=good, tile=SIDE * 2 // 3)
    said = tiled.inspect(part(30, "stain"))
    assert said.attention_after.size > 2000
    assert (is_marked(said, "stain"), tiled.inspect(part(20)).changed) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "rejected"), [("part_shifted", 0), ("thermal16", 2)])
def test_a_shifted_round_part_passes_and_a_narrow_range_shows_its_defects(name, rejected):
    inspector = Captioner.load(normal=shared("odd_reports") / name / "good")
    assert sum(inspector.inspect(one).changed for one in shared("odd_reports").glob(f"{name}/new/*")) == rejected


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["loco_layout", "visa_layout"])
def test_the_benchmarks_are_read_as_published_with_every_mask(good, layout, tmp_path):
    project, folder = Project(tmp_path), shared("odd_reports") / layout
    project.flags = {"dataset": "custom", "name": "run", "data_dir": folder, "normal": good}
    project.run("Evaluate")
    scores = read(project.out() / "scores.json")
    assert (scores["detection"]["changed"], scores["detection"]["unchanged"]) == (2, 1)
    masks = [np.asarray(Image.open(one)) > 0 for one in sorted(folder.rglob("*.png")) if "test" not in one.parts]
    marked = np.reshape(masks, (2, -1, *masks[0].shape)).any(1).sum() / (3 * masks[0].size)
    assert scores["regions"]["pixels"]["F1_marking_all"] == pytest.approx(200 * marked / (1 + marked), abs=0.01)
    assert scores["regions"]["heat_map"].keys() == {"AUROC", "AUPRO"}


def test_aupro_counts_a_small_defect_as_much_as_a_large_one():
    mask, found = np.zeros((40, 40), bool), Localisation()
    mask[:9, :11] = mask[30, 30] = True
    heat = np.where(mask, 0.9, 0.5)
    heat[30, 30] = 0.1
    found.add(heat, mask)
    assert found.scores() == pytest.approx({"AUROC": 99, "AUPRO": 50})
