"""What a user may set on any model, with no training again."""

import math
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Literal

from r3net.artifacts.errors import R3NetError

_AREA = re.compile(r"(\d+\.?\d*(?:e\+?\d+)?|\.\d+) ?(m2|m²|px)?", re.IGNORECASE)


def check_without_normal(given: Mapping[str, Any]) -> None:
    for name in ("false_alarms", "threshold", "defects"):
        if given.get(name) not in (None, ""):
            raise R3NetError(f"--{name.replace('_', '-')} is for --normal. Add that, or leave it out.")


def _zones(given: Any) -> tuple[str, ...]:
    """Makes texts from one zone or several. Each is a text, a path or four numbers."""
    if isinstance(given, str | os.PathLike) or (len(given) and all(isinstance(edge, Real) for edge in given)):
        given = [given] if len(str(given)) else []
    return tuple(os.fspath(one) if isinstance(one, str | os.PathLike) else ",".join(map(str, one)) for one in given)


@dataclass(frozen=True, kw_only=True)
class Controls:
    sensitivity: float = 0.5
    """From 0 to 1; higher finds more. At the default, 0.5, a trained model uses validation's thresholds."""
    min_area: str = ""
    """Drop smaller regions: a number of pixels, or on a map of square metres, as in 50m2."""
    ignore: tuple[str, ...] = ()
    """A zone to leave out: left,top,right,bottom, a mask image, or a vector file on a map. May be repeated."""
    only: tuple[str, ...] = ()
    """A zone outside which all is left out, given as for --ignore. May be repeated."""
    align: Literal["auto", "none"] = "auto"
    """With none, the camera is taken to be fixed."""
    nodata: float | None = None
    """The value that means no data, in rasters that don't state theirs."""
    normal: str = ""
    """A folder of images of how things should look, in place of a before image."""
    false_alarms: float = 0.05
    """With --normal: the share of normal images that may be called changed. Default: 0.05."""
    threshold: float | None = None
    """With --normal: the score from which a part is rejected, in place of the one that --false-alarms gives."""
    defects: str = ""
    """With --normal: a folder of known bad parts, which help to choose the threshold."""

    def __post_init__(self) -> None:
        try:
            plain = {"ignore": _zones(self.ignore), "only": _zones(self.only), "normal": os.fspath(self.normal)}
            plain["defects"] = os.fspath(self.defects)
        except TypeError:
            raise ValueError(
                "A zone is a path or left,top,right,bottom, and --normal and --defects are folders"
            ) from None
        for name, value in (plain | {"min_area": str(self.min_area).strip()}).items():
            object.__setattr__(self, name, value)
        if not (isinstance(self.sensitivity, Real) and 0 <= self.sensitivity <= 1):
            raise ValueError("--sensitivity must be from 0 to 1")
        if not (isinstance(self.false_alarms, Real) and 0 < self.false_alarms < 1):
            raise ValueError("--false-alarms must be a share between 0 and 1, such as 0.05")
        if self.threshold is not None and not (isinstance(self.threshold, Real) and 0 < self.threshold < math.inf):
            raise ValueError("--threshold must be a score above 0, such as 1.5")
        if self.threshold and self.defects:
            raise ValueError("--threshold pins what --defects would choose. Leave one out")
        if self.min_area and not _AREA.fullmatch(self.min_area):
            raise ValueError(f"--min-area can't be {self.min_area}. Give pixels, as in 200, or metres, as in 50m2")
        if self.align not in ("auto", "none"):
            raise ValueError("--align must be auto or none")
        if not isinstance(self.nodata, Real | None):
            raise ValueError("--nodata must be a number")

    def least_pixels(self, pixel_area: float | None) -> int:
        """`pixel_area` is in square metres."""
        if not (found := _AREA.fullmatch(self.min_area)):
            return 0
        if (found[2] or "px").lower() == "px":
            return math.ceil(min(float(found[1]), 1e18))
        if not pixel_area:
            raise ValueError(f"--min-area {self.min_area} needs an image with a georeference. Give it in pixels")
        return math.ceil(min(float(found[1]) / pixel_area, 1e18))
