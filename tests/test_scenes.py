"""Whole scenes: tiles, seams and maps."""

import json
import math
from itertools import chain

import numpy as np
import pytest
import rasterio
from PIL import Image
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.warp import transform

from r3net import Captioner, Region
from r3net.artifacts.pairs import read_pairs
from r3net.artifacts.predictions import decode_mask, read_predictions
from r3net.io.pictures.masks import load_mask
from r3net.io.rasters.place import Place
from r3net.outputs.maps import as_geojson
from r3net.predictors.base import Prediction
from r3net.predictors.postprocess import PostProcessor
from r3net.predictors.trained.predictor import TrainedPredictor
from r3net.regions.region import blobs, filled, window
from r3net.tiling.mosaic import Mosaic
from r3net.tiling.tiles import tiles_of
from tests.support import COLOURS, GRID, ROOT, Project, command, read, sides, write_raster, write_rows

SQUARES = [(10, 8, 24, 22, "red"), (50, 53, 64, 67, "blue"), (140, 100, 154, 114, "red")]


def scene(seed=0):
    before, after = np.random.default_rng(seed).integers(110, 140, (2, 3, 120, 176), dtype=np.uint8)
    for *box, colour in SQUARES:
        after[:, *window(box)] = np.array(COLOURS[colour])[:, None, None]
    return before, after


@pytest.fixture
def rasters(tmp_path):
    return [write_raster(tmp_path / f"{name}.tif", values) for name, values in zip("ab", scene(), strict=True)]


def joined_tiles(size, tiles, look, has_boxes):
    """`look` gives a tile's regions."""
    mosaic = Mosaic(size, has_boxes, writes=not has_boxes, no_change="no change")
    for tile in tiles:
        mosaic.add(tile, PostProcessor()(Prediction(size, proposals=look(tile))))
    return mosaic.caption(PostProcessor())


def test_a_region_that_tiles_share_has_only_its_own_pixels():
    strength = 0.9 * filled([(10, 10, 30, 110), (10, 90, 115, 110), (60, 30, 80, 50)], (128, 128))
    for has_boxes in (False, True):
        said = joined_tiles(
            (128, 128),
            tiles_of((128, 128), 64),
            lambda tile: blobs(strength[window(tile.box)], 0.5),
            has_boxes,
        )
        assert sorted((one.area, one.pixels.sum()) for one in said.regions) == [(400, 400), (3700, 3700)]


@pytest.mark.parametrize("seed", range(20))
def test_patches_joined_across_seams_are_those_of_the_whole_mask(seed):
    rng = np.random.default_rng(seed)
    size, side = tuple(rng.integers(1, 90, 2).tolist()), int(rng.integers(8, 40))
    strength, tiles = 0.9 * (rng.random(size[::-1]) < rng.uniform(0, 0.5)), tiles_of(size, side)
    assert np.array_equal(sum(filled([tile.core], size).astype(int) for tile in tiles), np.ones(size[::-1]))
    joined = joined_tiles(size, tiles, lambda tile: blobs(strength[window(tile.box)], 0.5), has_boxes=False)
    whole = blobs(strength, 0.5)
    assert np.array_equal(joined.mask, strength > 0.5)
    assert sorted((one.box, one.area) for one in joined.regions) == sorted((one.box, one.area) for one in whole)
    assert all(one.score == pytest.approx(0.9) and one.caption for one in joined.regions)


@pytest.mark.parametrize("seed", range(20))
def test_a_box_that_several_tiles_see_is_one_region(seed):
    rng, tiles = np.random.default_rng(seed), tiles_of((200, 200), 64)
    corners = [rng.integers(0, 40, 2) + 100 * np.array(cell) for cell in np.ndindex(2, 2)]
    boxes = [(*corner.tolist(), *(corner + rng.integers(3, 58, 2)).tolist()) for corner in corners]

    def look(tile):
        cut = [np.clip(np.subtract(box, tile.box[:2] * 2), 0, 64).tolist() for box in boxes]
        cut = [tuple(box) for box in cut if box[0] < box[2] and box[1] < box[3]]
        return [Region(box, "a", 0.9, 1) for box in cut]

    joined = joined_tiles((200, 200), tiles, look, has_boxes=True)
    assert sorted(region.box for region in joined.regions) == sorted(boxes)
    assert np.array_equal(joined.mask, filled(boxes, (200, 200)))


def test_a_scenes_caption_sums_up_its_tiles(photo, rasters):
    said = Captioner.load(photo.out() / "model", tile=64).caption(*rasters)
    assert said.text.startswith("changes in ")
    assert said.regions[0].caption in said.text
    assert said.mask.shape == (120, 176)


def test_from_two_geotiffs_to_polygons_a_mask_and_a_figure(marked, rasters, tmp_path):
    outputs = {"--geojson": tmp_path / "c.geojson", "--mask": tmp_path / "c.tif", "--figure": tmp_path / "c.png"}
    done = command("r3net", "caption", *rasters, "--model", marked.out() / "model", "--json", *chain(*outputs.items()))
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("WARNING: The model works best on 64 pixels, so it cuts") == 1
    regions = json.loads(done.stdout)["regions"]
    assert all(
        any(x0 < x < x1 and y0 < y < y1 for x0, y0, x1, y1 in (one["box"] for one in regions))
        for x, y in [(17, 15), (57, 60), (147, 107)]
    )
    with rasterio.open(outputs["--mask"]) as file:
        assert (file.crs, file.transform) == ("EPSG:32633", GRID)
        assert np.array_equal(file.read(1), 255 * filled([one["box"] for one in regions], (176, 120)))
    for region, feature in zip(regions, read(outputs["--geojson"])["features"], strict=True):
        about = {name: region[name] for name in ("label", "score", "caption", "change")}
        assert region["label"] in feature["properties"].pop("sentence")
        assert feature["properties"] == about | {"area_m2": pytest.approx(region["area"] / 4 / 0.9996**2, 1e-4)}
    assert Image.open(outputs["--figure"]).size == (1288, 436)


@pytest.mark.parametrize("tile", [64, 200])
def test_nodata_is_never_a_change(marked, photo, learnt, rasters, tile):
    before, _ = scene()
    before[:, :, :57] = 0
    write_raster(rasters[0], before, nodata=0)
    for project in (marked, photo, learnt):
        said = Captioner.load(project.out() / "model", tile=tile).caption(*rasters)
        assert not said.mask[:, :57].any()
        assert all(region.box[0] >= 57 for region in said.regions)


# Square metres of a pixel at 60° north, where a degree is 55,800 m across and 111,412 m high.
@pytest.mark.parametrize(
    ("crs", "grid", "area"),
    [
        ("EPSG:32633", GRID @ Affine.rotation(30), 0.25 / 0.9996**2),
        ("EPSG:4326", Affine(1e-5, 0, 15, 0, -1e-5, 60), 0.558 * 1.11412),
        ("EPSG:4326", Affine(1e-5, 0, 15, 0, 1e-5, 60), 0.558 * 1.11412),
        ("EPSG:3857", Affine(1, 0, 0, 0, -1, 8_399_738), 55_800 * 111_412 / 111_319.5**2 / 2),
    ],
)
def test_polygons_have_true_corners_areas_and_winding(crs, grid, area):
    mask = filled([(3, 5, 13, 25), (13, 25, 14, 26)], (30, 30))
    mask[10:12, 6:9] = False
    [feature] = as_geojson(blobs(mask * 1.0, 0.5), Place(CRS.from_string(crs), grid), (30, 30))["features"]
    assert feature["properties"]["area_m2"] == pytest.approx(195 * area, 1e-4)
    outer, hole = map(np.array, feature["geometry"]["coordinates"])
    columns, tiles = ~grid @ tuple(np.array(transform("EPSG:4326", crs, *outer.T)))
    assert (columns.min(), tiles.min(), columns.max(), tiles.max()) == pytest.approx((3, 5, 14, 26), abs=0.01)
    assert len(set(map(tuple, outer))) == len(outer) - 1
    turns = [
        math.copysign(1, x[:-1] @ y[1:] - x[1:] @ y[:-1]) for x, y in ((ring - ring[0]).T for ring in (outer, hole))
    ]
    assert turns == [1, -1]


def test_geojson_without_a_georeference_is_an_error(marked, tmp_path, r3net):
    flags = ["--model", marked.out() / "model", "--geojson", tmp_path / "c.geojson"]
    assert "has no georeference" in r3net("caption", *sides(marked, "test1"), *flags, status=1)
    assert "--tile must be from 32" in r3net("caption", *sides(marked, "test1"), *flags[:2], "--tile", 8, status=1)
    assert "one band or three" in r3net("caption", *sides(marked, "test1"), *flags[:2], "--bands", "1,2", status=1)


def test_a_model_that_does_not_know_its_scale_warns_of_shrinking(rasters, caplog, monkeypatch):
    monkeypatch.setattr("logging.Logger.callHandlers", lambda _, record: caplog.handler.handle(record))
    Captioner.load(ROOT / "tests/fixtures/format1/runs/r3net_ssp/model").caption(*rasters)
    assert "176 × 120 pixels is shrunk whole" in caplog.text


@pytest.fixture
def surveys(tmp_path):
    project, tiles = Project(tmp_path, region_steps=2, limit=0), []
    project.data.mkdir()
    for seed, split in enumerate(("train", "val", "test")):
        mask = filled([box[:4] for box in SQUARES], (176, 120))[None].astype(np.uint8)
        for name, values in zip("abm", (*(side[::-1] * np.uint16(12) for side in scene(seed)), mask), strict=True):
            write_raster(project.data / f"{split}_{name}.tif", values)
        names = {"before": f"{split}_a.tif", "after": f"{split}_b.tif", "mask": f"{split}_m.tif"}
        tiles.append({"id": split, "split": split, "caption": "three squares appeared", **names})
    write_rows(project.data, tiles)
    return project


def test_training_on_tiles_of_rasters_reads_them_as_captioning_does(surveys):
    surveys.flags |= {"tile": 64, "bands": "3,2,1"}
    surveys.run()
    dataset = read_pairs(surveys.entry("ingest"))
    first = dataset.split("test")[0]
    assert ([pair.id for pair in dataset.split("test")][-2:], first.captions) == (["test@56,56", "test@112,56"], [])
    assert np.array_equal(load_mask(first.mask), filled([box[:4] for box in SQUARES], (64, 64)))
    assert np.asarray(Image.open(first.after))[15, 17].argmax() == 0

    captioner = Captioner.load(surveys.out() / "model")
    assert (captioner.scenes.tile, captioner.scenes.bands) == (64, (3, 2, 1))
    assert surveys.run() == set()
    surveys.data = surveys.data.rename(surveys.folder / "moved data")
    surveys.workdir = surveys.workdir.rename(surveys.folder / "moved runs")
    assert surveys.run(seed=1) - {"score"} == {"train", "calibrate", "decode"}
    (surveys.data / "test_b.tif.aux.xml").write_text(
        '<PAMDataset><PAMRasterBand band="1"><NoDataValue>360</NoDataValue></PAMRasterBand></PAMDataset>'
    )
    assert surveys.run(seed=1) == {"features", "decode", "score"}


def test_rasters_train_whole_with_their_captions_but_captions_alone_cannot_be_tiled(surveys):
    surveys.run()
    assert read(surveys.out() / "scores.json")["all"]["pairs"] == 1
    surveys.edit_rows(lambda tiles: [row.pop("mask") for row in tiles.values()])
    assert "do not say in which tile" in surveys.error(tile=64)


def test_rasters_that_share_an_image_with_unread_pairs_are_evaluated(surveys, marked):
    surveys.edit_rows(lambda tiles: [row.update(before="train_a.tif") for row in tiles.values()])
    surveys.flags = {
        "dataset": "custom",
        "name": "run",
        "model": marked.out() / "model",
        "tile": 64,
        "metrics": "cider",
    }
    surveys.run("Evaluate")
    assert read(surveys.out() / "scores.json")["regions"]["pairs"] == 1  # the scene, and not its six tiles


@pytest.mark.parametrize("controls", [{}, {"ignore": "0,0,40,40", "min_area": "5m2", "sensitivity": 0.6}])
def test_evaluate_and_caption_give_the_same_regions_on_a_large_geotiff(marked, rasters, tmp_path, controls):
    project, model = Project(tmp_path), marked.out() / "model"
    project.data, project.flags = tmp_path, {"dataset": "custom", "name": "run", "model": model, **controls}
    Image.fromarray(filled([box[:4] for box in SQUARES], (176, 120))).save(tmp_path / "mask.png")
    write_rows(tmp_path, [{"before": "a.tif", "after": "b.tif", "mask": "mask.png", "split": "test"}])
    project.run("Evaluate", metrics="cider")
    said, scored = Captioner.load(model, **controls).caption(*rasters), read_predictions(project.entry("decode"))
    assert "tiles" in said.warnings[0]
    assert said.regions
    assert scored.captions == [said.text]
    assert scored.findings[0].items() >= said.findings().items()
    assert np.array_equal(decode_mask(scored.findings[0]["mask"]), said.mask)


def test_a_pair_with_no_data_is_left_out_with_a_warning(project, capsys):
    write_raster(project.data / "blank.tif", np.zeros((3, 48, 48), np.uint8), nodata=0)
    project.edit_rows(lambda tiles: tiles["test1"].update(before="blank.tif"))
    project.run()
    assert "1 pairs are left out" in capsys.readouterr().err
    assert read(project.out() / "scores.json")["all"]["pairs"] == 3


@pytest.mark.parametrize(("tiles", "whole", "is_tiled"), [(0.9, 0.5, True), (1.5, 2.0, True), (1.5, 0.5, False)])
def test_a_large_picture_is_tiled_unless_only_the_whole_is_familiar(marked, monkeypatch, tiles, whole, is_tiled):
    monkeypatch.setattr(TrainedPredictor, "ood_score", lambda _, views: tiles if len(list(views)) > 1 else whole)
    said = Captioner.load(marked.out() / "model").caption(*(Image.fromarray(x.transpose(1, 2, 0)) for x in scene()))
    assert said.attention_after.shape == ((2, 3) if is_tiled else (4, 4))
