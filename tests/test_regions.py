"""Learning from masks and boxes, and returning regions."""

import json
from itertools import count

import numpy as np
import pytest
import torch
from PIL import Image
from pycocotools.cocoeval import COCOeval

from r3net import Captioner, Region
from r3net.artifacts.bundle import read_bundle
from r3net.artifacts.features import FeatureStore
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import decode_mask, read_predictions
from r3net.io.pictures.masks import load_mask
from r3net.model.additions.region_loss import UNCHANGED, WENT, fine
from r3net.model.additions.region_net import RegionShape
from r3net.predictors.trained.predictor import TrainedPredictor
from r3net.regions.detections import Detections
from r3net.regions.labels import Labelled
from r3net.regions.region import blobs, filled, painted
from r3net.tasks.score.regions import Marked, RegionScores, _as_coco
from r3net.tasks.train.crop_store import CropStore
from r3net.tasks.train.crops import CropSampler
from r3net.text.compose import compose
from tests.support import ROOT, Project, read, scattered, sides


def test_boxes_alone_teach_labelled_regions_and_composed_captions(marked):
    regions = read(marked.out() / "scores.json")["regions"]
    assert regions["boxes"]["F1"] > 80
    assert set(regions["boxes"]["by_label"]) == {"red", "blue"}
    assert "tagger" not in read(marked.entry("vocabulary") / "manifest.json")["inputs"]
    said = Captioner.load(marked.out() / "model").caption(*sides(marked, "test2"))
    assert said.text == compose(said.detections, (64, 48)) == read(marked.out() / "captions.json")[2]["caption"]
    assert np.array_equal(said.mask, filled([region.box for region in said.regions], (64, 48)))


def test_masks_and_captions_teach_one_model_whose_words_and_regions_agree(photo):
    assert read(photo.out() / "scores.json")["regions"]["pixels"]["F1"] > 70
    decoded = read_predictions(photo.entry("decode"))
    captions = Captioner.load(photo.out() / "model").caption_pairs(sides(photo, f"test{n}") for n in range(8))
    for said, text, finding in zip(captions, decoded.captions, decoded.findings, strict=True):
        assert said.text == text
        assert (
            (text != "nothing has changed") == bool(said.regions) == said.mask.any() == (said.change_probability >= 0.5)
        )
        assert (said.mask != decode_mask(finding["mask"])).sum() <= 2
        assert sum(region.area for region in said.regions) == said.mask.sum()


def test_regions_are_in_the_pixels_of_the_upright_after_image(marked, tmp_path):
    captioner, (before, after) = Captioner.load(marked.out() / "model", tile=200), sides(marked, "test1")
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(after).resize((192, 144), Image.NEAREST).rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    small, large = captioner.caption(before, after), captioner.caption(before, tmp_path / "turned.png")
    assert large.mask.shape == (144, 192)
    assert large.regions[0].box == pytest.approx(3 * np.array(small.regions[0].box), abs=6)


@pytest.mark.parametrize("name", ["r3net_ssp", "r3net_plus"])
def test_the_first_releases_models_give_regions_and_admit_what_they_cannot_tell(marked, name):
    said = Captioner.load(ROOT / "tests/fixtures/format1/runs" / name / "model").caption(*sides(marked, "test1"))
    assert (said.change_probability, said.unfamiliar, said.mask.shape) == (None, None, (48, 64))
    assert bool(said.regions) == (said.text != "nothing has changed") == said.mask.any()


@pytest.mark.slow
def test_any_mix_of_labels_trains_and_each_label_reruns_its_readers(tmp_path):
    project = Project(tmp_path, region_steps=2)
    scattered(project.data, "captions", "masks", "boxes")
    blanks = {"train1": "mask", "train2": "caption", "val1": "caption", "test1": "caption", "test2": "mask"}
    project.edit_rows(lambda rows: [rows[name].update({column: ""}) for name, column in blanks.items()])
    project.run(cider_steps=1)
    scores = read(project.out() / "scores.json")
    assert (scores["all"]["pairs"], scores["regions"]["pairs"]) == (3, 4)
    Image.new("L", (64, 48), 255).save(project.data / "test3_mask.png")
    assert project.run(cider_steps=1) == {"score"}
    Image.new("L", (64, 48), 255).save(project.data / "train3_mask.png")
    assert project.run() - {"calibrate", "decode", "score"} == {"train"}
    project.run(region_steps=0)
    assert not (project.out() / "model/regions.safetensors").exists()


def test_region_training_carries_on_from_a_checkpoint_to_the_same_model(tmp_path, monkeypatch):
    monkeypatch.setattr("r3net.training.loop.LOG_EVERY", 2)
    whole, cut = (Project(tmp_path / name, region_steps=5, checkpoint_seconds=0) for name in ("whole", "cut"))
    for project in (whole, cut):
        scattered(project.data, "masks")
    whole.run()
    calls, at = count(1), CropSampler.at

    def falter(self, *arguments):
        if next(calls) == 4:
            raise OSError("the power went")
        return at(self, *arguments)

    monkeypatch.setattr(CropSampler, "at", falter)
    assert cut.error() == "OSError: the power went"
    cut.run()
    assert next(calls) == 8
    assert len({(project.out() / "model/regions.safetensors").read_bytes() for project in (whole, cut)}) == 1


@pytest.mark.slow
def test_fine_tuning_starts_from_the_first_models_regions(marked, tmp_path):
    project = marked.copy(tmp_path)
    project.run(name="tuned", init_from=marked.out() / "model", region_steps=1)
    project.run(name="new", region_steps=1)
    tuned, new = (read(project.out(name) / "run.json")["stages"]["train"]["path"] for name in ("tuned", "new"))
    losses = [
        read(project.workdir / path / "history.json")["regions"]["losses"][0]["loss/regions"] for path in (tuned, new)
    ]
    assert losses[0] < losses[1] / 2


@pytest.mark.parametrize("has_boxes", [True, False])
def test_a_crops_pixels_labels_and_features_are_turned_alike(photo, tmp_path, has_boxes):
    dataset, store = read_pairs(photo.entry("ingest")), FeatureStore(photo.entry("features"))
    shape = RegionShape(store.shape[0], 128, True, has_boxes, knows_direction=True)
    sampler = CropSampler(CropStore(shape, dataset, dataset.split("train"), photo.data, store, tmp_path))
    pixels, features, (state, _, appeared, boxes) = sampler.store.cut(sampler.at(0, 0), sampler.side)
    (in_before, in_after), mask = (pixels.amax(2) > 180).unbind(1), (state != UNCHANGED).float()
    assert torch.equal(state == WENT, in_before & (mask == 1) & (not has_boxes))
    is_coloured = (in_before | in_after).float()
    assert (is_coloured != mask).float().mean() < 0.01
    assert appeared[fine(in_before & (mask == 1))].max() < 0.1 < 0.9 < appeared[fine(in_after & (mask == 1))].min()
    coarse, apart = torch.nn.functional.avg_pool2d(is_coloured, 16), (features[:, 0] - features[:, 1]).abs().mean(1)
    assert torch.corrcoef(torch.stack([coarse.flatten(), apart.flatten()]))[0, 1] > 0.5
    assert (boxes is not None) == has_boxes
    if has_boxes:
        assert fine(is_coloured)[boxes[:, 0] > 0.7].mean() == 1


def test_small_regions_keep_their_pixels(tmp_path, capsys):
    for side, seen in ((60, 256), (20, 608), (4, 1008)):
        project = Project(tmp_path / str(side), region_steps=1)
        scattered(project.data, "boxes", train=2, val=1, test=1)
        for path in project.data.glob("*.png"):
            Image.open(path).resize((1000, 100)).save(path)
        (project.data / "boxes.csv").write_text(f"id,left,top,right,bottom\ntrain1,0,0,{side},{side}")
        project.run("Train")
        assert f"seen at {seen} pixels" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("regions", "text"),
    [
        ([], "no change"),
        ([(5, 5, "short"), (45, 45, "spur")], "two changes: a short at the top left, and a spur in the middle"),
        ([(80, 45, "open")], "one change: an open on the right"),
        ([(45, 80, None)] * 2, "two changes at the bottom"),
        ([(5, 5, None), *[(80, 80, "box")] * 13], "14 changes: 13 boxes at the bottom right, and one at the top left"),
    ],
)
def test_composed_captions(regions, text):
    assert (
        compose(Detections.of(Region((x, y, x + 9, y + 9), label, 1, 1) for x, y, label in regions), (100, 100)) == text
    )


def test_patches_become_regions_and_specks_are_dropped():
    strength = np.zeros((10, 10))
    strength[1:4, 2:4], strength[4, 4], strength[6:9, 0], strength[9, 9] = 0.6, 0.6, 0.9, 1
    mask = painted(regions := blobs(strength, 0.5, least_area=0.02), strength.shape[::-1])
    assert [(region.box, region.area) for region in regions] == [((0, 6, 1, 9), 3), ((2, 1, 5, 5), 7)]
    assert [region.score for region in regions] == pytest.approx([0.9, 0.6])
    assert mask.sum() == 10


def test_scores_by_hand():
    true = [(0, 0, 10, 10, "a"), (20, 0, 30, 10, "a"), (40, 0, 50, 10, "b")]
    said = [
        ((0, 0, 10, 4), "a", 0.9),
        ((0, 0, 10, 10), "a", 0.8),
        ((40, 0, 50, 10), "a", 0.7),
        ((20, 0, 30, 10), "a", 0.6),
    ]
    found = Marked([Region(*one, 0) for one in said], filled([(0, 0, 10, 4), (10, 0, 20, 1)], (60, 10)))
    judge = RegionScores()
    judge.add(found, Labelled(filled([true[0][:4]], (60, 10)), true), has_mask=True)
    pixels, boxes = (judge.scores()[kind] for kind in ("pixels", "boxes"))
    assert pixels == pytest.approx(
        {"precision": 80, "recall": 40, "F1": 8000 / 150, "IoU": 4000 / 110, "F1_marking_all": 200 / 7}
    )
    expected = {"found": 2, "missed": 1, "false": 2, "F1": 400 / 7, "F1_any_label": 600 / 7, "mAP": 37.6, "mAP50": 25}
    assert {name: boxes[name] for name in expected} == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("seed", range(3))
def test_boxes_are_matched_as_pycocotools_matches_them(seed):
    rng, judge = np.random.default_rng(seed), RegionScores()

    def some():
        corners = [(corner, corner + rng.uniform(8, 14, 2)) for corner in rng.uniform(0, 15, (rng.integers(7), 2))]
        return [(*first, *last, str(rng.choice(["a", "b"]))) for first, last in corners]

    for _ in range(30):
        regions = [Region(box[:4], box[4], 1 - place / 10, 0) for place, box in enumerate(some())]
        judge.add(Marked(regions, None), Labelled(None, some() or [(0, 0, 1, 1, "a")]), has_mask=False)
    said = _as_coco([[((*one.box, one.label), one.score) for one in regions] for regions in judge.found], ["a", "b"])
    theirs = COCOeval(_as_coco([[(box, 1) for box in boxes] for boxes in judge.true], ["a", "b"]), said, "bbox")
    theirs.params.iouThrs, theirs.params.areaRng = np.array([0.33]), [[0, 1e9]]
    theirs.evaluate()
    hits = sum((image["dtMatches"] > 0).sum() for image in theirs.evalImgs if image)
    assert judge.scores()["boxes"]["found"] == hits > 10


def test_the_command_writes_a_mask_and_draws_nothing_where_nothing_changed(marked, tmp_path, r3net):
    flags = ["--model", marked.out() / "model", "--mask", tmp_path / "mask.png", "--figure", tmp_path / "figure.png"]
    before, after = sides(marked, "test1")
    for images, changed in (((before, after), True), ((after, after), False)):
        regions = json.loads(r3net("caption", *images, "--json", *flags))["regions"]
        assert np.array_equal(
            Image.open(tmp_path / "mask.png"), 255 * filled([one["box"] for one in regions], (64, 48))
        )
        is_plain = np.array_equal(
            np.asarray(Image.open(tmp_path / "figure.png"))[:, 648:], Image.open(after).resize((640, 480))
        )
        assert bool(regions) == changed != is_plain
    assert "would replace" in r3net("caption", before, after, *flags[:2], "--mask", after, status=1)


def test_a_list_computes_each_pair_once_and_names_its_files_safely(marked, tmp_path, r3net, monkeypatch):
    named = {"../up": "test1", "again": "test1", "UP": "test2", "": "test3"}
    (tmp_path / "list.csv").write_text(
        "\n".join(
            ["id,before,after", *(f"{id},{a},{b}" for id, name in named.items() for a, b in [sides(marked, name)])]
        )
    )
    prepared, prepare = [], TrainedPredictor.prepare
    monkeypatch.setattr(TrainedPredictor, "prepare", lambda self, view: prepared.append(view) or prepare(self, view))
    flags = ["--model", marked.out() / "model", "--masks", tmp_path / "masks", "--figures", tmp_path / "figures"]
    lines = list(map(json.loads, r3net("caption", "--pairs", tmp_path / "list.csv", *flags).splitlines()))
    assert [line.get("id") for line in lines] == ["../up", "again", "UP", None]
    assert len(prepared) == len(list(tmp_path.glob("masks/*"))) == len(list(tmp_path.glob("figures/*"))) == 3
    for line in lines:
        assert np.array_equal(load_mask(line["mask"]), filled([one["box"] for one in line["regions"]], (64, 48)))


@pytest.mark.parametrize("labels", ["another language", "types that are not changes", "captions only of no change"])
def test_an_empty_mask_means_unchanged_whatever_the_words(tmp_path, labels):
    project = Project(tmp_path, region_steps=2, consensus="true")
    boxes = scattered(project.data, "masks")
    columns = {
        "another language": lambda box: {"caption": "ein Quadrat" if box else "keine Änderung"},
        "types that are not changes": lambda box: {"type": "urban"},
        "captions only of no change": lambda box: {"caption": "" if box else "no change"},
    }[labels]
    project.edit_rows(lambda rows: [row.update(columns(boxes[name])) for name, row in rows.items()])
    project.run()
    model = read_bundle(project.out() / "model")
    assert "calibration" in model.parts
    assert model.vocabulary.has_words == (labels == "another language") == ("keine änderung" in model.no_change)
    assert [one["changed"] for one in read(project.out() / "pair_scores.json")["pairs"].values()] == [False] + [
        True
    ] * 3


def test_boxes_that_are_only_there_to_judge_leave_training_to_the_captions(tmp_path):
    project = Project(tmp_path)
    scattered(project.data, "captions")
    (project.data / "boxes.csv").write_text("id,left,top,right,bottom\ntest1,0,0,9,9")
    project.run()
    model = read_bundle(project.out() / "model")
    assert ("regions" in model.parts, model.no_change) == (False, ("nothing has changed",))
    assert read(project.out() / "scores.json")["regions"]["pairs"] == 4


def test_variants_share_the_region_network_also_after_gc(photo, tmp_path, r3net):
    project = photo.copy(tmp_path)
    r3net("gc", "--workdir", project.workdir)
    [entry] = project.workdir.glob("cache/regions/*")
    made = (entry / "manifest.json").read_bytes()
    assert "train" in project.run(variant="rrm", steps=2, learning_rate=0.1)
    assert [path.read_bytes() for path in project.workdir.glob("cache/regions/*/manifest.json")] == [made]
    assert (project.out() / "train.log").read_text().count("loss/regions") == 5
