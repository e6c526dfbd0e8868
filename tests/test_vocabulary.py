import shutil
from collections import Counter

import pytest

from r3net.artifacts.pairs import SPLITS, read_pairs
from tests.support import Project, paint, read, shared


@pytest.mark.slow
def test_real_spot_the_diff_annotations_give_the_known_counts(tmp_path):
    project = Project(tmp_path, dataset="spot_the_diff", preset="paper")
    shutil.copytree(shared("spot_the_diff/annotations"), project.data / "annotations")
    (project.data / "resized_images").mkdir()
    paint(tmp_path / "placeholder.png", 0)
    for id in {entry["img_id"] for split in SPLITS for entry in read(project.data / f"annotations/{split}.json")}:
        for name in (f"{id}.png", f"{id}_2.png"):
            (project.data / "resized_images" / name).symlink_to(tmp_path / "placeholder.png")
    project.run("Vocabulary")

    dataset = read_pairs(next(project.workdir.glob("cache/ingest/*")))
    pairs = [dataset.split(split) for split in SPLITS]
    captions = [[caption.strip() for pair in split for caption in pair.captions] for split in pairs]
    assert list(map(len, pairs)) == [8566, 1493, 1270]
    assert list(map(len, captions)) == [17676, 3310, 2107]
    assert [split.count("") for split in captions] == [53, 6, 7]
    assert [sum(not "".join(pair.captions).strip() for pair in split) for split in pairs] == [37, 4, 7]

    vocabulary = read(next(project.workdir.glob("cache/vocabulary/*/vocabulary.json")))
    statistics, counts = vocabulary["statistics"], vocabulary["words"].values()
    by_spaces = Counter(" ".join(captions[0]).split())
    assert [sum(count >= least for count in by_spaces.values()) for least in (1, 2, 5)] == [2054, 1188, 738]
    # One fewer each, since "cannot" is "can not" to COCO's tokenizer and so to ours.
    assert (statistics["distinct_words"], len(counts), sum(count >= 5 for count in counts)) == (2053, 1187, 737)
    assert [word for word, count in by_spaces.items() if count >= 2 and word not in vocabulary["words"]] == ["cannot"]
    assert statistics["length"] == {"median": 10, "p99": 27, "longest": 53}
    assert max(len(caption.split()) for split in captions for caption in split) == 56
    assert 0 < statistics["unknown_word_rate"] < 0.01
    assert len(vocabulary["skeleton"]) == 50
    assert {"car", "person", "people", "lot", "image", "parking", "picture"} <= set(list(vocabulary["skeleton"])[:10])
    assert not {"after", "the"} & set(vocabulary["skeleton"])
    assert vocabulary["skeleton"]["before"]["tag"] == "ADJ"  # in 62% of its uses, as in "the before image"
    assert not (project.workdir / "cache/features").exists()


def test_a_small_corpus_has_a_small_skeleton_from_training_alone(project):
    project.edit_rows(lambda rows: rows["val1"].update(caption="a zebra has appeared"))
    project.run()
    vocabulary = read(project.entry("vocabulary") / "vocabulary.json")
    assert "zebra" not in vocabulary["words"]
    assert set(vocabulary["skeleton"]) == {"square", "appeared", "changed", "red", "green", "blue", "yellow"}
    assert vocabulary["skeleton"]["appeared"] == {"tag": "VERB", "count": 6}
    assert set(read(project.entry("vocabulary") / "labels.json")["labels"][1]) == {"red", "square", "appeared"}


def test_a_corpus_with_no_skeleton_word_trains(project):
    project.edit_rows(lambda rows: [row.update(caption="it is in there") for row in rows.values()])
    project.run()
    assert read(project.out() / "model/vocabulary.json")["skeleton"] == []


def test_a_minimum_count_that_leaves_no_word_is_explained(project):
    assert "Lower --min-count" in project.error(min_count=1000)
