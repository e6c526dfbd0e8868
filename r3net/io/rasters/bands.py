"""What a raster's descriptions say of its bands."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

COLOUR_WORDS = ("red", "green", "blue")
OTHER_WORDS = {"edge", "near", "infra", "nir", "coastal", "deep", "ultra", "i"}  # as in "red edge" and "Green I"
QUALITY = re.compile(r"qa|qc|quality|scl|f?mask|udm|cloud|msk", re.IGNORECASE)
INFRARED = {"nir": r"nir|near infra ?red", "swir1": r"swir ?(1|16)", "swir2": r"swir ?(2|22)"}
# What each sensor's numbered bands measure. Those of the air or of heat are left out.
SENSORS = {
    "TM": {"1": "blue", "2": "green", "3": "red", "4": "nir", "5": "swir1", "7": "swir2"},  # Landsat 4 to 7
    "OLI": {"1": "coastal", "2": "blue", "3": "green", "4": "red", "5": "nir", "6": "swir1", "7": "swir2"},  # 8 and 9
    "MSI": {"2": "blue", "3": "green", "4": "red", "5": "edge1", "6": "edge2", "7": "edge3"}  # Sentinel-2
    | {"8": "nir", "8a": "narrow nir", "11": "swir1", "12": "swir2"},
}
SCL_HIDDEN = (1, 3, 8, 9, 10)  # Sentinel-2's classes: defective, cloud shadow, cloud of two kinds, and cirrus
QA_PIXEL_HIDDEN = 0b11111  # Landsat's bits: fill, dilated cloud, cirrus, cloud and cloud shadow


def _words(description: str | None) -> list[str]:
    return re.findall(r"[a-z]+", (description or "").lower())


def _named(description: str | None) -> str | None:
    text = " ".join(re.findall(r"[a-z]+|\d+", (description or "").lower()))
    words = {{"r": "red", "g": "green", "b": "blue"}.get(text), *_words(description)}
    colour = None if words & OTHER_WORDS else next((colour for colour in COLOUR_WORDS if colour in words), None)
    return colour or next((name for name, spelled in INFRARED.items() if re.search(rf"\b({spelled})$", text)), None)


def number_of(description: str | None) -> str | None:
    found = re.search(r"(?<![a-z])b0?(\d+a?)(?![a-z\d])", (description or "").lower())
    return found[1] if found else None


def sensor_of(descriptions: Sequence[str | None]) -> str | None:
    """The same number is another band on each sensor, which the other bands' names give away."""
    text, numbers = " ".join(filter(None, descriptions)).lower(), set(filter(None, map(number_of, descriptions)))
    if re.search(r"s[rt]_b(6|10)", text):
        return "TM" if "st_b6" in text else "OLI"
    if numbers & {"8a", "12"} or (re.search(r"b0[234]", text) and "10" not in numbers):
        return "MSI"
    if numbers == set(SENSORS["TM"]):
        return "TM"
    if "1" not in numbers and "8" in numbers:
        return "MSI"
    return "OLI" if numbers & {"10", "11"} or ("1" not in numbers and set("432") <= numbers) else None


def measures(descriptions: Sequence[str | None]) -> list[str | None]:
    """Says what each band measures, as far as that is known."""
    by_number = SENSORS.get(sensor_of(descriptions) or "", {})
    return [_named(text) or by_number.get(number_of(text) or "") for text in descriptions]


def colour_bands(descriptions: Sequence[str | None]) -> list[int] | None:
    """Gives the red, green and blue bands, counted from 1."""
    measured = measures(descriptions)
    return [measured.index(colour) + 1 for colour in COLOUR_WORDS] if set(COLOUR_WORDS) <= set(measured) else None


def is_quality(description: str | None) -> bool:
    """Flags and classes are no measurements."""
    return any(QUALITY.fullmatch(word) for word in _words(description))


def cloud_flags(description: str | None) -> str | None:
    """Gives the name of a band of flags that r3net can read."""
    return next((name for name in ("SCL", "QA_PIXEL") if (description or "").upper().strip().endswith(name)), None)


def is_clear(name: str, flags: np.ndarray) -> np.ndarray:
    return ~np.isin(flags, SCL_HIDDEN) if name == "SCL" else np.nan_to_num(flags).astype(int) & QA_PIXEL_HIDDEN == 0


def shared_bands(one: dict[int, str | None], other: dict[int, str | None]) -> tuple[list[int], list[int]]:
    """Pairs two images' bands: by what they measure, by description, or in order. It is empty if none of these fits."""
    texts: list[list[Any]] = [[(text or "").strip().lower() for text in bands.values()] for bands in (one, other)]
    measured = [measures(own) for own in texts]
    is_other_sensor = sensor_of(texts[0]) != sensor_of(texts[1])
    for names in [measured, texts] if is_other_sensor or not set(texts[0]) & set(texts[1]) else [texts]:
        old, new = (dict(zip(own, bands, strict=True)) for own, bands in zip(names, (one, other), strict=True))
        shared = [name for name in new if name and name in old]
        is_plain = all(own.count(name) == 1 for own in names for name in shared)
        is_enough = len(shared) >= 3 and (len(one) != len(other) or names is measured)
        if is_plain and (is_enough or len(shared) == min(len(one), len(other))):
            return [old[name] for name in shared], [new[name] for name in shared]
    return (list(one), list(other)) if len(one) == len(other) else ([], [])
