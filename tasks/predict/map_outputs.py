"""A map's polygons, mask and captions, from its shards."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import rasterize
from rasterio.warp import reproject

from r3net.artifacts.cache import Build
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.shards import GEOJSON, GEOPACKAGE, MASK, OVERVIEW, read_compared, read_ground, read_preview
from r3net.controls import Controls
from r3net.io.rasters.sheets import Sheet, offset_between, turn_between
from r3net.io.rasters.warp import Box, systems
from r3net.outputs.geotiff import BLOCK, Block, write_mask
from r3net.outputs.maps import feature, properties_of, totals_of
from r3net.outputs.overview import Overview
from r3net.outputs.vectors import GeoJson, GeoPackage
from r3net.predictors.postprocess import PostProcessor
from r3net.regions.detections import Detections
from r3net.regions.region import intersection, shifted, window
from r3net.tasks.predict.grid import footprint, onto
from r3net.tasks.predict.pieces import MapPiece, grouped, joined, restored, sweep
from r3net.tasks.predict.plan import Shard
from r3net.text.compose import compose

LEAST_MISSING = 0.005  # a share
PER_SHARD = "of the after image was not compared"  # the summary says so of the whole map


class Section(NamedTuple):
    """A shard with ground that was compared."""

    sheet: Sheet
    box: Box  # around its tiles, in the sheet's pixels
    core: Box
    before: list[str]
    folder: Path


def _paint_warped(compared: np.ndarray, block: Sheet, part: Section, own: np.ndarray | None) -> None:
    """Is for a shard whose sheet has another grid than the map. `own` is where its core was compared, if not all."""
    (left, top, right, bottom), sheet = part.core, part.sheet
    source = np.ones((bottom - top, right - left), np.uint8) if own is None else own.astype(np.uint8)
    (start, end), transform = systems(sheet, block), sheet.place.shifted(left, top).transform
    transform = turn_between(block, sheet) @ transform if start == end else transform
    grids = {"src_transform": transform, "src_crs": start, "dst_transform": block.transform, "dst_crs": end}
    compared |= reproject(source, np.zeros(compared.shape, np.uint8), **grids)[0] > 0


class MapOutputs:
    def __init__(self, about: dict[str, Any], shards: Iterator[tuple[Shard, Path]], min_area: str) -> None:
        self.about, self.grid, self.controls = about, Sheet.from_json(about["grid"]), Controls(min_area=min_area)
        sheets: dict[str, Sheet] = {}
        self.parts: list[Section] = []
        for shard, folder in shards:
            if read_ground(folder).compared:
                if (name := shard["names"]["after"]) not in sheets:
                    sheets[name] = Sheet.from_json(shard["after"])
                box, core = (tuple(shard["inputs"][key]) for key in ("box", "core"))
                self.parts.append(Section(sheets[name], box, core, shard["names"]["before"], folder))
        if not self.parts:
            raise R3NetError(
                "The two dates have no valid pixel in common, so nothing can be compared. "
                "Check their nodata values, masks and alpha bands, and the zones."
            )
        self.boxes = shapely.STRtree([footprint(self.grid, part.sheet, part.box) for part in self.parts])
        self.dropped: dict[int, int] = defaultdict(int)  # a bit for each piece of a region that is too small
        self.filled: list[shapely.Geometry] = []  # the boxes that several pieces make up, which are more than those
        self.overview = Overview(self.grid.size)
        self.pixels, self.metres = 0, 0.0  # that were compared

    def _pieces(self, shard: int, grid: Sheet | None = None) -> list[MapPiece]:
        """Gives those that are kept, in the pixels of the map or of another grid."""
        part = self.parts[shard]

        def place(shapes: Any) -> Any:
            return onto(grid or self.grid, part.sheet, shapely.transform(shapes, np.array(part.box[:2]).__add__))

        pieces = restored(read_ground(part.folder), shard, part.sheet.source, place)
        return [piece for piece in pieces if not self.dropped[shard] >> piece.address[1] & 1]

    def _write_regions(self, package: GeoPackage, geojson: GeoJson | None) -> Iterator[dict[str, Any]]:
        """A region's area is known only now that its pieces are joined."""
        place = self.grid.place
        for pieces in sweep(self.boxes, self._pieces):
            (_, [region]), outline = joined(pieces)
            pixel_area = place.pixel_area(*region.box[:2]) if self.controls.min_area else None
            if not PostProcessor.of(self.controls, pixel_area).is_large_enough(region):
                for shard, number in (piece.address for piece in pieces):
                    self.dropped[shard] |= 1 << number
                continue
            self.filled += [outline] if pieces[1:] and all(piece.is_box for piece in pieces) else []
            properties = properties_of(region, place, self.grid.size)
            self.overview.add_region(outline, (region.label, region.change))
            package.add(shapely.affinity.affine_transform(outline, self.grid.transform.to_shapely()), properties)
            if geojson:
                geojson.add(feature(outline, place, properties))
            yield properties

    def _paint_compared(self, part: Section, box: Box, compared: np.ndarray) -> None:
        own = read_compared(part.folder)
        if not (offset := offset_between(self.grid, part.sheet)):
            block = self.grid._replace(size=compared.shape[::-1], transform=self.grid.place.shifted(*box[:2]).transform)
            _paint_warped(compared, block, part, own)
        elif shared := intersection(core := shifted(part.core, *offset), box):
            inside = True if own is None else own[window(shifted(shared, -core[0], -core[1]))]
            compared[window(shifted(shared, -box[0], -box[1]))] |= inside

    def _blocks(self) -> Iterator[Block]:
        """Gives the mask's blocks that any shard reaches."""
        size, filled = self.grid.size, shapely.STRtree(self.filled)
        reach = shapely.bounds(self.boxes.geometries).clip(0, np.subtract(size * 2, 1)).astype(int) // BLOCK
        places = {one for x0, y0, x1, y1 in reach.tolist() for one in product(range(y0, y1 + 1), range(x0, x1 + 1))}
        for top, left in ((row * BLOCK, column * BLOCK) for row, column in sorted(places)):
            _, _, right, bottom = box = (left, top, min(left + BLOCK, size[0]), min(top + BLOCK, size[1]))
            changed, compared = np.zeros((2, bottom - top, right - left), bool)
            shapes = list(filled.geometries[filled.query(shapely.box(*box))])
            for shard in self.boxes.query(shapely.box(*box)).tolist():
                self._paint_compared(self.parts[shard], box, compared)
                shapes += [piece.shape for piece in self._pieces(shard)]
            if shapes:
                changed = rasterize(shapes, changed.shape, transform=Affine.translation(left, top), dtype="uint8") > 0
            count = int(np.count_nonzero(compared := compared | changed))
            self.pixels += count
            self.metres += count * (self.grid.place.pixel_area((left + right) / 2, (top + bottom) / 2) or 0)
            yield Block(left, top, changed, compared)

    def write(self, build: Build) -> dict[str, Any]:
        """Writes all but the captions, and gives the totals."""
        grid, warnings = self.grid, []
        package = GeoPackage(build.out / GEOPACKAGE, grid.crs.to_wkt() if grid.crs else None)
        with ExitStack() as files:
            geojson = files.enter_context(closing(GeoJson(build.out / GEOJSON))) if grid.place.is_on_earth else None
            totals = totals_of(self._write_regions(package, geojson), 0)
            package.flush()
            write_mask(build.out / MASK, grid.size, grid.place, self._blocks())
            totals["compared_m2"] = round(self.metres, 2)
            if geojson:
                geojson.finish(totals)
        for sheet, _, (left, top, right, bottom), _, folder in self.parts:
            corners = onto(grid, sheet, shapely.MultiPoint([(left, top), (right, top), (left, bottom)]))
            self.overview.add_ground(read_preview(folder), shapely.get_coordinates(corners))
        self.overview.picture(totals, grid.pixel_area).save(build.out / OVERVIEW)
        share = min(1.0, self.pixels / self.about["pixels"])
        if not geojson:
            warnings.append("The after image names no known coordinate system, so there is no GeoJSON.")
        if 1 - share >= LEAST_MISSING:
            zones = ", or the zones leave it out" * any(self.about["zones"].values())
            warnings.append(f"{min(max(1 - share, 0.01), 0.99):.0%} {PER_SHARD}: a date has no data there{zones}.")
        return totals | {"compared": round(share, 4), "warnings": warnings}

    def lines(self) -> Iterator[dict[str, Any]]:
        """One for each shard, with its own part of each region, in its sheet's pixels."""
        for shard, (sheet, box, core, before, folder) in enumerate(self.parts):
            ground, pieces = read_ground(folder), self._pieces(shard, sheet)
            found, text = Detections([joined(one)[0] for one in grouped(pieces)]), ground.said["caption"]
            found = found.by_importance() if len({piece.tile for piece in pieces}) > 1 else found
            if len(pieces) < len(ground.pieces) and not (pieces and ground.is_written):
                own = Detections([item.shifted(-box[0], -box[1]) for item in found.items])
                text = compose(own, (box[2] - box[0], box[3] - box[1]))
            own_regions = (properties_of(region, sheet.place, sheet.size) for region in found.regions)
            metres = ground.compared * (sheet.place.pixel_area((core[0] + core[2]) / 2, (core[1] + core[3]) / 2) or 0)
            names = {"id": f"{Path(sheet.path).stem}+{core[0]}+{core[1]}", "before": before[0], "after": sheet.path}
            yield {
                **names,
                "box": core,
                **ground.said,
                "caption": text,
                "changed": bool(pieces),
                "verdict": "changed"
                if pieces
                else "uncertain"
                if ground.said.get("verdict") == "uncertain"
                else "unchanged",
                "changes": [change.as_json() for change in found.changes],
                "regions": [region.as_json() for region in found.regions],
                "compared": int(ground.compared / ((core[2] - core[0]) * (core[3] - core[1])) * 10**4) / 10**4,
                **({"totals": totals_of(own_regions, metres)} if "totals" in ground.said else {}),
                "warnings": [warning for warning in ground.said["warnings"] if PER_SHARD not in warning],
            }
