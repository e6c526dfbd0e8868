"""--ignore and --only: what they leave out affects nothing."""

import codecs
import json

import numpy as np
import pyogrio
import pytest
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.warp import transform_geom

from r3net import R3NetError
from r3net.io.scene import BLANK, Scene
from r3net.io.zones import zones
from tests.ground import ground, picture
from tests.support import GRID, write_raster

GROUND, BOX = ground(), (20, 10, 60, 50)
INSIDE = np.zeros((120, 160), bool)
INSIDE[10:50, 20:60] = True
ON_THE_MAP = shapely.box(*GRID @ (20, 50), *GRID @ (60, 10))


@pytest.fixture
def rasters(tmp_path):
    return [write_raster(tmp_path / name, GROUND) for name in ("a.tif", "b.tif")]


def zone_file(folder, kind):
    path = folder / f"zone.{kind.split()[-1]}"
    if kind.endswith("png"):
        Image.fromarray(INSIDE[::2, ::2] if "half" in kind else INSIDE).save(path)
    elif kind == "tif":
        write_raster(
            path, np.ones((1, 20, 20), np.uint8), transform=GRID @ Affine.translation(20, 10) @ Affine.scale(2)
        )
    elif kind == "geojson":
        geometry = transform_geom("EPSG:32633", "EPSG:4326", ON_THE_MAP)
        features = [{"type": "Feature", "properties": {}, "geometry": one} for one in (geometry, None)]
        path.write_bytes(codecs.BOM_UTF8 + json.dumps({"type": "FeatureCollection", "features": features}).encode())
    else:
        shape = shapely.geometry.shape(transform_geom("EPSG:32633", "EPSG:3857", ON_THE_MAP))
        pyogrio.raw.write(
            path,
            shapely.to_wkb([shape]),
            [],
            [],
            geometry_type="Polygon",
            crs="EPSG:3857",
            driver="GeoJSON" if kind == "json" else None,
        )
    return path


@pytest.mark.parametrize(
    "kind", [BOX, "20,10,60,50", "[20, 10, 60, 50]", "png", "half png", "tif", "geojson", "json", "gpkg", "shp"]
)
def test_every_kind_of_zone_marks_the_same_pixels(tmp_path, rasters, kind):
    zone = zone_file(tmp_path, kind) if str(kind)[0].isalpha() else kind
    with Scene(*rasters, ignore=[zone]) as ignoring, Scene(*rasters, only=zone) as keeping:
        assert np.array_equal(ignoring.whole().valid, ~INSIDE)
        assert np.array_equal(keeping.whole().valid, INSIDE)
        assert np.array_equal(keeping.view((30, 0, 100, 40)).valid, INSIDE[:40, 30:100])
        assert np.array_equal(keeping.view((0, 0, 160, 120), (80, 60)).valid, INSIDE[::2, ::2])
        assert ignoring.whole().missing == 0
        assert ignoring.warnings == keeping.warnings == []


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_what_is_in_a_zone_affects_nothing(dtype):
    plain = GROUND.astype(dtype) * (1 if dtype == "uint8" else 9)
    glaring = np.where(INSIDE, np.iinfo(dtype).max, plain).astype(dtype)
    with Scene(plain, plain, ignore=[BOX]) as quiet, Scene(plain, glaring, ignore=[BOX]) as busy:
        assert quiet.whole()[:2] == busy.whole()[:2]
        assert (np.asarray(busy.whole().after)[INSIDE] == BLANK).all()
        assert np.isnan(busy.spectra((0, 0, 160, 120))[..., INSIDE]).all()
        assert (np.asarray(busy.preview(500).after)[INSIDE] == 255).all()


def test_a_before_picture_of_another_size_is_blanked_in_the_same_place():
    with Scene(
        picture(GROUND[:, ::2, ::2]), picture(GROUND), ignore=[BOX], only=["0,0,100,120", "90,0,160,120"]
    ) as scene:
        assert scene.before_size == (80, 60)
        assert np.array_equal((np.asarray(scene.whole().before) == BLANK).all(2), INSIDE[::2, ::2])


def test_missing_counts_only_ground_that_was_wanted(rasters):
    write_raster(rasters[0], GROUND * (np.arange(160) >= 40).astype(np.uint8), nodata=0)
    with Scene(*rasters, only=[BOX]) as scene:
        assert scene.whole().missing == 20 * 40 / INSIDE.size


def test_a_file_is_read_once_until_it_is_edited(tmp_path, monkeypatch):
    reads, path, load = [], zone_file(tmp_path, "png"), zones.load_mask
    monkeypatch.setattr(zones, "load_mask", lambda one: reads.append(one) or load(one))
    for _ in range(3):
        Scene(GROUND, GROUND, ignore=[path])
    assert len(reads) == 1
    Image.fromarray(~INSIDE).save(path)
    assert np.array_equal(Scene(GROUND, GROUND, ignore=[path]).whole().valid, INSIDE)


@pytest.mark.parametrize(
    ("zone", "content", "message"),
    [
        ("1,2,3", None, "neither a file nor a box"),
        ("absent.png", None, "neither a file nor a box"),
        ("50,50,20,20", None, "not a width and a height"),
        ("0,0,160,120", None, "leave nothing"),
        ("empty.png", np.zeros((120, 160), bool), "marks no pixel"),
        ("square.png", np.ones((50, 50), bool), "not the shape"),
        ("point.geojson", '{"type": "Point", "coordinates": [15, 60]}', "no polygon"),
        ("virtual.gpkg", "<OGRVRTDataSource/>", "virtual.gpkg"),
    ],
)
def test_a_bad_zone_is_refused_with_its_cure(tmp_path, rasters, zone, content, message):
    if isinstance(content, str):
        (zone := tmp_path / zone).write_text(content)
    elif content is not None:
        Image.fromarray(content).save(zone := tmp_path / zone)
    with pytest.raises(R3NetError, match=message):
        Scene(*rasters, ignore=[zone])


def test_a_zone_that_misses_the_image_is_told(tmp_path):
    assert "lies outside the 160 × 120 image" in Scene(GROUND, GROUND, ignore=["200,0,300,50"]).warnings[0]
    with pytest.raises(zones.NothingToCompare, match="change --only"):
        Scene(GROUND, GROUND, only=["200,0,300,50"])
    with pytest.raises(R3NetError, match="no georeference"):
        Scene(GROUND, GROUND, only=[zone_file(tmp_path, "geojson")])
