"""A scene gives one result, whether it is taken whole, in tiles or in shards."""

from dataclasses import replace

import numpy as np
import pytest
import rasterio
from rasterio import Affine

from r3net import Captioner
from r3net.predictors.base import Prediction
from r3net.regions.change import change_of
from r3net.regions.detections import Detection, Detections
from r3net.regions.moves import Appearance
from r3net.regions.region import blobs, filled, window
from r3net.tiling.settings import SceneSettings
from tests.maps import RedFinder, Survey, ground, survey, write_sheet  # noqa: F401
from tests.support import read, write_raster

# ruff: noqa: F811

COLOURS = {"red": (230, 20, 20), "green": (20, 230, 20), "blue": (20, 20, 230)}


class ThingFinder(RedFinder):
    """Proposes the patches of each pure colour that came or went, and knows them again by that colour."""

    has_boxes = True

    def __call__(self, pairs):
        for pair in pairs:
            things = []
            for number, colour in enumerate(COLOURS):
                old, new = (pixels[..., number] > 200 for pixels in pair.pixels)
                looks = Appearance(*[np.eye(3)[number]] * 2, is_distinct=True)
                for change, mask in (("gone", old & ~new), ("appeared", new & ~old)):
                    for region in blobs(0.9 * mask, 0.5):
                        region = replace(region, label="mug", change=change, appearance=looks)
                        things.append(Detection(replace(change_of(region), colour=colour), (region,)))
            found = Detections(things, has_things=True).by_importance().with_moves()
            yield Prediction(pair.size, proposals=found.regions, explain=lambda _, found=found: found)


def picture(**boxes):
    pixels = np.full((200, 300, 3), 120, np.uint8)
    for colour, box in boxes.items():
        pixels[window(box)] = COLOURS[colour]
    return pixels


@pytest.mark.parametrize("tile", [48, 64, 100, 256])
def test_tiles_keep_moves_and_colours(tile):
    pair = (
        picture(red=(10, 10, 70, 40), green=(200, 20, 215, 30)),
        picture(red=(190, 130, 250, 160), blue=(5, 150, 30, 190)),
    )
    whole, tiled = (Captioner(ThingFinder(), SceneSettings(tile=side)).caption(*pair) for side in (300, tile))
    assert [(one.kind, one.colour) for one in whole.changes] == [
        ("moved", "red"),
        ("appeared", "blue"),
        ("gone", "green"),
    ]
    assert (tiled.text, tiled.to_dict()["changes"]) == (whole.text, whole.to_dict()["changes"])


def test_a_zone_that_hides_one_end_of_a_move_leaves_the_other():
    pair = picture(red=(10, 10, 70, 40)), picture(red=(190, 130, 250, 160))
    found = Captioner(ThingFinder(), SceneSettings(tile=300)).caption(*pair).detections
    [change] = found.within(~filled([(0, 0, 200, 200)], (300, 200))).changes
    assert (change.kind, change.colour, change.before_box, change.after_box) == (
        "appeared",
        "red",
        None,
        (200, 130, 250, 160),
    )


@pytest.mark.parametrize(("model", "shard_size"), [(RedFinder, 64), (ThingFinder, 150)])
def test_shards_give_the_regions_that_tiles_give(survey, monkeypatch, model, shard_size):
    monkeypatch.setattr("r3net.captioner.load_predictor", lambda *_: model())
    corners = np.random.default_rng(shard_size).integers(0, 290, (40, 2))
    things = np.hstack([corners, corners + np.random.default_rng(0).integers(2, 70, (40, 2))]).tolist()
    write_sheet(survey.flags["after"], ground(things=things)[1])
    assert survey.run(shard_size=shard_size) > 3
    said = Captioner.load().caption(survey.flags["before"], survey.flags["after"])
    assert survey.boxes == sorted(region.box for region in said.regions)
    assert np.array_equal(survey.mask > 0, said.mask)
    sharded, tiled = (one["features"] for one in (read(survey.out / "changes.geojson"), said.to_geojson()))
    assert sorted(str(one["properties"]) for one in sharded) == sorted(str(one["properties"]) for one in tiled)


@pytest.mark.slow
def test_what_is_fitted_is_fitted_to_every_sheet(tmp_path):
    """Alone, a flooded sheet would take the flood for the norm."""
    rng, survey = np.random.default_rng(0), Survey(tmp_path)
    before = 1000 + np.einsum("bk,kyx->byx", rng.uniform(100, 900, (6, 3)), rng.random((3, 200, 200)))
    after = 1.1 * before + rng.normal(0, 10, before.shape)
    after[:, 100:, 100:] = np.array([900, 800, 500, 200, 100, 80])[:, None, None] + rng.normal(0, 10, (6, 100, 100))
    for name, values in (("before", before), ("after", after)):
        (tmp_path / name).mkdir()
        for top, left in ((0, 0), (0, 100), (100, 0), (100, 100)):
            place = Affine(10, 0, 500_000 + 10 * left, 0, -10, 5_000_000 - 10 * top)
            part = values[:, top : top + 100, left : left + 100].astype(np.uint16)
            write_raster(tmp_path / name / f"{top}_{left}.tif", part, transform=place)
    assert survey.run(before=tmp_path / "before", after=tmp_path / "after") == 4
    assert (survey.mask[100:, 100:] > 0).mean() > 0.99
    assert (survey.mask[:100] > 0).mean() < 0.01
    with rasterio.open(tmp_path / "after/0_0.tif", "r+") as file:
        file.write(file.read() + 1)
    assert survey.run(before=tmp_path / "before", after=tmp_path / "after") == 4


def test_a_short_move_across_a_seam_keeps_its_two_ends_apart():
    pair = picture(red=(100, 50, 160, 90)), picture(red=(161, 50, 221, 90))
    whole, tiled = (Captioner(ThingFinder(), SceneSettings(tile=side)).caption(*pair) for side in (300, 170))
    assert [change.kind for change in whole.changes] == ["moved"]
    assert tiled.changes == whole.changes


@pytest.mark.slow
def test_a_survey_passes_over_empty_sheets(survey, monkeypatch):
    monkeypatch.setattr("r3net.tasks.predict.build.MOST_SURVEYED", 1)
    for name in ("before", "after"):
        values = getattr(survey, name).astype(np.uint16) * 256
        values[:, :, :200] = 0
        for left in (0, 200):
            write_sheet(survey.folder / name / f"{left}.tif", values, (left, 0, left + 200, 300), nodata=0)
    survey.run(before=survey.folder / "before", after=survey.folder / "after", min_area=50)
    for name in ("compared_m2", "changed_m2"):
        assert sum(line["totals"][name] for line in survey.lines) == pytest.approx(survey.summary[name], rel=1e-3) != 0
