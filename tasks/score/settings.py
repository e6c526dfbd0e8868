from dataclasses import dataclass
from typing import Literal, get_args

Metric = Literal["bleu", "meteor", "rouge", "cider", "spice"]
METRICS: tuple[Metric, ...] = get_args(Metric)
COLUMNS = {
    "bleu": ("BLEU-1", "BLEU-2", "BLEU-3", "BLEU-4"),
    "meteor": ("METEOR",),
    "rouge": ("ROUGE-L",),
    "cider": ("CIDEr",),
    "spice": ("SPICE",),
}


@dataclass(frozen=True)
class ScoreSettings:
    metrics: tuple[Metric, ...] = METRICS
    """A comma list. Those that can't run here are null."""

    def __post_init__(self) -> None:
        if not self.metrics:
            raise ValueError("--metrics needs at least one metric")
        object.__setattr__(self, "metrics", tuple(metric for metric in METRICS if metric in self.metrics))
