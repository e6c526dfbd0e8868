"""A draft, and what ingest reads back from it."""

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO

from r3net import R3NetError
from r3net.io.rasters.raster import Raster
from r3net.outputs.draft import new_draft
from r3net.regions.region import Region, blobs
from tests.ingesting import ingest
from tests.support import paint

SIZE = (48, 48)
DISC = np.hypot(*(np.indices(SIZE) - 20)) < 15
SPLITS = ("train", "val", "test")


def draft_of(folder, images, regions=()):
    with new_draft(folder) as draft:
        for split, pair in zip(SPLITS, images, strict=True):
            draft.add(split, pair, SIZE, regions, "=1+1", split=split)
    return folder


@pytest.fixture
def photos(tmp_path):
    for seed, name in enumerate(("golden", *SPLITS)):
        paint(tmp_path / f"{name}.png", seed)
    return [(tmp_path / "golden.png", tmp_path / f"{split}.png") for split in SPLITS]


def test_outlines_come_back_as_masks_and_a_reference_keeps_its_name(tmp_path, photos):
    folder = draft_of(tmp_path / "draft", photos, blobs(DISC * 1.0, 0.5))
    coco = COCO(folder / "boxes.json")
    assert len(coco.anns[1]["segmentation"][0]) < 50
    for mask in (coco.annToMask(coco.anns[1]), ingest(folder).labels("test").mask):
        assert (mask != DISC).sum() < 0.05 * DISC.sum()
    assert [path.name for path in (folder / "before").iterdir()] == ["golden.png"]
    assert "'=1+1" in (folder / "pairs.csv").read_text()


def test_boxes_have_a_segmentation_and_come_back_as_boxes(tmp_path, photos):
    folder = draft_of(tmp_path / "draft", photos, [Region((2, 3, 20, 30), "dent", 0.9, 486)])
    assert len(COCO(folder / "boxes.json").anns[1]["segmentation"][0]) == 8
    pair = ingest(folder).pair("test")
    assert (pair.mask, pair.boxes) == (None, [[2, 3, 20, 30, "dent"]])


def test_a_rasters_copy_lies_where_it_does(tmp_path):
    for name, east in (("old.2019", 1000), ("new", 1004)):
        Image.new("RGB", SIZE, "green").save(tmp_path / f"{name}.TIF")
        (tmp_path / f"{name}.tfw").write_text(f"1\n0\n0\n-1\n{east}.5\n2000.5\n")
    folder = draft_of(tmp_path / "draft", [(tmp_path / "old.2019.TIF", tmp_path / "new.TIF")] * 3)
    assert [Raster(folder / name).transform.c for name in ("before/old.2019.tif", "after/val.tif")] == [1000, 1004]


def test_two_drafts_never_share_a_folder(tmp_path, photos):
    with new_draft(tmp_path / "draft") as first:
        first.add("one", photos[0], SIZE, [], "")
        with pytest.raises(R3NetError, match="Another r3net command"):
            draft_of(tmp_path / "draft", photos)
    with pytest.raises(R3NetError, match="is not empty"):
        draft_of(tmp_path / "draft", photos)
    assert [path.name for path in (tmp_path / "draft/after").iterdir()] == ["one.png"]
