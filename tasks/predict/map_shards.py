"""Cuts a map into shards. Each is a block of the tiles that `r3net caption` would cut one after sheet into."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import product
from pathlib import PurePath
from typing import Any

import numpy as np
import shapely

from r3net.artifacts.digests import digest_bytes, digest_value
from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.sheets import Sheet
from r3net.io.rasters.warp import Box
from r3net.io.zones.zone import NothingToCompare
from r3net.io.zones.zones import BoxZone, MaskZone, Zones, parse_zone
from r3net.regions.region import intersection, shifted, window
from r3net.tasks.predict.grid import footprint
from r3net.tasks.predict.layout import SheetLayout
from r3net.tasks.predict.plan import Shard
from r3net.tiling.tiles import Span

GOLDEN = (5**0.5 - 1) / 2
INSET = 0.25  # pixels: a sheet that only abuts a shard is not under it
NO_PIXELS = "A box or a mask without a georeference can't be placed on several sheets. Give the zone as a vector file."

Identify = Callable[[str], tuple[str, str]]  # a file's digest and its stamp


def open_zones(settings: dict[str, Any], sheet: Sheet) -> Zones:
    return Zones(settings["ignore"], settings["only"], sheet.size, sheet)


def kept_in(zones: Zones, box: Sequence[int]) -> np.ndarray | None:
    return zones.kept(box, (box[2] - box[0], box[3] - box[1]))


def digest_kept(kept: np.ndarray | None) -> str | None:
    """A zone is in a shard's key only by what it does there."""
    return None if kept is None else digest_bytes(np.packbits(kept).tobytes())


def _zoned(blocks: list[list[Sequence[Span]]], zones: Zones) -> Iterator[dict[str, Any]]:
    for down, across in product(blocks[1], blocks[0]):
        left, top, _, _ = box = (across[0][0], down[0][0], across[-1][1], down[-1][1])
        core = (across[0][2], down[0][2], across[-1][3], down[-1][3])
        if intersection(core, zones.box):
            kept = kept_in(zones, box)
            if kept is None or kept[window(shifted(core, -left, -top))].any():
                yield {"box": box, "core": core, "across": across, "down": down, "zone": digest_kept(kept)}


def _check_layouts(sheets: Sequence[Sheet]) -> None:
    for other in (sheet for sheet in sheets if sheet.layout != sheets[0].layout):
        raise R3NetError(
            f"{sheets[0].path} has {sheets[0].layout}, and {other.path} has {other.layout}. "
            "The before sheets fill in for each other, so convert them to one type."
        )


class _Ground:
    """Finds the before sheets under the after sheets."""

    def __init__(self, before: Sequence[Sheet], grid: Sheet) -> None:
        self.before, self.grid = before, grid
        self.tree = shapely.STRtree([footprint(grid, sheet) for sheet in before])

    def under(self, sheet: Sheet, box: Box) -> list[Sheet]:
        """The one that covers most comes first, and among equals the namesake."""
        ground = footprint(self.grid, sheet, np.add(box, (INSET, INSET, -INSET, -INSET)).tolist())
        found = np.sort(self.tree.query(ground, "intersects"))
        shares = shapely.area(shapely.intersection(self.tree.geometries[found], ground)) / ground.area
        namesakes = [PurePath(self.before[n].path).stem == PurePath(sheet.path).stem for n in found]
        return [self.before[n] for n in found[np.lexsort((np.logical_not(namesakes), -shares.round(3)))]]


def _part(under: Sequence[Sheet], sheet: Sheet, inputs: dict[str, Any], identify: Identify) -> Shard:
    known = {one.source: identify(one.source) for one in (sheet, *under)}
    return {
        "inputs": {"before": [known[one.source][0] for one in under], "after": known[sheet.source][0], **inputs},
        "names": {"before": [one.path for one in under], "after": sheet.path},
        "before": [one.to_json() for one in under],
        "after": sheet.to_json(),
        "stamps": {source: stamp for source, (_, stamp) in known.items()},
    }


def _kind(sheet: Sheet) -> str:
    """Sheets of one kind can share what is fitted."""
    return f"{sheet.layout}, scale {round(math.log2(sheet.pixel_area or 1))}"


def _survey(sheets: list[Shard]) -> list[Shard]:
    """Orders the sheets by their places, so that any run of them from the start is spread evenly over the map."""
    ordered = sorted(sheets, key=lambda one: (one["after"][3][5], one["after"][3][2], one["inputs"]["after"]))
    return [ordered[place] for place in np.argsort(np.arange(len(ordered)) * GOLDEN % 1)]


def map_shards(
    before: Sequence[Sheet],
    after: Sequence[Sheet],
    grid: Sheet,
    settings: dict[str, Any],
    layout: SheetLayout,
    identify: Identify,
) -> tuple[list[Shard], dict[str, list[Shard]]]:
    """Gives the shards with ground inside the zones and on a before sheet, and the surveys that they name."""
    _check_layouts(before)
    if len(after) > 1 and any(isinstance(parse_zone(zone), tuple) for zone in settings["ignore"] + settings["only"]):
        raise R3NetError(NO_PIXELS)
    ground, identify, is_zoned_out = _Ground(before, grid), cache(identify), True
    shards, fitted = list[Shard](), defaultdict[str, list[Shard]](list)
    for sheet in after:
        try:
            zones = open_zones(settings, sheet)
        except NothingToCompare:
            continue
        first, *_ = whole = ground.under(sheet, (0, 0, *sheet.size)) or before[:1]
        with closing(zones):
            if len(after) > 1 and any(isinstance(zone, BoxZone | MaskZone) for zone in zones.ignore + zones.only):
                raise R3NetError(NO_PIXELS)
            blocks = list(_zoned(layout.blocks(first, sheet), zones))
        own = [_part(under, sheet, one, identify) for one in blocks if (under := ground.under(sheet, one["box"]))]
        if own and layout.is_fitted(first, sheet):
            kept = digest_value([(one["box"], one["zone"]) for one in blocks])
            fitted[_kind(sheet)].append(_part(whole, sheet, {"box": (0, 0, *sheet.size), "zone": kept}, identify))
            own = [shard | {"survey": _kind(sheet)} for shard in own]
        shards += own
        is_zoned_out &= not blocks
    if is_zoned_out:
        raise R3NetError("The zones leave nothing of the after image to compare. Change --ignore or --only.")
    if not shards:
        where = " inside the zones" * bool(settings["ignore"] or settings["only"])
        old, new = (f"{sheets[0].path}{' and the other sheets' * (len(sheets) > 1)}" for sheets in (before, after))
        raise R3NetError(f"The two dates do not overlap{where}: {old}, and {new}. Check their georeferences.")
    surveys = {kind: _survey(sheets) for kind, sheets in fitted.items()}
    digests = {kind: digest_value([one["inputs"] for one in sheets]) for kind, sheets in surveys.items()}
    for shard in (shard for shard in shards if "survey" in shard):
        shard["inputs"]["survey"] = digests[shard["survey"]]
    return shards, surveys
