"""What users call: the Luigi goals, the `r3net` command and `Captioner`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.ablation import Ablation
    from pipeline.captioner import Caption, Captioner
    from pipeline.goals import Features, Ingest, RunAll, Train, Vocabulary

from artifacts.errors import R3NetError

__all__ = ["Ablation", "Caption", "Captioner", "Features", "Ingest", "R3NetError", "RunAll", "Train", "Vocabulary"]
_HOMES = {"Ablation": "ablation", "Caption": "captioner", "Captioner": "captioner"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `r3net --help` waits for neither Luigi nor torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"pipeline.{_HOMES.get(name, 'goals')}"), name)


if "luigi" in sys.modules:  # `luigi --module pipeline` looks for the goals as soon as this import ends
    from pipeline.luigi_command import adopt_command_line

    adopt_command_line(sys.argv[1:])
