"""Captions one shard after another, tile by tile as `r3net caption` would, with the model loaded once."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.shards import PREVIEW, Ground, write_ground, write_lines
from r3net.caption import Caption, Origin
from r3net.captioner import Captioner
from r3net.io.rasters.raster import Raster
from r3net.io.rasters.sheets import Cutout, Sheet
from r3net.io.rasters.warp import Box, share_a_grid
from r3net.io.scene import Scene, Survey
from r3net.io.zones.zone import NothingToCompare, Zone
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.region import Outline, window
from r3net.registry.variants import variant_of
from r3net.runner import finished
from r3net.runtime.job import Job
from r3net.tasks.controls import settings_of
from r3net.tasks.predict.list_shards import SIDES
from r3net.tasks.predict.map_shards import digest_kept, kept_in, open_zones
from r3net.tasks.predict.pieces import stored
from r3net.tasks.predict.plan import Shard, check_stamps, read_about
from r3net.tasks.predict.reader import SheetReader
from r3net.text.no_change import DEFAULT_CAPTION
from r3net.tiling.merger import TilePiece, pieces_of
from r3net.tiling.tiler import find_in_tiles, predict_tiles
from r3net.tiling.tiles import grid_of

STRIP = 512  # rows
MOST_SURVEYED = 32  # sheets that stand for a larger map
PREVIEW_SIDE = 1024  # of a whole sheet
UNSEEN = {"score": 0.0, "change_probability": None, "unfamiliar": None, "hidden": 0}


class _Kept(Zone):
    """A shard's part of the user's zones, as a zone of its own."""

    def __init__(self, kept: np.ndarray) -> None:
        outline = Outline.of(kept)
        assert outline
        self.kept, self.edges = kept, outline.box

    def covers(self, box: Sequence[int], size: tuple[int, int]) -> np.ndarray:
        return np.asarray(Image.fromarray(self.kept[window(tuple(box))]).resize(size))


def _compared_if_same(old: Raster, new: Raster, kept: np.ndarray | None) -> np.ndarray | None:
    """Where both have data, if they are equal there. Then the model is not needed, nor even loaded."""
    compared, is_alike = np.zeros(new.size[::-1], bool), share_a_grid(old, new) and old.all_bands == new.all_bands
    for top in range(0, new.size[1], STRIP):
        box, wanted = (0, top, new.size[0], min(top + STRIP, new.size[1])), None
        if kept is not None:
            if not (outline := Outline.of(kept[top : top + STRIP], 0, top)):
                continue
            box, wanted = outline
        values, valid = new.read(box, None, list(new.all_bands))
        if (valid := valid if wanted is None else valid & wanted).any():
            if not is_alike:
                return None
            old_values, old_valid = old.read(box, None, list(old.all_bands))
            valid = valid & old_valid
            if not np.array_equal(values, old_values) and ((values != old_values).any(0) & valid).any():
                return None
            compared[window(box)] = valid
    return compared


class ShardCaptioner:
    def __init__(self, job: Job) -> None:
        self.job, self.settings = job, settings_of(job)
        about = read_about(job.source("plan"))
        self.stamps, self.zone_settings, self.reader = (
            about["stamps"],
            about.get("zones", {}),
            SheetReader(self.settings),
        )
        self.surveys = {kind: Survey(partial(self._surveyed, own)) for kind, own in about.get("surveys", {}).items()}

    @cached_property
    def captioner(self) -> Captioner:
        folder = self.job.source("model") if "model" in self.job.sources else None
        weights, device = self.job.sources.get("weights"), self.job.runtime.device
        captioner = Captioner.from_settings(folder, self.settings, weights, device, self.job.sources.get("variant"))
        if "variant" in self.job.sources:
            variant_of(self.job)  # which refuses code that was edited meanwhile
        check_stamps(self.stamps)
        return captioner

    def write(self, shard: Shard, build: Build) -> None:
        try:
            (self._write_lines if "pairs" in shard else self._write_ground)(shard, build.out)
        finally:
            self.reader.check(shard)
        if "captioner" in vars(self):
            build.notes.update(self.captioner.predict.notes)

    def close(self) -> None:
        self.reader.close()

    def _write_lines(self, shard: Shard, folder: Path) -> None:
        lines: list[dict[str, Any]] = []
        captions = self.captioner.attempt_pairs(shard["pairs"]) if shard["pairs"] else []
        for paths, said in zip(shard["pairs"], captions, strict=True):

            def unnamed(text: str, paths: list[str | None] = paths) -> str:
                """The result is stored by content, and may come to serve files of other names."""
                for side, path in sorted(zip(SIDES, paths, strict=True), key=lambda one: -len(one[1] or "")):
                    text = text.replace(path, f"<{side}>") if path else text
                return text

            if isinstance(said, R3NetError):
                lines.append({"error": unnamed(str(said))})
                continue
            lines.append(said.to_dict() | {"warnings": list(map(unnamed, said.warnings))})
            if said.origin and said.origin.place and said.origin.place.is_on_earth:
                lines[-1]["map"] = said.to_geojson()
        zones = [path for name, path in self.job.sources.items() if name.startswith(("ignore", "only"))]
        check_stamps({path: self.stamps[path] for path in zones})
        write_lines(folder, lines)

    def _kept(self, shard: Shard, after: Sheet, box: Box) -> np.ndarray | None:
        if not (shard["inputs"]["zone"] and self.zone_settings):
            return None
        with closing(open_zones(self.zone_settings, after)) as zones:
            kept = kept_in(zones, box)
        if digest_kept(kept) != shard["inputs"]["zone"]:
            raise R3NetError("A zone's file changed during this run. Repeat the command.")
        return kept

    def _opened(self, sheets: list[Shard]) -> Iterator[tuple[Shard, Scene]]:
        """Opens one whole sheet at a time, and passes over those with nothing to compare."""
        with closing(SheetReader(self.settings)) as reader:
            for sheet in sheets:
                cutouts, zones = reader.cutouts(sheet), self.zone_settings
                with (
                    suppress(NothingToCompare),
                    Scene(*cutouts, self.settings["bands"], nodata=np.nan, **zones) as scene,
                ):
                    yield sheet, scene
                reader.check(sheet)

    def _surveyed(self, sheets: list[Shard]) -> Iterator[tuple[Scene, float]]:
        sheets = [sheet for sheet, _ in islice(self._opened(sheets), MOST_SURVEYED)] if sheets[1:] else sheets
        whole = sum(math.prod(sheet["inputs"]["box"][2:]) for sheet in sheets)
        return ((scene, math.prod(scene.size) / whole) for _, scene in self._opened(sheets))

    def _survey(self, shard: Shard) -> Survey | None:
        return self.surveys.get(shard.get("survey", ""))

    def _caption(
        self, shard: Shard, old: Cutout, new: Cutout, kept: np.ndarray | None
    ) -> tuple[Caption, list[TilePiece]]:
        captioner, (left, top, _, _) = self.captioner, shard["inputs"]["box"]
        tiles = [tile.shifted(-left, -top) for tile in grid_of(shard["inputs"]["across"], shard["inputs"]["down"])]
        only, survey = [] if kept is None else [_Kept(kept)], self._survey(shard)
        # The sheets know their own nodata.
        with Scene(old, new, captioner.scenes.bands, nodata=np.nan, only=only, survey=survey) as scene:
            predict, post = captioner.predict.for_scene(scene), PostProcessor.of(captioner.controls)
            if new.size == tuple(shard["after"][1]) and not tiles[1:]:
                [(seen, ready)] = predict_tiles(predict, scene, tiles)
                said, missing = post(seen, ready.valid), ready.missing
                pieces = list(pieces_of(tiles[0], said.detections, predict.has_boxes))
            else:
                [mosaic], missing = find_in_tiles(predict, scene, tiles, [post])
                said, pieces = mosaic.caption(post), mosaic.pieces
            return finished(said, Origin(None, scene.size, place=scene.place), scene.warnings, missing), pieces

    def _write_ground(self, shard: Shard, folder: Path) -> None:
        after, box = Sheet.from_json(shard["after"]), tuple(shard["inputs"]["box"])
        core = tuple(np.subtract(shard["inputs"]["core"], box[:2] * 2).tolist())
        (old, new), kept, said = self.reader.cutouts(shard), self._kept(shard, after, box), None
        if (compared := _compared_if_same(old, new, kept)) is None:
            try:
                said, pieces = self._caption(shard, old, new, kept)
                compared = np.ones(said.size[::-1], bool) if said.skipped is None else ~said.skipped
            except NothingToCompare:
                compared = np.zeros(new.size[::-1], bool)
        count = int(np.count_nonzero(compared := compared[window(core)]))
        if said:
            line = {name: value for name, value in said.to_dict().items() if name not in ("regions", "changes")}
            ground = Ground(line, *stored(pieces), len(said.regions), self.captioner.predict.writes, count)
        else:
            line = {"caption": DEFAULT_CAPTION, **UNSEEN, "warnings": list(dict.fromkeys(old.warnings + new.warnings))}
            ground = Ground(line, [], [], 0, False, count)
        write_ground(folder, ground, compared)
        if count:
            size = np.ceil(np.multiply(compared.shape[::-1], min(1, PREVIEW_SIDE / max(after.size)))).astype(int)
            with Scene(new, new, self.settings["bands"], nodata=np.nan, survey=self._survey(shard)) as scene:
                scene.view(core, tuple(size.tolist())).after.save(folder / PREVIEW)
