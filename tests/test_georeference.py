"""Where a raster lies, what its values mean, and the map files that are made of its regions."""

import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio import Affine
from rasterio.crs import CRS
from rasterio.warp import transform

from r3net import R3NetError
from r3net.io.rasters.bands import colour_bands
from r3net.io.rasters.place import EARTH, Place
from r3net.io.scene import Scene
from r3net.outputs import maps
from r3net.outputs.geotiff import blocks_of, write_mask
from r3net.regions.region import Outline, Region
from tests.ground import ground, picture
from tests.support import GRID, write_raster

GROUND, UTM = ground(5), Place(CRS.from_epsg(32633), GRID)
WORLD = "0.5\n0\n0\n-0.5\n500000.25\n6649999.75\n"
ACROSS = {  # grids of 160 × 120 pixels, of about 100 m, with the antimeridian through them
    "east": ("EPSG:4326", Affine(0.001, 0, 179.92, 0, -0.001, -16.7)),
    "west": ("EPSG:4326", Affine(0.001, 0, -180.08, 0, -0.001, -16.7)),
    "utm": ("EPSG:32760", Affine(100, 0, 811_800, 0, -100, 8_150_700)),
    "mercator": ("EPSG:3857", Affine(111, 0, 20_028_600, 0, -111, -1_886_000)),
}


@pytest.mark.parametrize(
    ("name", "world", "text"),
    [
        ("a.png", "a.pgw", WORLD),
        ("a.JPG", "a.JGW", WORLD),
        ("a.jpeg", "a.wld", "\ufeff" + WORLD.replace(".", ",").replace("\n", "\r\n")),
        ("a.tif", "a.tfw", WORLD),
    ],
)
def test_a_world_file_and_a_prj_place_a_picture(tmp_path, name, world, text):
    Image.fromarray(picture(GROUND[:3])).save(path := tmp_path / name, subsampling=0, quality=95)
    (tmp_path / world).write_text(text)
    with Scene(path, path) as scene:
        assert (scene.place, scene.pixel_area) == (Place(None, GRID), None)
    (tmp_path / "a.prj").write_text(UTM.crs.to_wkt(version="WKT1_ESRI"))
    with Scene(
        path, write_raster(tmp_path / "b.tif", GROUND[:3, :, 40:], transform=GRID @ Affine.translation(40, 0))
    ) as scene:
        assert np.abs(np.subtract(*scene.whole()[:2], dtype=float)).mean() < 6
        assert scene.pixel_area == pytest.approx(0.25 / 0.9996**2, rel=1e-4)
    (tmp_path / world).write_text("0.5 0 0")
    with pytest.raises(R3NetError, match=f"{world}: not a world file"):
        Scene(path, path)


def test_scale_and_offset_bring_two_products_together(tmp_path):
    before = write_raster(tmp_path / "a.tif", GROUND / np.float32(1000))
    with rasterio.open(after := write_raster(tmp_path / "b.tif", GROUND * np.uint16(10) + 1000), "r+") as file:
        file.scales, file.offsets = [1e-4] * 5, [-0.1] * 5
    with Scene(before, after) as scene:
        assert np.abs(np.subtract(*scene.whole()[:2], dtype=float)).max() <= 1
        assert np.allclose(scene.whole().spectra(), GROUND / 1000, atol=1e-6)


@pytest.mark.parametrize(
    ("names", "bands"),
    [
        ("Coastal blue,Blue,Green I,Green,Red edge,Red,Near infrared", [6, 4, 2]),
        ("B01,B02,B03,B04,B08", [4, 3, 2]),
        ("B2,B3,B4,B8", [3, 2, 1]),
        ("SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B6,SR_B7", [4, 3, 2]),
        ("SR_B1,SR_B2,SR_B3,SR_B4,SR_B5,SR_B7", [3, 2, 1]),
        ("b1,b2,b3,b4", None),
        ("VV,VH", None),
    ],
)
def test_descriptions_name_the_colours(names, bands):
    assert colour_bands(names.split(",")) == bands


def test_bands_are_shown_and_paired_by_their_descriptions(tmp_path):
    names, files = np.array(["red", "green", "blue", "nir", "QA_RADSAT"]), []
    for order in ([2, 1, 0, 3, 4], [3, 0, 1, 2]):
        files.append(write_raster(tmp_path / f"{len(order)}.tif", GROUND[order]))
        with rasterio.open(files[-1], "r+") as file:
            file.descriptions = names[order].tolist()
    with Scene(*files) as scene:
        assert np.array_equal(scene.whole()[:2], [picture(GROUND[:3])] * 2)
        assert np.array_equal(scene.whole().spectra(), [GROUND[[3, 0, 1, 2]]] * 2)
        assert scene.warnings == []


def across(path, name):
    """Each pixel holds its own longitude."""
    crs, grid = ACROSS[name]
    columns, rows = np.meshgrid(np.arange(160) + 0.5, np.arange(120) + 0.5)
    longitudes = np.array(transform(crs, "EPSG:4326", *(grid @ (columns.ravel(), rows.ravel())))[0]) % 360
    return write_raster(path, (longitudes.reshape(1, 120, 160) - 179).astype(np.float32), crs=crs, transform=grid)


@pytest.mark.parametrize("after", ACROSS)
@pytest.mark.parametrize("before", ACROSS)
def test_rasters_are_compared_across_the_antimeridian(tmp_path, before, after):
    with Scene(across(tmp_path / "a.tif", before), across(tmp_path / "b.tif", after)) as scene:
        for box in [(0, 0, 160, 120), (10, 30, 50, 60), (110, 30, 150, 60)]:
            old, new = scene.spectra(box)
            assert np.isfinite(old).mean() > 0.8
            assert np.nanmax(np.abs(old - new)) < 0.001


def region_of(pixels, label=None, change=None):
    return Region((0, 0, 1, 1), label, 0.9, 0, change=change).at(Outline.of(pixels))


@pytest.mark.parametrize("name", [*ACROSS, "elsewhere"])
def test_polygons_are_valid_wound_cut_and_as_large_as_they_say(name):
    place = Place(CRS.from_user_input(ACROSS[name][0]), ACROSS[name][1]) if name in ACROSS else UTM
    pixels = np.zeros((120, 160), bool)
    pixels[20:60, 30:130] = True
    pixels[30:40, 40:50] = pixels[40:45, 50:55] = False  # two holes that touch
    pixels[60:70, 130:140] = True  # joined by a corner
    [feature] = maps.as_geojson([region_of(pixels)], place, (160, 120))["features"]
    shape = shapely.geometry.shape(feature["geometry"])
    parts = shapely.get_parts(shape)
    assert shape.is_valid
    assert len(parts) == 1 + (name in ACROSS)
    assert all(part.exterior.is_ccw and not any(hole.is_ccw for hole in part.interiors) for part in parts)
    assert np.abs(shape.bounds[::2]).max() <= 180
    assert EARTH.geometry_area_perimeter(shape)[0] == pytest.approx(feature["properties"]["area_m2"], rel=1e-3)


def test_each_region_has_its_own_area_and_sentence_and_the_totals_add_up():
    masks = np.zeros((3, 120, 160), bool)
    masks[0, :40, :10] = masks[0, 30:40, :40] = masks[1, 5:15, 20:30] = masks[2, 100:, 140:] = True
    regions = [
        region_of(mask, "building", change)
        for mask, change in zip(masks, ["appeared", "appeared", "gone"], strict=True)
    ]
    collection = maps.as_geojson(regions, UTM, (160, 120), compared=0.5)
    about, totals = [feature["properties"] for feature in collection["features"]], collection["totals"]
    assert [one["area_m2"] for one in about] == pytest.approx([175, 25, 100], rel=1e-3)
    assert about[2]["sentence"] == "a building is gone at the bottom right"
    assert [(one["change"], one["regions"], round(one["area_m2"])) for one in totals["by_label"]] == [
        ("appeared", 2, 200),
        ("gone", 1, 100),
    ]
    assert (totals["compared_m2"], totals["changed_m2"]) == pytest.approx((2400, 300), rel=1e-3)
    assert maps.totals(regions, UTM, (160, 120), 0.5) == totals


def test_ground_that_was_not_compared_is_masked_out_of_the_geotiff(tmp_path):
    mask, valid = np.random.default_rng(0).random((2, 700, 90)) > 0.5
    write_mask(tmp_path / "mask.tif", (90, 700), UTM, blocks_of(mask & valid, ~valid))
    with rasterio.open(tmp_path / "mask.tif") as file:
        assert np.array_equal(file.read(1), (mask & valid) * 255)
        assert np.array_equal(file.read_masks(1) > 0, valid)
        assert Place(file.crs, file.transform) == UTM
