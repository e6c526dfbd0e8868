"""Captions one shard after another, as `r3net caption` would caption each, with the model loaded once."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from PIL import Image

from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.shards import Ground, write_ground, write_lines
from r3net.artifacts.urls import is_url
from r3net.caption import Caption
from r3net.captioner import Captioner
from r3net.io.raster import Raster
from r3net.io.remote import Remote
from r3net.io.scene import Scene
from r3net.io.sheets import Cutout, Sheet, offset_between, open_sheet
from r3net.io.warp import Box, share_a_grid, window_under
from r3net.io.zones import NothingToCompare, Zone
from r3net.outputs.maps import outline_of
from r3net.regions.region import Outline, window
from r3net.registry.variants import variant_of
from r3net.runtime.job import Job
from r3net.tasks.controls import settings_of
from r3net.tasks.predict.grid import around, footprint
from r3net.tasks.predict.list_shards import SIDES
from r3net.tasks.predict.map_shards import digest_kept, kept_in, open_zones
from r3net.tasks.predict.plan import Shard, check_stamps, read_about
from r3net.text.no_change import DEFAULT_CAPTION
from r3net.tiling.settings import LEAST_TILE

STRIP = 512  # rows
WARP_MARGIN = 3  # pixels
TOO_SMALL = 1.25  # a model's input side over the shard's
UNSEEN = {"score": 0.0, "change_probability": None, "unfamiliar": None}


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


def _pieces(said: Caption, core: Box) -> list[dict[str, Any]]:
    pieces = []
    for region in said.regions:
        (left, top, right, bottom), pixels = region.outline
        xs, ys = np.arange(left, right), np.arange(top, bottom)[:, None]
        inside = pixels & (core[0] <= xs) & (xs < core[2]) & (core[1] <= ys) & (ys < core[3])
        if outline := Outline.of(inside, left, top):
            piece = region.at(outline)
            changes = [place for place, change in enumerate(said.changes) if change.is_of(region)]
            pieces.append(piece.as_json() | {"outline": shapely.to_wkb(outline_of(piece), hex=True), "of": changes})
    return pieces


class ShardCaptioner:
    def __init__(self, job: Job) -> None:
        self.job, self.settings = job, settings_of(job)
        about = read_about(job.source("plan"))
        self.stamps, self.zone_settings = about["stamps"], about.get("zones")
        self.rasters: dict[str, Raster] = {}
        self.remotes: dict[str, Remote] = {}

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
            for remote in self.remotes.values():
                remote.check()
        check_stamps({source: stamp for source, stamp in shard["stamps"].items() if not is_url(source)})
        if "captioner" in vars(self):
            build.notes.update(self.captioner.predict.notes)

    def close(self) -> None:
        for raster in self.rasters.values():
            raster.close()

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

    def _open(self, sheets: Sequence[Sheet], stamps: dict[str, str]) -> list[Raster]:
        """The last shard's sheets are mostly this one's too. The others are closed."""
        for source in self.rasters.keys() - stamps.keys():
            self.rasters.pop(source).close()
            self.remotes.pop(source, None)
        for sheet in (sheet for sheet in sheets if sheet.source not in self.rasters):
            if is_url(sheet.source):
                self.remotes[sheet.source] = remote = Remote(sheet.source)
                if remote.stamp != stamps[sheet.source]:
                    raise R3NetError(f"{sheet.path} changed during this run. Repeat the command.")
            file, bands = self.remotes.get(sheet.source) or Path(sheet.source), self.settings["bands"]
            self.rasters[sheet.source] = open_sheet(file, bands, self.settings["nodata"])
        return [self.rasters[sheet.source] for sheet in sheets]

    def _cutouts(self, shard: Shard, after: Sheet, box: Box) -> tuple[Cutout, Cutout]:
        """The before image keeps its own grid, so that the scene treats it as it would the whole file."""
        before = [Sheet.from_json(sheet) for sheet in shard["before"]]
        *old, new = self._open([*before, after], shard["stamps"])
        under: Box | None
        if offset := offset_between(before[0], after):
            under = box[0] + offset[0], box[1] + offset[1], box[2] + offset[0], box[3] + offset[1]
        elif len(before) > 1 or not (under := window_under(before[0], after, box, WARP_MARGIN)):
            under = around(footprint(before[0], after, box), WARP_MARGIN)
        return Cutout(old, under), Cutout([new], box)

    def _kept(self, shard: Shard, after: Sheet, box: Box) -> np.ndarray | None:
        if not (shard["inputs"]["zone"] and self.zone_settings):
            return None
        with closing(open_zones(self.zone_settings, after)) as zones:
            kept = kept_in(zones, box)
        if digest_kept(kept) != shard["inputs"]["zone"]:
            raise R3NetError("A zone's file changed during this run. Repeat the command.")
        return kept

    def _caption(self, old: Cutout, new: Cutout, kept: np.ndarray | None, is_part: bool) -> Caption:
        captioner, only = self.captioner, [] if kept is None else [_Kept(kept)]
        with Scene(old, new, captioner.scenes.bands, nodata=np.nan, only=only) as scene:  # the sheets know their nodata
            predict, scenes = captioner.predict.for_scene(scene), captioner.scenes
            side = scenes.tile or predict.input_side(scene)
            if is_part and side and side > TOO_SMALL * max(scene.size):
                scene.warnings.append(f"The model works best on {side:,} pixels. Raise --shard-size to {4 * side}.")
            elif is_part and side and not (scenes.tile or predict.is_large(scene)):
                # The whole sheet would be cut into tiles, though this part of it is small.
                scenes = replace(scenes, tile=max(side, LEAST_TILE))
            captioner = Captioner(predict, scenes, captioner.controls)
            return captioner.sweep_scene(scene, [captioner.controls.sensitivity])[0]

    def _write_ground(self, shard: Shard, folder: Path) -> None:
        after, box = Sheet.from_json(shard["after"]), tuple(shard["inputs"]["box"])
        core = tuple(np.subtract(shard["inputs"]["core"], box[:2] * 2).tolist())
        (old, new), kept, said = self._cutouts(shard, after, box), self._kept(shard, after, box), None
        if (compared := _compared_if_same(old, new, kept)) is None:
            try:
                said = self._caption(old, new, kept, new.size != after.size)
                compared = np.ones(said.mask.shape, bool) if said.skipped is None else ~said.skipped
            except NothingToCompare:
                compared = np.zeros(new.size[::-1], bool)
        count = int(np.count_nonzero(compared := compared[window(core)]))
        if said:
            line = {name: value for name, value in said.to_dict().items() if name not in ("regions", "changes")}
            changes, is_written = [asdict(change) for change in said.changes], self.captioner.predict.writes
            ground = Ground(line, _pieces(said, core), changes, len(said.regions), is_written, count)
        else:
            line = {"caption": DEFAULT_CAPTION, **UNSEEN, "warnings": list(dict.fromkeys(old.warnings + new.warnings))}
            ground = Ground(line, [], [], 0, False, count)
        write_ground(folder, ground, compared)
