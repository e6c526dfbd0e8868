"""Maps for `Predict`, and a model that is quick and exact: it finds what has turned red."""

import json
import shutil
import subprocess

import luigi
import numpy as np
import pyogrio.raw
import pytest
import rasterio
import shapely
from rasterio import Affine

import pipeline.predict  # noqa: F401 (registers the goal)
from r3net.artifacts.errors import describe
from r3net.predictors.base import Prediction, Predictor, Prepared, TileSize
from tests.support import GRID, as_flags, failures, read, write_raster

RED = np.array([230, 20, 20], np.uint8)[:, None, None]
# On a map of 400 × 300, in shards of 128: across one seam, across four shards, across many, alone, and tiny.
THINGS = [(90, 20, 110, 40), (190, 90, 215, 112), (20, 250, 380, 260), (320, 30, 340, 50), (296, 150, 304, 152)]


class RedFinder(Predictor):
    batch, has_boxes, writes, notes = 4, False, False, {}
    looks = 0

    def prepare(self, view):
        return Prepared([np.asarray(view.before), np.asarray(view.after)], None, view.after.size, view.valid)

    def __call__(self, pairs):
        for pair in pairs:
            RedFinder.looks += 1
            old, new = ((pixels[..., 0] > 200) & (pixels[..., 1] < 60) for pixels in pair.pixels)
            yield Prediction(pair.size, float((new & ~old).mean()), (new & ~old).astype(np.float32))

    def tile_size(self, scene):
        return TileSize.around(64)


def ground(width=400, height=300, things=THINGS, seed=0):
    """Before and after, (3, height, width), and the mask of the things."""
    before, after = np.random.default_rng(seed).integers(90, 150, (2, 3, height, width), dtype=np.uint8)
    mask = np.zeros((height, width), bool)
    for left, top, right, bottom in things:
        after[:, top:bottom, left:right], mask[top:bottom, left:right] = RED, True
    return before, after, mask


def write_sheet(path, values, box=None, **options):
    left, top, right, bottom = box or (0, 0, values.shape[2], values.shape[1])
    path.parent.mkdir(parents=True, exist_ok=True)
    options = {"transform": GRID @ Affine.translation(left, top), "photometric": "rgb"} | options
    return write_raster(path, values[:, top:bottom, left:right], **options)


def ogrinfo(*arguments):
    if not shutil.which("ogrinfo"):
        pytest.skip("GDAL's ogrinfo is not installed")
    done = subprocess.run(["ogrinfo", "-ro", *map(str, arguments)], capture_output=True, text=True, check=True)
    assert not done.stderr
    return done.stdout


class Survey:
    """Two maps, a workdir and flags."""

    def __init__(self, folder):
        self.folder, (self.before, self.after, self.truth) = folder, ground()
        dates = {name: write_sheet(folder / f"{name}.tif", getattr(self, name)) for name in ("before", "after")}
        self.flags = {**dates, "workdir": folder / "runs", "shard_size": 128, "device": "cpu"}
        self.out = folder / "runs/predict"

    def line(self, *more, **flags):
        given = {name: value for name, value in (self.flags | flags).items() if value is not None}
        return ["--module", "pipeline", "Predict", *as_flags(given), *map(str, more)]

    def attempt(self, *more, **flags):
        failures.clear()
        luigi.run([*self.line(*more, **flags), "--local-scheduler", "--no-lock", "--log-level", "CRITICAL"])
        return list(failures)

    def error(self, *more, **flags):
        return describe(self.attempt(*more, **flags)[0])

    def run(self, *more, **flags):
        """The number of shards that it computed."""
        for error in self.attempt(*more, **flags):
            raise error
        return self.stages["predict"]["computed"]

    @property
    def stages(self):
        return read(self.out / "run.json")["stages"]

    @property
    def summary(self):
        return read(self.out / "summary.json")

    @property
    def lines(self):
        return [json.loads(line) for line in (self.out / "captions.jsonl").read_text().splitlines()]

    @property
    def mask(self):
        with rasterio.open(self.out / "mask.tif") as file:
            return file.read(1, masked=True)

    @property
    def polygons(self):
        return shapely.from_wkb(pyogrio.raw.read(self.out / "changes.gpkg", layer="changes")[2])

    @property
    def boxes(self):
        """In the pixels of GRID."""
        corners = (
            ~GRID @ point
            for west, south, east, north in shapely.bounds(self.polygons)
            for point in ((west, north), (east, south))
        )
        return sorted(map(tuple, np.reshape(list(corners), (-1, 4)).round().astype(int).tolist()))

    def results(self):
        files = {name: (self.out / name).read_bytes() for name in ("changes.geojson", "mask.tif", "summary.json")}
        return files | {"polygons": shapely.to_wkb(self.polygons).tolist()}


@pytest.fixture
def survey(tmp_path, monkeypatch):
    monkeypatch.setattr("r3net.captioner.load_predictor", lambda *_: RedFinder())
    monkeypatch.setattr("r3net.tasks.predict.layout.MAP_TILE", 64)
    RedFinder.looks = 0
    return Survey(tmp_path)
