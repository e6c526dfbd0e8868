"""Turns regions into polygons on a map, and sums their areas."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import shapely
from rasterio import Affine
from rasterio.features import shapes

from r3net.artifacts.errors import R3NetError
from r3net.io.rasters.place import Place
from r3net.regions.detections import Detections
from r3net.regions.region import Region
from r3net.text.compose import compose

BRIDGE = 0.02  # pixels
LONGEST_EDGE = 256  # pixels: an edge that is straight on the grid bends in degrees
DECIMALS = 9  # of a degree: a tenth of a millimetre
WORLD = shapely.box(-180, -90, 180, 90)


def check_placed(place: Place | None, name: object) -> Place:
    if not place or not place.is_on_earth:
        raise R3NetError(
            f"{name} has no georeference with a coordinate system, so its regions have no place on a map. "
            "Give a GeoTIFF, or a world file and a .prj, or leave --geojson out: --json has the regions in pixels."
        )
    return place


def outline_of(region: Region) -> shapely.Geometry:
    """Gives its polygon in pixels.

    Those that touch only at a corner get a tiny bridge, so that a patch is one valid polygon.
    """
    pixels, corner = np.ascontiguousarray(region.outline.pixels), region.box[:2]
    found = shapes(pixels.view(np.uint8), pixels, transform=Affine.translation(*corner))
    parts = shapely.make_valid([shapely.geometry.shape(shape) for shape, _ in found])
    if len(parts) == 1:
        return parts[0]
    a, b, c, d = pixels[:-1, :-1], pixels[:-1, 1:], pixels[1:, :-1], pixels[1:, 1:]
    xs, ys = (np.argwhere((a == d) & (b == c) & (a != b))[:, ::-1] + corner + 1).T
    return shapely.union_all([*parts, *shapely.box(xs - BRIDGE, ys - BRIDGE, xs + BRIDGE, ys + BRIDGE)])


def in_degrees(outline: shapely.Geometry, place: Place) -> shapely.Geometry:
    """Converts it as RFC 7946 asks: cut at the antimeridian, outer rings counterclockwise, and holes clockwise."""

    def unwrapped(pixels: np.ndarray) -> np.ndarray:
        longitudes, latitudes = place.degrees(pixels).T
        return np.column_stack([np.unwrap(longitudes, period=360), latitudes])

    shape = shapely.transform(shapely.segmentize(outline, LONGEST_EDGE), unwrapped)
    shape = shapely.make_valid(shape, method="structure", keep_collapsed=False)
    if not WORLD.covers(shape.envelope):
        copies = [shapely.affinity.translate(shape, turn) for turn in (0, -360, 360)]
        parts = shapely.get_parts(shapely.intersection(copies, WORLD))
        parts = parts[shapely.area(parts) > 0]
        shape = shapely.multipolygons(parts) if len(parts) > 1 else parts[0]
    return shapely.orient_polygons(shapely.set_precision(shape, 10.0**-DECIMALS))


def _rounded(area: float) -> float:
    return float(f"{area:.6g}")


def properties_of(region: Region, place: Place, size: tuple[int, int]) -> dict[str, Any]:
    """`size` is the scene's, since the sentence says where in it the region lies."""
    left, top, right, bottom = region.box
    area = region.area * (place.pixel_area((left + right) / 2, (top + bottom) / 2) or 0)
    about = {name: value for name, value in region.as_json().items() if name not in ("box", "area")}
    return about | {"area_m2": _rounded(area), "sentence": compose(Detections.of([region]), size)}


def feature(outline: shapely.Geometry, place: Place, properties: Mapping[str, Any]) -> dict[str, Any]:
    shape = in_degrees(outline, place)
    polygons = [
        [shapely.get_coordinates(ring).round(DECIMALS).tolist() for ring in shapely.get_rings(part)]
        for part in shapely.get_parts(shape)
    ]
    geometry = {"type": shape.geom_type, "coordinates": polygons[0] if shape.geom_type == "Polygon" else polygons}
    return {"type": "Feature", "geometry": geometry, "properties": dict(properties)}


def totals_of(properties: Iterable[Mapping[str, Any]], compared_m2: float) -> dict[str, Any]:
    """The area of each label and direction, the largest first. `properties` may be a stream."""
    areas: dict[tuple[str | None, str | None], float] = defaultdict(float)
    counts: dict[tuple[str | None, str | None], int] = defaultdict(int)
    for one in properties:
        areas[key := (one["label"], one.get("change"))] += one["area_m2"]
        counts[key] += 1
    return {
        "compared_m2": round(compared_m2, 2),
        "changed_m2": round(sum(areas.values()), 2),
        "regions": sum(counts.values()),
        "by_label": [
            {"label": label, "change": change, "regions": counts[label, change], "area_m2": round(area, 2)}
            for (label, change), area in sorted(areas.items(), key=lambda item: (-item[1], str(item[0])))
        ],
    }


def totals(regions: Sequence[Region], place: Place, size: tuple[int, int], compared: float = 1.0) -> dict[str, Any]:
    """`compared` is the share of the scene's pixels."""
    return totals_of((properties_of(region, place, size) for region in regions), compared * place.area(size))


def as_geojson(regions: Sequence[Region], place: Place, size: tuple[int, int], compared: float = 1.0) -> dict[str, Any]:
    features = [feature(outline_of(region), place, properties_of(region, place, size)) for region in regions]
    summed = totals_of((one["properties"] for one in features), compared * place.area(size))
    return {"type": "FeatureCollection", "totals": summed, "features": features}
