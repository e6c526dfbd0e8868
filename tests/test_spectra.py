"""The general model's use of every band."""

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from scipy import ndimage

from r3net import Captioner
from r3net.predictors.base import Prediction, Predictor, Prepared
from r3net.predictors.spectral import with_spectra
from r3net.regions.region import Outline, Region
from r3net.tiling.settings import SceneSettings
from tests.ground import ground
from tests.support import GRID, shared, write_raster

COARSE = GRID @ Affine.scale(60)
GROUND = ground(6).astype(np.float32)
FIELD = np.zeros((120, 160), bool)
FIELD[40:72, 88:128] = True


class Objects(Predictor):
    """Stands in for the networks: it sees one thing wherever the pictures differ much."""

    batch, has_boxes, writes = 1, True, False

    def __init__(self):
        self.notes = {}

    def for_scene(self, scene):
        return with_spectra(self, scene)

    def prepare(self, view):
        differs = np.abs(np.subtract(view.before, view.after, dtype=float)).max(2) > 60
        return Prepared([], None, view.after.size, view.valid, Outline.of(differs))

    def __call__(self, pairs):
        for pair in pairs:
            yield Prediction(
                pair.size, proposals=[Region((0, 0, 1, 1), "thing", 0.9, 0).at(pair.extra)] if pair.extra else []
            )


def caption(folder, before, after, grid=COARSE, tile=None, **controls):
    rng = np.random.default_rng(0)
    images = [
        np.float32(one + rng.normal(0, 1, one.shape) * (np.median(np.abs(np.diff(one)), (1, 2), keepdims=True) > 0))
        for one in (before, after)
    ]
    files = [write_raster(folder / f"{n}.tif", one, transform=grid) for n, one in enumerate(images)]
    return Captioner(Objects(), SceneSettings(tile=tile)).but(**controls).caption(*files)


def overlap(found, truth):
    return (found & truth).sum() / (found | truth).sum()


def changed(bands, where=FIELD, by=70, values=GROUND):
    after = values.copy()
    after[bands] += by * where
    return after


@pytest.mark.parametrize("tile", [None, 64])
@pytest.mark.parametrize("count", [1, 2, 4, 6])
def test_a_change_in_any_band_is_found_under_other_light(tmp_path, count, tile):
    said = caption(tmp_path, GROUND[:count], 0.7 * changed(count - 1, by=110)[:count] + 40, tile=tile)
    assert overlap(said.mask, FIELD) > 0.85
    assert [(region.label, region.change) for region in said.regions] == [(None, "changed")]


@pytest.mark.parametrize(
    "other",
    [
        GROUND,
        12 * GROUND + 1000,
        GROUND + np.random.default_rng(1).normal(0, 10, GROUND.shape),
        ndimage.shift(GROUND, (0, 0.4, 0.5), order=1, mode="nearest"),
        ndimage.gaussian_filter(GROUND, (0, 1, 1)),
    ],
    ids=["same", "gain", "noise", "shift", "blur"],
)
def test_no_change_is_invented(tmp_path, other):
    assert not caption(tmp_path, GROUND, other).changed


@pytest.mark.parametrize("columns", [40, 100])
def test_a_flood_does_not_become_the_norm(tmp_path, columns):
    flooded = np.broadcast_to(np.arange(160) < columns, FIELD.shape)
    assert overlap(caption(tmp_path, GROUND, np.where(flooded, 20, GROUND)).mask, flooded) > 0.9


def test_images_that_are_out_of_register_are_brought_together(tmp_path):
    said = caption(tmp_path, GROUND[:, 2:, :-3], changed(3)[:, :-2, 3:])
    assert overlap(said.mask, FIELD[:-2, 3:]) > 0.85
    assert said.compared == pytest.approx(116 / 118 * 154 / 157, abs=1e-3)
    assert "moved by (-3, 2) pixels" in " ".join(said.warnings)


def test_plain_ground_and_an_empty_band_are_no_obstacle(tmp_path):
    plain = np.full_like(GROUND, 90)
    assert overlap(caption(tmp_path, plain, changed(4, values=plain)).mask, FIELD) > 0.85
    assert not caption(tmp_path, plain, plain + 5).changed
    after = changed(3)
    after[5] = 0
    said = caption(tmp_path, GROUND, after)
    assert overlap(said.mask, FIELD) > 0.85
    assert any("Band 6 holds one value" in warning for warning in said.warnings)


def test_unrelated_images_are_not_called_unchanged_in_silence(tmp_path):
    assert "changes may be missed" in " ".join(caption(tmp_path, GROUND, ground(6, seed=5)).warnings)


@pytest.mark.slow
def test_a_large_scene_is_fitted_on_a_sample_of_its_valid_ground(tmp_path):
    before, truth = np.tile(GROUND[:4], (1, 4, 4)), np.pad(FIELD, [(0, 360), (0, 480)])
    after = changed(3, truth, values=before)
    said = caption(tmp_path, before, after, ignore=["200,0,640,480"])
    assert overlap(said.mask, truth) > 0.85


def test_sensitivity_moves_the_threshold(tmp_path):
    areas = [
        caption(tmp_path, GROUND, changed(3, FIELD * np.linspace(-1, 1, 160), 140), sensitivity=one).mask.sum()
        for one in (0.1, 0.5, 0.9)
    ]
    assert areas[0] < areas[1] < areas[2]


def test_fine_pixels_keep_their_objects_and_gain_what_only_other_bands_show(tmp_path):
    thing = np.roll(FIELD, -70, 1)
    said = caption(tmp_path, GROUND[:4], changed(3, FIELD, 110, changed(np.s_[:], thing, 90))[:4], GRID)
    assert sorted(str(region.label) for region in said.regions) == ["None", "thing"]
    assert overlap(said.mask, FIELD | thing) > 0.75
    assert not caption(tmp_path, GROUND[:4], GROUND[:4] + 9, GRID).changed


@pytest.mark.slow
def test_landsat():
    folder = shared("landsat")
    said = Captioner(Objects(), SceneSettings()).caption(folder / "before.tif", folder / "after.tif")
    with rasterio.open(folder / "mask.tif") as file:
        truth = file.read(1)
    assert overlap(said.mask & (truth < 2), truth == 1) > 0.87
    assert said.warnings == []


def test_the_general_model_leaves_a_shift_alone_if_it_is_told_not_to_align(tmp_path):
    pair = {"before": GROUND[:, 2:, :-3], "after": GROUND[:, :-2, 3:]}
    paths = [write_raster(tmp_path / f"{name}.tif", values, transform=COARSE) for name, values in pair.items()]
    for align in ("auto", "none"):
        said = Captioner.load(align=align).caption(*paths)
        assert any("out of register" in warning for warning in said.warnings) == (align == "auto")


@pytest.mark.parametrize(("now", "told"), [((30, 20, 5), "water appeared"), ((90, 110, 120), "vegetation is gone")])
def test_named_bands_give_a_region_its_label(tmp_path, now, told):
    before = GROUND[:3] / 10 + np.reshape((50, 40, 160), (3, 1, 1))
    after = np.where(FIELD, np.reshape(now, (3, 1, 1)), before) + np.random.default_rng(0).normal(0, 1, before.shape)
    files = [
        write_raster(tmp_path / f"{n}.tif", np.float32(one), transform=COARSE) for n, one in enumerate((before, after))
    ]
    for path in files:
        with rasterio.open(path, "r+") as file:
            file.descriptions = ("green", "red", "nir")
    assert Captioner(Objects(), SceneSettings()).caption(*files).text.startswith(told)
