"""Says in words what changed between two images, and shows where."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from r3net.artifacts.errors import R3NetError
    from r3net.caption import Caption
    from r3net.captioner import Captioner
    from r3net.regions.change import Change
    from r3net.regions.region import Region

__all__ = ["Caption", "Captioner", "Change", "R3NetError", "Region"]
__version__ = "0.4.0"
_HOMES = {
    "Caption": "caption",
    "Captioner": "captioner",
    "Change": "regions.change",
    "R3NetError": "artifacts.errors",
    "Region": "regions.region",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that a run with nothing to do never waits for torch."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"r3net.{_HOMES[name]}"), name)
