"""Masks and boxes as people save them."""

import json

import numpy as np
import pytest
from PIL import Image

from r3net import R3NetError
from r3net.artifacts.predictions import decode_mask, encode_mask
from r3net.io.pictures.masks import load_mask
from r3net.tasks.ingest.datasets import custom
from tests.support import Project, edit_text, scattered

MASK = np.zeros((24, 32), bool)
MASK[:16, :8] = True
GREY = Image.fromarray(MASK).convert("L")
PAIRS = "id,before,after\none,a.png,new/b.png\ntwo,c.png,new/d.png\n"
BOXES = "id,left,top,right,bottom,label\none,1,2,11.5,12,open circuit\none,3,4,5,6,\n"
EXPECTED = [[(1, 2, 11.5, 12, "open circuit"), (3, 4, 5, 6, None)], []]


def painted(inside, outside):
    return Image.fromarray(np.where(MASK[..., None], inside, outside).astype(np.uint8))


def with_palette(*colours, flipped=False):
    image = Image.fromarray((MASK ^ flipped).astype(np.uint8))
    image.putpalette([value for colour in colours for value in colour])
    return image


MASKS = {
    "bits.png": Image.fromarray(MASK),
    "255.png": GREY,
    "ones.png": Image.fromarray(MASK.astype(np.uint8)),
    "deep_ones.png": Image.fromarray(MASK.astype(np.uint16)),
    "float.tiff": Image.fromarray(MASK.astype(np.float32)),
    "lossy.jpg": GREY,
    "lossy_red.jpg": painted((255, 0, 0), (0, 0, 0)),
    "faint_blue.png": painted((0, 0, 1), (0, 0, 0)),
    "opaque.png": painted((255, 255, 255, 255), (0, 0, 0, 255)),
    "paint_on_clear.png": painted((0, 0, 0, 255), (0, 0, 0, 0)),
    "red_on_clear_white.png": painted((255, 0, 0, 128), (255, 255, 255, 0)),
    "classes.png": with_palette((0, 0, 0), (128, 0, 0)),
    "colour_map.png": with_palette((68, 1, 84), (253, 231, 37)),
    "white_first.png": with_palette((255, 255, 255), (0, 0, 0), flipped=True),
}


@pytest.mark.parametrize("name", MASKS)
def test_a_mask_however_it_was_saved(tmp_path, name):
    MASKS[name].save(tmp_path / name, subsampling=0)
    assert np.array_equal(load_mask(tmp_path / name), MASK)


def test_a_stored_mask_comes_back_whole():
    for share in (0, 0.1, 0.9, 1):
        mask = np.random.default_rng(0).random((7, 9)) < share
        assert np.array_equal(decode_mask(json.loads(json.dumps(encode_mask(mask)))), mask)


def boxes_of(folder, text, name="boxes.csv"):
    (folder / "pairs.csv").write_text(PAIRS)
    (folder / name).write_bytes(text.encode())
    return [pair.boxes for pair in custom.read(folder)]


@pytest.mark.parametrize(
    "text",
    [
        BOXES,
        "\ufeffDefects, March\r\n\r\n" + BOXES.replace("\n", "\r\n,,,,,\r\n"),
        BOXES.replace(",", ";").replace("11.5", "11,5"),
        BOXES.replace("id,left,top", "ID, Left ,TOP"),
        BOXES + "two,,,,,\n",
        BOXES + "one,1,2,11.5,12,Open  Circuit\n",
    ],
)
def test_boxes_as_people_save_them(tmp_path, text):
    assert boxes_of(tmp_path, text) == EXPECTED


@pytest.mark.parametrize(
    "image", [{"id": 7, "file_name": "new/b.png"}, {"id": 7, "file_name": "x\\b.png"}, {"id": "one"}]
)
def test_a_coco_file_gives_the_same(tmp_path, image):
    annotations = [{"bbox": [1, 2, 10.5, 10], "category_id": 1}, {"bbox": [3, 4, 2, 2], "category_id": 2}]
    coco = {
        "images": [image, {"id": 9, "file_name": "d.png"}],
        "categories": [{"id": 1, "name": "open circuit"}, {"id": 2}],
    }
    coco["annotations"] = [annotation | {"image_id": image["id"]} for annotation in annotations]
    assert boxes_of(tmp_path, json.dumps(coco), "boxes.json") == EXPECTED
    coco["images"].append({"id": "two", "file_name": "c.png"})  # a running number must not pass for a pair's id
    coco["annotations"][1]["image_id"] = "two"
    with pytest.raises(R3NetError, match="boxes.json, annotation 2: its image"):
        boxes_of(tmp_path, json.dumps(coco), "boxes.json")


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("one,3", "onr,3", 'line 3: no pair has the id "onr". Did you mean one'),
        ("3,4,5,6", "3,4,2,6", "line 3: the box is empty"),
        ("3,4,5,6", "3,4,nan,6", 'line 3: "right" is "nan"'),
        ("3,4,5,6", "3,,5,6", 'line 3: "top" is ""'),
        ("3,4,5,6", '3,4,"1,024",6', "line 3: .* thousands or a fraction"),
        ("right,bottom", "width,height", "no header .* id, left, top, right, bottom"),
    ],
)
def test_a_faulty_box_is_named_with_its_row(tmp_path, old, new, words):
    with pytest.raises(R3NetError, match=f"boxes.csv(, |: ){words}"):
        boxes_of(tmp_path, BOXES.replace(old, new))


def test_masks_and_boxes_that_do_not_fit_their_image_are_all_named(tmp_path):
    project = Project(tmp_path)
    scattered(project.data, "masks", "boxes")
    GREY.save(project.data / "train1_mask.png")
    (project.data / "val1_mask.png").unlink()
    edit_text(project.data / "boxes.csv", "label\n", "label\ntest0,60,0,70,9,red\ntest0,0.1,0.1,0.3,0.3,red\n")
    message = project.error()
    assert (
        "pairs.csv, line 3: train1_mask.png is 32 × 24; make it the size of train1_b.png, which is 64 × 48" in message
    )
    assert "val1_mask.png: no such file" in message
    assert "boxes.csv, line 2: the box reaches outside test0_b.png" in message
    assert "boxes.csv, line 3: the box is under a pixel wide" in message
