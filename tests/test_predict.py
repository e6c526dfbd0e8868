"""`Predict` on maps and on lists."""

import json
import shutil

import luigi
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.warp import calculate_default_transform, reproject, transform_geom

from pipeline import Predict
from r3net import Captioner
from tests.maps import THINGS, RedFinder, ground, ogrinfo, survey, write_sheet  # noqa: F401
from tests.support import GRID, paint, read, write_raster

# ruff: noqa: F811


def cut(folder, values, boxes):
    for number, box in enumerate(boxes):
        write_sheet(folder / f"sheet{number}.tif", values, box)
    return folder


def test_regions_are_joined_across_shards(survey):
    assert survey.run() == 12
    assert survey.boxes == sorted(THINGS)
    assert np.array_equal(survey.mask, survey.truth * 255)
    assert not survey.mask.mask.any()
    summary = survey.summary
    assert (summary["regions"], summary["compared"], summary["changed"], summary["warnings"][1:]) == (5, 1, True, [])
    assert summary["changed_m2"] == pytest.approx(survey.truth.sum() / 4, rel=0.002)
    assert summary["compared_m2"] == pytest.approx(400 * 300 / 4, rel=0.002)
    with rasterio.open(survey.out / "mask.tif") as file:
        assert (file.transform, file.crs.to_epsg(), file.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (GRID, 32633, "COG")
    assert sum(region["area"] for line in survey.lines for region in line["regions"]) == survey.truth.sum()
    for line in survey.lines:
        assert line["changed"] == bool(line["regions"]) == bool(line["changes"]) == ("no " not in line["caption"])
    whole = Captioner.load().caption(survey.flags["before"], survey.flags["after"]).to_geojson()["features"]
    joined = read(survey.out / "changes.geojson")["features"]
    shapes = [shapely.union_all([shapely.geometry.shape(one["geometry"]) for one in each]) for each in (whole, joined)]
    assert shapes[0].symmetric_difference(shapes[1]).area < 1e-3 * shapes[0].area


def test_gdal_reads_the_geopackage(survey, monkeypatch):
    monkeypatch.setattr("r3net.outputs.vectors.BATCH", 2)
    survey.run()
    said = ogrinfo("-so", survey.out / "changes.gpkg", "changes")
    for words in ("Feature Count: 5", "Multi Polygon", 'ID["EPSG",32633]', "area_m2: Real", "sentence: String"):
        assert words in said
    assert shapely.is_valid(survey.polygons).all()
    assert all(len(shapely.get_parts(polygon)) == 1 for polygon in survey.polygons)


def test_one_shard_is_what_the_captioner_says(survey):
    assert survey.run(shard_size=None) == 1
    said = Captioner.load().caption(survey.flags["before"], survey.flags["after"]).to_dict()
    assert {name: survey.lines[0][name] for name in said} == said | {"warnings": []}  # tiles are no surprise here


@pytest.mark.slow
def test_a_repeat_a_move_and_another_least_area_compute_nothing(survey, r3net):
    survey.run()
    r3net("gc", "--workdir", survey.flags["workdir"])
    assert (survey.run(), survey.stages["join"]["status"]) == (0, "cached")
    (survey.out / "notes.txt").write_text("mine")
    (survey.out / "mask.tif.aux.xml").write_text("stale statistics")
    assert survey.run(after=survey.flags["after"].rename(survey.folder / "moved.tif"), min_area="5m2") == 0
    assert survey.boxes == sorted(THINGS[:4])  # though a shard's part of some is smaller than that
    assert survey.mask.sum() // 255 == survey.truth.sum() - 16
    assert sum(region["area"] for line in survey.lines for region in line["regions"]) == survey.truth.sum() - 16
    assert [(survey.out / name).exists() for name in ("notes.txt", "mask.tif.aux.xml")] == [True, True]
    assert survey.run(after=survey.folder / "moved.tif", sensitivity=0.6) == 12


def test_an_added_sheet_computes_only_its_own_ground(survey):
    boxes = [(0, 0, 200, 100), (200, 0, 400, 100), (0, 100, 200, 300), (200, 100, 400, 300)]
    folders = {name: cut(survey.folder / name, getattr(survey, name), boxes[1:]) for name in ("before", "after")}
    survey.flags |= folders
    assert survey.run() == 10
    assert survey.mask.mask[:100, :200].all()
    assert survey.mask.mask.sum() == 200 * 100
    for name, folder in folders.items():
        write_sheet(folder / "added.tif", getattr(survey, name), boxes[0])
    assert survey.run() == 2
    assert survey.boxes == sorted(THINGS)
    assert np.array_equal(survey.mask.filled(1), survey.truth * 255)


def regridded(path, values, box, crs, scale):
    left, top, right, bottom = box
    part, start = values[:, top:bottom, left:right], GRID @ Affine.translation(left, top)
    bounds = rasterio.transform.array_bounds(*part.shape[1:], start)
    end, width, height = calculate_default_transform("EPSG:32633", crs, *part.shape[:0:-1], *bounds)
    end, target = end @ Affine.scale(scale), np.zeros((3, int(height / scale) + 1, int(width / scale) + 1), np.uint8)
    reproject(part, target, src_transform=start, src_crs="EPSG:32633", dst_transform=end, dst_crs=crs)
    write_raster(path, target, crs=crs, transform=end, nodata=0, photometric="rgb")


@pytest.mark.slow
def test_the_dates_and_their_sheets_may_have_different_grids(survey):
    survey.before[:, 30:50, 320:340] = survey.after[:, 30:50, 320:340]  # so the before image must be in its place
    before = cut(survey.folder / "before", survey.before, [(0, 0, 150, 170), (0, 170, 150, 300)])
    regridded(before / "other.tif", survey.before, (140, 0, 400, 300), "EPSG:32634", 0.7)
    after = cut(survey.folder / "after", survey.after, [(0, 0, 205, 300), (205, 0, 400, 100)])
    regridded(after / "other.tif", survey.after, (205, 100, 400, 300), "EPSG:3857", 0.8)
    paint(after / "index.png", 0)
    survey.run(before=before, after=after, min_area=60)
    assert np.abs(np.subtract(survey.boxes, sorted(THINGS[:3]))).max() <= 2
    assert survey.summary["compared_m2"] == pytest.approx(400 * 300 / 4, rel=0.01)
    assert "index.png" in survey.summary["warnings"][0]


@pytest.mark.slow
def test_overlapping_sheets_count_their_ground_once(survey):
    survey.run(after=cut(survey.folder / "after", survey.after, [(0, 0, 230, 300), (180, 0, 400, 300)]))
    assert survey.boxes == sorted(THINGS)
    assert survey.summary["changed_m2"] == pytest.approx(survey.truth.sum() / 4, rel=0.002)
    assert survey.summary["compared_m2"] == pytest.approx(400 * 300 / 4, rel=0.002)


@pytest.mark.slow
def test_sheets_join_across_the_antimeridian(survey):
    for name in ("before", "after"):
        for west, box in ((179.998, (0, 0, 200, 300)), (-180, (200, 0, 400, 300))):
            place = {"crs": "EPSG:4326", "transform": Affine(1e-5, 0, west, 0, -1e-5, -16)}
            write_sheet(survey.folder / name / f"{west}.tif", getattr(survey, name), box, **place)
    survey.run(before=survey.folder / "before", after=survey.folder / "after")
    assert np.array_equal(survey.mask.filled(1), survey.truth * 255)
    kinds = sorted(one["geometry"]["type"] for one in read(survey.out / "changes.geojson")["features"])
    assert kinds == ["MultiPolygon"] * 2 + ["Polygon"] * 3


def test_empty_and_identical_ground_never_reaches_the_model(survey, monkeypatch):
    monkeypatch.setattr("r3net.captioner.load_predictor", lambda *_: pytest.fail("loaded"))
    survey.before[:, :, :250] = 0  # a border that the file does not tag
    survey.run(after=write_sheet(survey.folder / "same.tif", survey.before), before=survey.folder / "same.tif")
    assert (survey.summary["changed"], survey.summary["regions"], len(survey.polygons)) == (False, 0, 0)
    assert survey.summary["compared"] == pytest.approx(150 / 400, abs=0.01)
    assert survey.mask.mask[:, :250].all()
    assert "63% of the after image was not compared" in survey.summary["warnings"][0]
    assert [line["box"][0] for line in survey.lines] == [228, 284] * 3


@pytest.mark.slow
def test_zones_limit_the_shards_and_are_in_their_keys_by_what_they_do(survey):
    assert survey.run("--only", "0,0,200,100") == 2
    assert (survey.boxes, (~survey.mask.mask).sum()) == ([THINGS[0], (190, 90, 200, 100)], 200 * 100)
    assert survey.run("--only", "0,0,200,100", "--only", "310,0,400,60") == 1
    assert THINGS[3] in survey.boxes
    polygon = shapely.geometry.mapping(shapely.box(*GRID @ (315, 55), *GRID @ (345, 25)))
    (zone := survey.folder / "zone.geojson").write_text(json.dumps(transform_geom("EPSG:32633", "EPSG:4326", polygon)))
    survey.run()
    assert survey.run(ignore=zone) == 1
    assert survey.boxes == sorted(THINGS[:3] + THINGS[4:])
    sheets = cut(survey.folder / "after", survey.after, [(0, 0, 200, 300), (200, 0, 400, 300)])
    survey.run(after=sheets, only=zone)
    assert (survey.boxes, survey.stages["predict"]["shards"]) == ([THINGS[3]], 1)
    assert "vector file" in survey.error(after=sheets, only="0,0,50,50")


@pytest.mark.slow
def test_a_failure_costs_one_shard_and_gc_spares_the_rest(survey, monkeypatch, r3net):
    looks = RedFinder.__call__

    def fail_late(self, pairs):
        if len(list(survey.folder.glob("runs/cache/predict/*/manifest.json"))) == 7:
            raise MemoryError
        return looks(self, pairs)

    with monkeypatch.context() as patch:
        patch.setattr(RedFinder, "__call__", fail_late)
        assert "memory" in survey.error()
    assert not survey.out.exists()
    r3net("gc", "--workdir", survey.flags["workdir"])
    assert survey.run() == 5
    assert survey.boxes == sorted(THINGS)


@pytest.mark.slow
def test_a_sheet_that_is_written_during_the_run_is_not_cached(survey, monkeypatch):
    prepare = RedFinder.prepare
    monkeypatch.setattr(RedFinder, "prepare", lambda *given: survey.flags["after"].touch() or prepare(*given))
    assert "after.tif changed during this run" in survey.error()
    assert not list(survey.folder.glob("runs/cache/predict/*/manifest.json"))


@pytest.fixture
def listed(survey):
    rows = ["id,before,after"]
    for number in range(20):
        for side, colour in (("a", None), ("b", "red" if number % 2 else None)):
            paint(survey.folder / side / f"{number}.png", number + 100 * (side == "b"), colour)
        rows.append(f"pair{number},a/{number}.png,b/{number}.png")
    (survey.folder / "pairs.csv").write_text("\n".join(rows))
    survey.flags |= {"before": None, "after": None, "pairs": survey.folder / "pairs.csv", "shard_size": 4}
    return survey


def test_a_list_gives_the_captioners_lines_and_a_new_row_costs_one_shard(listed):
    assert listed.run() > 2
    captioner = Captioner.load()
    for number, line in enumerate(listed.lines):
        names = {"id": f"pair{number}", "before": f"a/{number}.png", "after": f"b/{number}.png"}
        assert (
            line == names | captioner.caption(listed.folder / names["before"], listed.folder / names["after"]).to_dict()
        )
    assert (listed.summary["pairs"], listed.summary["changed_pairs"]) == (20, 10)
    assert not (listed.out / "changes.gpkg").exists()
    table = listed.flags["pairs"]
    table.write_text(table.read_text().replace("pair7,", "new,a/0.png,b/1.png\nrenamed,"))
    assert listed.run() in (1, 2)  # two if the new row ends a shard
    assert [line["id"] for line in listed.lines[6:9]] == ["pair6", "new", "renamed"]
    listed.run(pairs=None, before=listed.folder / "a", after=listed.folder / "b")
    assert {line["id"] for line in listed.lines if line["changed"]} == {str(number) for number in range(1, 20, 2)}


@pytest.mark.slow
def test_a_bad_row_costs_only_itself(listed):
    table = listed.flags["pairs"]
    table.write_text(f"{table.read_text()}\nurl,a/0.png,https://127.0.0.1/b.tif\nempty,a/0.png,\n")
    (listed.folder / "b/3.png").write_bytes(b"not an image")
    (listed.folder / "b/4.png").unlink()
    said = listed.error()
    assert all(words in said for words in ("4 of 22 pairs", "line 5: ", "b/3.png", "b/4.png", "line 23"))
    assert [line["id"] for line in listed.lines if "error" in line] == ["pair3", "pair4", "url", "empty"]
    (listed.folder / "b/3.png").rename(listed.folder / "b/three.png")
    table.write_text(table.read_text().replace("b/3.png", "b/three.png"))
    assert "three.png" in listed.error()
    assert listed.stages["predict"]["computed"] == 0


@pytest.mark.slow
def test_a_list_of_maps_gives_polygons_with_their_pairs_id(listed):
    listed.flags["pairs"].write_text("id,before,after\nmap,before.tif,after.tif\npicture,a/1.png,b/1.png\n")
    listed.run()
    assert [one["properties"]["id"] for one in read(listed.out / "changes.geojson")["features"]] == ["map"] * 5
    assert (len(listed.polygons), listed.summary["regions"], listed.summary["changed_pairs"]) == (5, 5, 2)
    listed.flags["pairs"].write_text("id,before,after\npicture,a/1.png,b/1.png\n")
    listed.run()
    assert not (listed.out / "changes.gpkg").exists()


@pytest.mark.slow
def test_another_task_can_require_it(survey):
    flags = survey.flags | {"only": [(0, 0, 200, 100), "310,0,400,60"]}
    assert not Predict(**flags).complete()
    assert luigi.build([Predict(**flags)], local_scheduler=True, log_level="CRITICAL")
    assert (Predict(**flags).complete(), len(survey.boxes)) == (True, 3)
    write_sheet(survey.flags["after"], ground(seed=1)[1])
    assert not Predict(**flags).complete()


@pytest.mark.slow
def test_mistakes_are_named(survey):
    far = write_raster(survey.folder / "far.tif", survey.before, transform=GRID @ Affine.translation(5000, 0))
    blank = write_sheet(survey.folder / "blank.tif", 0 * survey.before, nodata=0)
    deep = cut(survey.folder / "deep", survey.before, [(0, 0, 200, 300)])
    write_sheet(deep / "deep.tif", survey.before.astype(np.uint16), (200, 0, 400, 300))
    (short := survey.folder / "short.tif").write_bytes(survey.flags["after"].read_bytes()[:200_000])
    (survey.folder / "nothing").mkdir()
    Image.new("L", (400, 300), 255).save(zone := survey.folder / "zone.png")
    for words, flags in {
        "Give --before and --after": {"before": None},
        "Leave --before and --after out": {"pairs": "pairs.csv"},
        "does not exist": {"after": "nowhere.tif"},
        "holds no image": {"after": survey.folder / "nothing"},
        "do not overlap": {"before": far},
        "no valid pixel in common": {"before": blank},
        "convert them to one type": {"before": deep},
        "short.tif: unreadable": {"after": short},
        "The zones leave nothing": {"ignore": zone},
        "neither a file nor a box": {"only": "field.gpkg"},
        "is in pixels": {"shard_size": 8},
        "for a trained model": {"beam_size": 3},
        "is for --normal": {"false_alarms": 0.1},
        "from 0 to 1": {"sensitivity": 2},
        "must start with": {"after": "file:///after.tif"},
    }.items():
        assert words in survey.error(**flags)
    assert not survey.out.exists()
    shutil.copytree(deep, survey.out)
    assert "not an earlier run" in survey.error()
