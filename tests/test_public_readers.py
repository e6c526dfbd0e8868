"""The layouts of the other public datasets, and the protocols of their published scores."""

import json

import numpy as np
import pytest
from PIL import Image

from pipeline.flags.options import resolve
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import SPLITS, read_pairs
from r3net.tasks.ingest.scan import read_annotations
from r3net.tasks.ingest.settings import DataSettings
from r3net.tasks.score.corpus import Corpus
from r3net.tasks.score.metrics import s_star, score_groups
from tests.support import Project, paint, read, shared


def saved(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(content))


def found(dataset, folder, **settings):
    return [pair[:5] for pair in read_annotations(DataSettings(dataset, **settings), folder)]


def levir(folder):
    entries = []
    for split in SPLITS:
        for number, text in enumerate(("there is no difference", f"a road and a {split} house appear")):
            name, mask = f"{split}_{number:06d}.png", np.zeros((48, 48, 3), np.uint8)
            for seed, side in enumerate("AB"):
                paint(
                    folder / f"images/{split}/{side}/{name}", 2 * len(entries) + seed, "red" if seed * number else None
                )
            mask[12:24, 12:36], mask[24:36, 12:36] = 128 * number, 255 * number
            (folder / f"images/{split}/label").mkdir(exist_ok=True)
            Image.fromarray(mask).save(folder / f"images/{split}/label/{name}")
            sentences = [{"raw": f" {text} .", "tokens": text.split()}] * 2
            entries.append(
                {"filepath": split, "filename": name, "split": split, "changeflag": number, "sentences": sentences}
            )
    saved(folder / "LevirCCcaptions.json", {"images": entries})


def test_levir_mci_trains_on_its_captions_and_its_classes_by_the_published_protocol(tmp_path):
    project = Project(tmp_path, dataset="levir_mci", protocol="published", steps=2, region_steps=2, metrics="cider")
    levir(project.data)
    project.run()
    pair = read_pairs(project.entry("ingest")).split("test")[1]
    assert (pair.classes, pair.captions[0]) == (["building", "road"], "a road and a unk house appear")
    assert read(project.out() / "scores.json")["regions"]["pixels"]["by_label"].keys() == {"building", "road"}
    assert found("levir_cc", project.data)[-1][4][0] == "a road and a test house appear ."


def test_numbers_for_words_change_no_score_that_knows_no_english():
    corpus = Corpus.of(["a road is built", "no change"], [["a road was built"], ["no change here"]], {"all": [0, 1]})
    assert corpus.numbered().items[0] == ("1 2 3 4", ("1 2 5 4",))
    plain, numbered = (score_groups(one, ["bleu", "rouge", "cider"])["all"] for one in (corpus, corpus.numbered()))
    assert plain == pytest.approx(numbered)
    assert s_star(plain) is None
    assert s_star({"BLEU-4": 62.77, "METEOR": 39.61, "ROUGE-L": 74.12, "CIDEr": 134.12}) == pytest.approx(77.655)


def test_spot_the_diffs_multi_change_form_has_one_caption_of_at_most_60_words():
    pairs = {pair[0]: pair[4] for pair in found("spot_the_diff", shared("spot_the_diff"), protocol="multi_change")}
    assert (len(pairs), {len(captions) for captions in pairs.values()}) == (11_329, {1})
    assert [len(pairs[name][0].split()) for name in ("243", "161", "3")] == [60, 60, 0]
    assert resolve({"dataset": "spot_the_diff", "protocol": "multi_change"}).train.max_words == 60


@pytest.mark.parametrize("flags", [{"dataset": "custom"}, {"dataset": "levir_cc", "metrics": "spice"}])
def test_a_protocol_acts_or_is_refused(flags):
    with pytest.raises(R3NetError, match="--protocol published"):
        resolve(flags | {"protocol": "published"})


def test_clevr_dc_has_its_numbers_with_or_without_zeros(tmp_path):
    saved(tmp_path / "dc/split.json", {split: [number] for number, split in enumerate(SPLITS)})
    saved(tmp_path / "dc/captions.json", {str(number): [f"caption {number}"] for number in range(3)})
    paint(tmp_path / "dc/bef/000001.png", 0)
    assert found("clevr_dc", tmp_path)[:2] == [
        ("0", "train", "dc/bef/0.png", "dc/aft/0.png", ["caption 0"]),
        ("1", "val", "dc/bef/000001.png", "dc/aft/000001.png", ["caption 1"]),
    ]


def test_image_editing_request_finds_its_images_by_name(tmp_path):
    for name in ("train", "valid", "test"):
        saved(tmp_path / f"data/{name}.json", [{"uid": name, "img0": "a.png", "img1": "b.jpg", "sents": ["zoom out"]}])
    paint(tmp_path / "unpacked/a.png", 0)
    assert found("image_editing_request", tmp_path)[1] == (
        "valid",
        "val",
        "unpacked/a.png",
        "images/b.jpg",
        ["zoom out"],
    )


def test_dubai_cc_has_a_file_for_each_split_and_a_folder_for_each_year(tmp_path):
    for name in ("Train", "Validation", "Test"):
        entry = {"filename": f"{name}.tif", "sentences": [{"raw": "A road appears."}]}
        saved(tmp_path / f"public/description_jsontr_te_val/{name}_Dubai_CC.json", {"images": [entry]})
    images = (f"public/imgs_tiles/RGB/500_{year}/Validation.tif" for year in (2000, 2010))
    assert found("dubai_cc", tmp_path)[1] == ("Validation.tif", "val", *images, ["A road appears."])
    (tmp_path / "public/description_jsontr_te_val/Test_Dubai_CC.json").unlink()
    with pytest.raises(R3NetError, match=r"has no description_jsontr_te_val/Test_\*"):
        found("dubai_cc", tmp_path)
