"""How a model will take a sheet, as far as the headers tell. It is what `r3net caption` finds with the model loaded."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from r3net.artifacts.bundle import Bundle
from r3net.artifacts.export import kind_of
from r3net.io.rasters.sheets import Sheet, offset_between
from r3net.predictors.base import TileSize
from r3net.predictors.general.scale import MAP_TILE, is_coarse, spectral_tile
from r3net.predictors.trained.folder import read_model
from r3net.predictors.trained.ground import trained_tile
from r3net.tiling.tiles import LARGEST_TILE, LEAST_TILE, Span, spans


class SheetLayout:
    def __init__(self, model: Path | None, settings: dict[str, Any], shard_side: int) -> None:
        self.model, self.settings, self.shard_side = model, settings, shard_side

    @cached_property
    def bundle(self) -> Bundle | None:
        return read_model(self.model) if self.model and kind_of(self.model) == "trained" else None

    @property
    def _reads_spectra(self) -> bool:
        return not (self.bundle or self.settings.get("look_for"))

    def tile_size(self, before: Sheet, after: Sheet) -> TileSize:
        if tile := self.settings["tile"]:
            return TileSize(tile, tile)
        if self.bundle:
            areas = [after.pixel_area, None if offset_between(before, after) else before.pixel_area]
            return trained_tile(self.bundle, [math.sqrt(area) for area in areas if area] if areas[0] else [])
        if self._reads_spectra and is_coarse(after.pixel_area, after.bands):
            return spectral_tile(after.bands, self.shard_side)
        return TileSize.around(MAP_TILE)

    def blocks(self, before: Sheet, after: Sheet) -> list[list[Sequence[Span]]]:
        """Gives the sheet's tiles across and down, in runs of about a shard's side."""
        size = self.tile_size(before, after)
        side = min(max(size.side or self.shard_side, LEAST_TILE), LARGEST_TILE)
        axes: list[list[Sequence[Span]]] = []
        for length in after.size:
            tiles = spans(length, side if max(after.size) > size.largest_whole else length)
            count = min(len(tiles), math.ceil(length / self.shard_side))
            ends = [round(len(tiles) * run / count) for run in range(count + 1)]
            axes.append([tiles[ends[run] : ends[run + 1]] for run in range(count)])
        return axes

    def is_fitted(self, before: Sheet, after: Sheet) -> bool:
        """Whether a contrast stretch or the spectra's statistics are fitted to the map."""
        shown = 3 if self.settings["bands"] in ((), [], "all") else len(set(self.settings["bands"]))
        has_more = is_coarse(after.pixel_area, after.bands) or after.bands > shown
        return {before.kind, after.kind} != {"uint8"} or (self._reads_spectra and has_more)
