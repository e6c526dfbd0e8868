"""Scores and labels as other programs leave them."""

import json

import pytest

from r3net.artifacts.errors import R3NetError, describe
from r3net.runtime import devices
from r3net.tasks.ingest.annotations import checked_captions
from r3net.tasks.ingest.scan import read_annotations, scan
from r3net.tasks.ingest.settings import DataSettings
from r3net.tasks.score.files import score_files
from tests.ingesting import ingest
from tests.support import shared


@pytest.mark.parametrize(
    ("text", "captions"),
    [
        ("<start> a car left <end> <pad> <pad>", ["a car left"]),
        ("<s>a <unk> left</s> left left", ["a <unk> left"]),
        ("[CLS] a car left [SEP]", ["a car left"]),
        ("['a car, left', \"it's gone\"]", ["a car, left", "it's gone"]),
        ("['<start> a car <end>' 'a bus']", ["a car", "a bus"]),
        ("[left] a car < a bus", ["[left] a car < a bus"]),
    ],
)
def test_a_caption_loses_what_a_program_left_around_it(text, captions):
    assert checked_captions([text], "here") == captions


@pytest.mark.parametrize("name", ["end_tokens", "list_string", "dict", "png_ids"])
def test_every_shape_of_the_same_captions_scores_the_same(name):
    folder = shared("odd_reports") / f"score_{name}"
    scores = score_files([folder / "pred.json"], folder / "refs.json", ["bleu", "cider"], None, False)["all"]
    assert (scores["BLEU-4"], scores["CIDEr"]) == pytest.approx((11.06, 52.14), abs=0.01)


def test_an_id_that_could_mean_two_references_is_refused(tmp_path):
    (tmp_path / "pred.json").write_text(json.dumps({"1": "a car"}))
    (tmp_path / "refs.json").write_text(json.dumps({"1.png": ["a car"], "1.jpg": ["a bus"]}))
    with pytest.raises(R3NetError, match="do not match"):
        score_files([tmp_path / "pred.json"], tmp_path / "refs.json", ["cider"], None, True)


def test_spot_the_diff_may_have_its_annotations_beside_its_images():
    pair = read_annotations(DataSettings("spot_the_diff"), shared("odd_reports") / "spot_flat")[0]
    assert pair[:4] == ("76", "train", "images/76.png", "images/76_2.png")


def test_levir_mcis_masks_are_read_with_its_captions_or_said_to_be_left(tmp_path):
    folder = shared("odd_reports") / "levir_mci"
    done = ingest(folder, "levir_mci", tmp_path, mask_classes="0=none,128=road,255=building")
    shares = [done.labels(name).mask.mean() for name in ("val_000002.png", "test_000003.png")]
    assert shares == pytest.approx([0.181, 0.241], abs=0.001)
    assert "--dataset levir_mci" in scan(DataSettings("levir_cc"), folder, str).warnings[0]


def test_the_box_that_label_studio_returns_beside_an_outline_is_no_region(tmp_path):
    done = ingest(shared("odd_labels") / "coco_box_and_outline", within=tmp_path)
    labels = [done.labels(f"p{number}") for number in range(10)]
    assert [len(one.boxes) for one in labels] == [1] * 10
    assert all(1500 < one.mask.sum() < 2700 for one in labels)


def test_images_that_nobody_may_have_opened_need_a_flag():
    def boxes(meaning):
        pairs = read_annotations(
            DataSettings("custom", empty_images=meaning), shared("odd_labels") / "coco_never_opened"
        )
        return sorted(len(pair.boxes) for pair in pairs)

    with pytest.raises(R3NetError, match=r'4 of the 10 images have no shape, such as "p6".*--empty-images'):
        boxes("ask")
    assert (boxes("unchanged"), boxes("unlabelled")) == ([0] * 4 + [1] * 6, [1] * 6)


@pytest.mark.parametrize("name", ["two_subsets", "overhang", "pose"])
def test_yolos_other_forms_give_a_box_in_every_pair(name, tmp_path):
    done = ingest(shared("odd_labels") / f"yolo_{name}", within=tmp_path)
    labels = [done.labels(f"p{number}") for number in range(10)]
    assert all(one.boxes for one in labels)
    assert name != "pose" or labels[0].boxes[0] == pytest.approx((120, 70, 180, 130, "car"))


def test_a_gpu_that_is_full_or_of_no_use_is_named(monkeypatch, tmp_path):
    assert "--feature-cache-gb" in describe(RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB"))
    said = []
    monkeypatch.setattr("r3net.runtime.drivers.NVIDIA_DEVICES", str(tmp_path))
    monkeypatch.setattr(devices.logger, "warning", said.append)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert [devices.choose_device(name).type for name in ("auto", "cpu")] == ["cpu", "cpu"]
    assert ["NVIDIA GPU that torch can't use" in text for text in said] == [True]
