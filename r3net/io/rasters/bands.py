"""What a raster's descriptions say of its bands."""

import re
from collections.abc import Sequence

COLOUR_WORDS = ("red", "green", "blue")
OTHER_WORDS = {"edge", "near", "infra", "nir", "coastal", "deep", "ultra", "i"}  # as in "red edge" and "Green I"
QUALITY = re.compile(r"qa|qc|quality|scl|f?mask|udm|cloud|msk", re.IGNORECASE)
# Which numbers are red, green and blue depends on the sensor, which the other bands give away.
THEMATIC_MAPPER = {"1", "2", "3", "4", "5", "7"}  # Landsat 4 to 7, without the thermal band
LATER_SENSORS = re.compile(r"b0[234]|b8a|b1[012]|sr_b6", re.IGNORECASE)  # Sentinel-2, and Landsat 8 and 9


def _words(description: str | None) -> list[str]:
    return re.findall(r"[a-z]+", (description or "").lower())


def _colour(description: str | None) -> str | None:
    words = {{"r": "red", "g": "green", "b": "blue"}.get((description or "").strip().lower()), *_words(description)}
    return None if words & OTHER_WORDS else next((colour for colour in COLOUR_WORDS if colour in words), None)


def _number(description: str | None) -> str | None:
    found = re.search(r"(?<![a-z])b0?(\d+a?)(?![a-z\d])", (description or "").lower())
    return found[1] if found else None


def colour_bands(descriptions: Sequence[str | None]) -> list[int] | None:
    """The red, green and blue bands, counted from 1."""
    colours, numbers = [*map(_colour, descriptions)], [*map(_number, descriptions)]
    if all(colour in colours for colour in COLOUR_WORDS):
        return [colours.index(colour) + 1 for colour in COLOUR_WORDS]
    if set(numbers) == THEMATIC_MAPPER:
        return [numbers.index(number) + 1 for number in "321"]
    is_later = any(LATER_SENSORS.search(text or "") for text in descriptions) or "1" not in numbers
    return [numbers.index(number) + 1 for number in "432"] if is_later and set("432") <= set(numbers) else None


def is_quality(description: str | None) -> bool:
    """Flags and classes are no measurements."""
    return any(QUALITY.fullmatch(word) for word in _words(description))


def shared_bands(one: dict[int, str | None], other: dict[int, str | None]) -> tuple[list[int], list[int]]:
    """Which band of one image goes with which of the other: by description, or else in order. Empty if neither fits."""
    old, new = ({(text or "").strip().lower(): band for band, text in bands.items()} for bands in (one, other))
    names = [name for name in new if name and name in old]
    is_named = len(old) == len(one) and len(new) == len(other) and names
    if is_named and (len(names) == min(len(one), len(other)) or (len(one) != len(other) and len(names) >= 3)):
        return [old[name] for name in names], [new[name] for name in names]
    return (list(one), list(other)) if len(one) == len(other) else ([], [])
