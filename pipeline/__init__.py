"""The DAG and the commands: the Luigi goals, and `r3net`."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pipeline.experiment.goals import Ablation, Experiment
    from pipeline.goals import Evaluate, Features, Ingest, RunAll, Train, Vocabulary
    from pipeline.predict import Predict

__all__ = ["Ablation", "Evaluate", "Experiment", "Features", "Ingest", "Predict", "RunAll", "Train", "Vocabulary"]

_HOMES = {"Ablation": "experiment.goals", "Experiment": "experiment.goals", "Predict": "predict"}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `r3net --help` waits for neither Luigi nor torch."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"pipeline.{_HOMES.get(name, 'goals')}"), name)


if "luigi" in sys.modules:  # `luigi --module pipeline` looks for the goals as soon as this import ends
    from pipeline.luigi_command import adopt_command_line

    adopt_command_line(sys.argv[1:])
