import json
import shutil
from collections import Counter

import pytest

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.pairs import Pair
from r3net.tasks.ingest.datasets import levir_cc
from r3net.tasks.ingest.scan import read_annotations
from r3net.tasks.ingest.settings import DataSettings
from tests.support import Project, edit_json, read, shared


def pairs_of(dataset, folder, limit=0):
    return read_annotations(DataSettings(dataset, limit), folder)


@pytest.fixture
def spot(tmp_path):
    (tmp_path / "annotations").mkdir()
    for split, ids in {"train": ["9", "2", "9"], "val": ["40"], "test": ["7"]}.items():
        entries = [{"img_id": id, "sentences": [f"{split} {number}"]} for number, id in enumerate(ids)]
        (tmp_path / f"annotations/{split}.json").write_text(json.dumps(entries, indent=1), encoding="utf-8-sig")
    return tmp_path


def test_spot_the_diff_merges_entries_and_finds_images_by_name(spot):
    (spot / "any/name").mkdir(parents=True)
    (spot / "any/name/9.png").touch()
    first = Pair("9", "train", "any/name/9.png", "resized_images/9_2.png", ["train 0", "train 2"])
    assert pairs_of("spot_the_diff", spot)[0] == first
    assert [pair.id for pair in pairs_of("spot_the_diff", spot, limit=1)] == ["9", "40", "7"]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('[{"img_id": "1",\n "sentences": []}x]', "val.json, line 2, column 18"),
        ('[{"img_id": "1", "sentences": "text"}]', 'val.json, entry 1, "sentences": expected a list'),
        ('[{"sentences": []}]', '"img_id": expected text, found nothing'),
        ('[{"img_id": "1", "sentences": []}]', "has no caption"),
        ('[{"img_id": "1", "sentences": ["\\ud83d"]}]', "half of a Unicode escape"),
        ('[{"img_id": "9", "sentences": ["a"]}]', '"9" is in train and in val'),
        ("[]", "no pair is in val"),
    ],
)
def test_a_faulty_annotation_is_named_with_its_place(spot, content, words):
    (spot / "annotations/val.json").write_text(content)
    with pytest.raises(R3NetError, match=words):
        pairs_of("spot_the_diff", spot)


def test_clevr_change_reads_the_complete_real_index(tmp_path):
    folder = shutil.copytree(shared("clevr_change_index"), tmp_path / "data", copy_function=shutil.copyfile)
    folder.chmod(0o755)
    captions = {f"CLEVR_default_{n:06d}.png": ["a"] for split in read(folder / "splits.json").values() for n in split}
    for name in ("change_captions.json", "no_change_captions.json"):
        (folder / name).write_text(json.dumps(captions))
    pairs = pairs_of("clevr_change", tmp_path)
    assert Counter(pair.split for pair in pairs) == {"train": 67_660, "val": 3_976, "test": 7_970}
    assert {pair.type for pair in pairs} == {"color", "material", "add", "drop", "move", "none"}
    before, after = "data/images/CLEVR_default_001956.png", "data/nsc_images/CLEVR_nonsemantic_001956.png"
    assert pairs[1] == Pair("001956.png_n", "train", before, after, ["a"], "none")


@pytest.mark.slow
def test_the_real_clevr_change_sample_runs_to_a_report(tmp_path):
    project = Project(tmp_path, dataset="clevr_change", data_dir=shared("clevr_change_sample"))
    project.run()
    scores = read(project.out() / "scores.json")
    assert [scores["all"]["pairs"], scores["unchanged"]["pairs"], scores["by_type"]["color"]["pairs"]] == [8, 4, 4]


def test_levir_cc_reads_the_real_sample_and_runs(tmp_path):
    sample = shared("levir_cc_sample")
    first = levir_cc.read(sample)[0]
    assert first[:4] == (
        "train_000016.png",
        "train",
        "images/train/A/train_000016.png",
        "images/train/B/train_000016.png",
    )
    assert first.captions[0] == "several houses appear on the bareland at the bottom ."

    project = Project(tmp_path, dataset="levir_cc")
    shutil.copytree(sample, project.data, copy_function=shutil.copyfile)
    assert "no pair is in val or test" in project.error()
    changes = [{}, {"split": "val"}, {"split": "test", "changeflag": 0}]
    edit_json(project.data / "LevirCCcaptions.json", lambda file: list(map(dict.update, file["images"], changes)))
    project.run()
    assert read(project.out() / "scores.json")["unchanged"]["pairs"] == 1


def test_all_unusable_images_are_named_before_any_heavy_work(project):
    (project.data / "train1_a.png").unlink()
    (project.data / "val1_a.png").write_text("<html>")
    cut = project.data / "test1_a.png"
    cut.write_bytes(cut.read_bytes()[:900])
    message = project.error(workdir=project.folder / "new")
    for words in (
        "3 of the images",
        "train1_a.png: no such file",
        "val1_a.png: not an image",
        "test1_a.png: unreadable",
    ):
        assert words in message
    assert not list(project.folder.glob("new/cache/*/*/manifest.json"))


def test_a_long_list_of_unusable_images_goes_to_a_file(project):
    for image in project.data.glob("*.png"):
        image.write_text("no picture")
    assert "and 2 more" in project.error()
    assert len((project.workdir / "cache/unusable-images.txt").read_text().splitlines()) == 32


def test_training_captions_with_no_words_are_explained(project):
    project.edit_rows(lambda rows: [row.update(caption="...") for row in rows.values()])
    assert "no training caption has a word" in project.error()


def test_annotations_with_no_images_say_where_to_get_them(tmp_path):
    project = Project(tmp_path, dataset="spot_the_diff")
    (project.data / "annotations").mkdir(parents=True)
    for number, split in enumerate(("train", "val", "test")):
        (project.data / f"annotations/{split}.json").write_text(
            json.dumps([{"img_id": number, "sentences": ["a car"]}])
        )
    said = project.error("Ingest")
    assert "none of the 6 images" in said
    assert "https://drive.google.com/" in said
    assert len(said.splitlines()) == 3
