"""From the flags of `Predict` to its shards and their keys. Planning loads no model, and decodes no imagery."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from itertools import chain
from pathlib import Path
from typing import Any

import shapely

from pipeline.commands.pair_lists import SIDES, from_folders, images_in
from pipeline.dag import CODE
from pipeline.flags.predict import PredictOptions
from pipeline.planning.inputs import Reads, control_reads, digest_model, variant_reads
from r3net.artifacts.digests import FileDigests, digest_value
from r3net.artifacts.errors import R3NetError, listing, skippable
from r3net.artifacts.recipe import Recipe
from r3net.artifacts.urls import is_url
from r3net.io.files.formats import digest_with_sidecars, driver_of
from r3net.io.files.paths import with_home
from r3net.io.files.products import products_in
from r3net.io.files.tables import read_rows_or_errors
from r3net.io.rasters.remote import Remote
from r3net.io.rasters.sheets import Sheet, read_sheet
from r3net.io.rasters.stack import stacks_in
from r3net.predictors.postprocess import PostProcessor
from r3net.runtime.job import Job
from r3net.tasks.predict.grid import common_grid, footprint
from r3net.tasks.predict.layout import SheetLayout
from r3net.tasks.predict.list_shards import Row, list_shards
from r3net.tasks.predict.map_shards import map_shards
from r3net.tasks.predict.plan import Shard, stamp, write_plan
from r3net.tasks.predict.settings import LEAST_SIDE, SHARD_PAIRS, SHARD_SIDE

TIFF_ENDINGS = (".tif", ".tiff")
WIDE = 4  # shards
TILES = 4  # along a shard's side, at least
SAME_GROUND = 0.6  # the after sheets' ground, over the sum of their areas


class Date:
    """What --before or --after names."""

    def __init__(self, flag: str, text: str) -> None:
        self.flag, self.text, self.path = flag, text, with_home(text)
        self.remote = Remote(text) if is_url(text) else None
        self.sheets: list[Sheet] = []  # those of its files that have a georeference
        self.unplaced: list[str] = []
        self.faults: list[str] = []
        if not self.remote and not os.path.exists(self.path):
            raise R3NetError(f"--{self.flag} {self.text} does not exist. Check the path.")

    def files(self, other: "Date | None" = None) -> list[Path]:
        """Without the other date's, whose folder may lie inside this one's."""
        if not self.path.is_dir():
            return [self.path]
        if not (files := [self.path / name for name in images_in(self.path)]):
            raise R3NetError(f"--{self.flag} {self.text} holds no image. Check the folder.")
        if other and not other.remote and self.path.resolve() in (inner := other.path.resolve()).parents:
            return [file for file in files if not file.resolve().is_relative_to(inner)]
        return files

    def read_headers(self, other: "Date") -> None:
        if self.remote:
            if not (sheet := read_sheet(self.remote)).is_placed:
                raise R3NetError(f"{sheet.path} has no georeference. Download it, and name the file.")
            self.sheets.append(sheet)
        files = [] if self.remote else self.files(other)
        products = (
            [one.folder for one in stacks_in(self.path) if set(one.bands.values()) <= set(files)] if files else []
        )
        self.sheets += map(read_sheet, products)
        homes = {home for product in products for home in (product, *product.parents) if home.suffix.upper() == ".SAFE"}
        for file in (file for file in files if {*products, *homes}.isdisjoint(file.parents)):
            try:
                if (driver_of(file) or file.suffix.lower() in TIFF_ENDINGS) and (sheet := read_sheet(file)).is_placed:
                    self.sheets.append(sheet)
                else:
                    self.unplaced.append(str(file))
            except R3NetError as error:
                self.faults.append(str(skippable(error)))


def _table_rows(file: Path, sides: tuple[str, ...]) -> Iterator[Row]:
    if not os.path.isfile(file):
        raise R3NetError(f"--pairs {file} is not a file. Check the path.")
    rows = read_rows_or_errors(file, sides, sides, ("id",))
    if not (first := next(rows, None)):
        raise R3NetError(f"{file} lists no pair. Add a row under its header.")
    return chain([first], rows)


def _folder_rows(before: Date | None, after: Date, unpaired: list[str]) -> Iterable[Row]:
    """Pictures have no place on a map, so they are paired by name. Those with no partner join `unpaired`."""
    if after.remote or (before and before.remote):
        raise R3NetError("A URL can be compared only with a raster that has a georeference. Download it.")
    if not before:
        names = (
            (file.relative_to(after.path) if file != after.path else Path(file.name), file) for file in after.files()
        )
        return ((None, {"id": name.with_suffix("").as_posix(), "after": str(file)}, None) for name, file in names)
    if before.path.is_dir() or after.path.is_dir():
        pairs = from_folders(before.path, after.path)
        unpaired += pairs.unpaired
        return pairs.rows
    return [(None, {"before": str(before.path), "after": str(after.path)}, None)]


class Planner:
    def __init__(self, options: PredictOptions, digests: FileDigests) -> None:
        self.options, self.digests = options, digests
        sources: dict[str, Path | None] = {"model": options.model, "weights": options.weights}
        model = Reads(options.settings, {"model": digest_model(options.model, digests)}, sources)
        self.model = model.plus(variant_reads(options.variant_address))
        self.reads = self.model.plus(control_reads(options.controls, digests))
        self.about: dict[str, Any] = {"warnings": [], "unpaired": []}

    def _list(self, folder: Path, rows: Iterable[Row]) -> Iterator[Shard]:
        usual = self.options.predict.shard_size or SHARD_PAIRS
        return list_shards(folder, rows, usual, lambda path: digest_with_sidecars(path, self.digests))

    def _map(self, before: list[Sheet], after: list[Sheet], remotes: dict[str, Remote]) -> Iterator[Shard]:
        """The zones are in a shard's key only by what they do there, and the least area is applied by the join."""
        controls, grid = self.options.controls, common_grid(after)
        side = self.options.predict.shard_size or max(SHARD_SIDE, TILES * (self.options.settings["tile"] or 0))
        if side < LEAST_SIDE:
            raise R3NetError(f"For a map, --shard-size is in pixels. Give {LEAST_SIDE} or more.")
        PostProcessor.of(controls, grid.pixel_area)  # which refuses square metres that it can't measure
        zones = {"ignore": list(controls.ignore), "only": list(controls.only)}
        self.reads.settings.update(ignore=[], only=[], min_area="")
        self.reads = self.reads._replace(inputs=self.model.inputs)
        footprints = [footprint(grid, sheet) for sheet in after]
        self.about |= {"grid": grid.to_json(), "pixels": shapely.union_all(footprints).area, "zones": zones}
        if self.about["pixels"] < SAME_GROUND * shapely.area(footprints).sum():
            self.about["warnings"].append(
                "The after sheets mostly show the same ground, and their regions are merged. "
                "To keep each pair apart, list them in --pairs."
            )
        if striped := [one.path for one in before + after if one.is_striped and one.size[0] > WIDE * side]:
            self.about["warnings"].append(
                f"These are stored in strips, which is slow. `gdal_translate -of COG` cures that:{listing(striped)}"
            )

        def identify(source: str) -> tuple[str, str]:
            if remote := remotes.get(source):
                return remote.digest, remote.stamp
            then = stamp(Path(source))
            if not Path(source).is_dir():
                return digest_with_sidecars(Path(source), self.digests), then
            files = products_in(Path(source))[0].files
            return digest_value([(file.name, digest_with_sidecars(file, self.digests)) for file in files]), then

        layout = SheetLayout(self.options.model, self.options.settings, side)
        if layout.bundle and not layout.tile_size(before[0], after[0]).side:
            self.about["warnings"].append(
                "The model does not know its input size, so each shard is shrunk whole. Give --tile."
            )
        shards, self.about["surveys"] = map_shards(before, after, grid, zones, layout, identify)
        return iter(shards)

    def _shards(self) -> Iterator[Shard]:
        given, needs_before = self.options.predict, self.options.needs_before
        if given.pairs:
            return self._list((file := with_home(given.pairs)).parent, _table_rows(file, SIDES[not needs_before :]))
        before, after = Date("before", given.before) if needs_before else None, Date("after", given.after)
        if before:
            before.read_headers(after)
            after.read_headers(before)
            if (before.sheets or after.sheets) and (faults := before.faults + after.faults):
                raise R3NetError(f"A sheet can't be read:{listing(faults)}")  # among pictures, it costs only its pair
            if before.sheets and after.sheets:
                if left_out := before.unplaced + after.unplaced:
                    self.about["warnings"].append(f"Left out, with no georeference:{listing(left_out)}")
                remotes = {str(date.remote.url): date.remote for date in (before, after) if date.remote}
                for remote in (remote for remote in remotes.values() if not remote.head.version):
                    self.about["warnings"].append(f"{remote.name} has no ETag or date, so nothing is reused for it.")
                return self._map(before.sheets, after.sheets, remotes)
        return self._list(Path(), _folder_rows(before, after, self.about["unpaired"]))

    def write(self, plan: Path) -> tuple[Job, Job]:
        """The jobs of the shards, and of their join."""
        shards, options = self._shards(), self.options
        recipe = Recipe("predict", self.reads.settings, self.reads.inputs, CODE["predict"])
        sources = {name: str(path) for name, path in self.reads.sources.items() if path}
        self.about |= {
            "recipe": asdict(recipe),
            "stamps": {path: stamp(Path(path)) for name, path in sources.items() if name != "variant"},
        }
        inputs = {"shards": write_plan(plan, recipe, self.about, shards)}
        job = Job(recipe, str(options.workdir), sources | {"plan": str(plan)}, options.runtime)
        return job, replace(job, recipe=Recipe("join", {"min_area": options.controls.min_area}, inputs, CODE["join"]))
