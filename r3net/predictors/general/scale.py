"""How the general model takes a map, by its pixels and its bands. Planning asks too, so no network is needed."""

from r3net.predictors.base import TileSize

MAP_TILE = 384  # a house is then a few of the networks' cells
COARSE = 2.5  # metres a pixel: a house is then a few pixels across
MANY_BANDS = 5  # with no georeference, so many are taken for a satellite's
TILE_VALUES, LARGEST_TILE = 6_000_000, 1024  # pixels times bands


def is_coarse(pixel_area: float | None, bands: int) -> bool:
    """Whether spectra are compared in place of objects."""
    return pixel_area >= COARSE**2 if pixel_area else bands >= MANY_BANDS


def spectral_tile(bands: int, largest: int = LARGEST_TILE) -> TileSize:
    """The size hardly changes what spectra show, so memory sets it."""
    return TileSize.around(min(largest, LARGEST_TILE, int((TILE_VALUES / bands) ** 0.5) // 32 * 32))
