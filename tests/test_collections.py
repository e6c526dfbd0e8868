"""Pictures as people keep them: two folders, and a draft dataset from them."""

import json
import shutil

import pytest
from PIL import Image
from pycocotools.coco import COCO

from pipeline.cli import main
from tests.support import Project, read, sides


@pytest.fixture
def folders(marked, tmp_path):
    for side, name in enumerate(("old", "new")):
        (tmp_path / name).mkdir()
        for number in range(30):
            shutil.copy(sides(marked, f"train{number}")[side], tmp_path / name / f"{number}.png")
    return tmp_path / "old", tmp_path / "new"


def test_two_folders_are_paired_by_name_and_the_rest_is_listed(marked, folders, capsys):
    old, new = folders
    (new / "1.png").rename(new / "1.PNG")
    Image.open(new / "2.png").save(new / "2.bmp")
    (new / "2.png").rename(new / "lone.png")
    (old / "3.png").unlink()
    for junk in ("._4.png", "Thumbs.db"):
        (new / junk).write_text("junk")
    assert main(["caption", str(old), str(new), "--model", str(marked.out() / "model")]) == 0
    out, err = capsys.readouterr()
    lines = {line["id"]: line for line in map(json.loads, out.splitlines())}
    assert lines.keys() == set(map(str, range(30))) - {"3"}
    assert [[region["label"] for region in lines[id]["regions"]] for id in "012"] == [[], ["red"], ["blue"]]
    assert err.split()[-2:] == [str(new / "3.png"), str(new / "lone.png")]


def test_a_draft_is_coco_and_trains_as_it_is_and_once_corrected(marked, folders, tmp_path, r3net):
    project = Project(tmp_path, region_steps=2, limit=0)
    line = ["caption", *folders, "--model", marked.out() / "model", "--draft", project.data]
    said = list(map(json.loads, r3net(*line).splitlines()))
    coco = COCO(project.data / "boxes.json")
    assert len(coco.anns) == sum(len(one["regions"]) for one in said) > 15
    assert all((project.data / "after" / image["file_name"]).is_file() for image in coco.imgs.values())
    assert all("model-labelled" in (project.data / name).read_text() for name in ("pairs.csv", "boxes.json"))
    assert "is not empty" in r3net(*line, status=1)
    assert "train" in project.run()

    corrected = read(project.data / "boxes.json")  # as Label Studio gives it back
    for image in corrected["images"]:
        image["file_name"] = f"images/0a1b2c3d-{image['file_name']}"
    corrected["categories"][0]["name"] = "stain"
    (project.data / "boxes.json").write_text(json.dumps(corrected))
    project.run(empty_images="unchanged")
    assert "stain" in read(project.out() / "model/config.json")["parts"]["regions"]["labels"]
