"""Opens the sheets under one shard after another."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.urls import is_url
from r3net.io.rasters.raster import Raster
from r3net.io.rasters.remote import Remote
from r3net.io.rasters.sheets import Cutout, Sheet, offset_between, open_sheet
from r3net.io.rasters.warp import Box, window_under
from r3net.regions.region import shifted
from r3net.tasks.predict.grid import around, footprint
from r3net.tasks.predict.plan import Shard, check_stamps

WARP_MARGIN = 3  # pixels


class SheetReader:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.bands, self.nodata = settings["bands"], settings["nodata"]
        self.rasters: dict[str, Raster] = {}
        self.remotes: dict[str, Remote] = {}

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
            file = self.remotes.get(sheet.source) or Path(sheet.source)
            self.rasters[sheet.source] = open_sheet(file, self.bands, self.nodata)
        return [self.rasters[sheet.source] for sheet in sheets]

    def cutouts(self, shard: Shard) -> tuple[Cutout, Cutout]:
        """The before image keeps its own grid, so that the scene treats it as it would the whole file."""
        before, after = [Sheet.from_json(sheet) for sheet in shard["before"]], Sheet.from_json(shard["after"])
        (*old, new), box = self._open([*before, after], shard["stamps"]), tuple(shard["inputs"]["box"])
        under: Box | None
        if offset := offset_between(before[0], after):
            under = shifted(box, *offset)
        elif len(before) > 1 or not (under := window_under(before[0], after, box, WARP_MARGIN)):
            under = around(footprint(before[0], after, box), WARP_MARGIN)
        return Cutout(old, under), Cutout([new], box)

    def check(self, shard: Shard) -> None:
        """Raises if a read has failed, or if a file was written to meanwhile."""
        for remote in self.remotes.values():
            remote.check()
        check_stamps({source: stamp for source, stamp in shard["stamps"].items() if not is_url(source)})

    def close(self) -> None:
        for raster in self.rasters.values():
            raster.close()
