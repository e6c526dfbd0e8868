import math
from dataclasses import dataclass
from typing import Literal

from r3net.model.settings import MOST_WORDS
from r3net.runtime.precision import PrecisionSetting

MOST_CAPTIONS = 100
WARM_UP = 0.1  # of a run
FITTED = 0  # in place of a number of steps
LEAST_STEPS, MOST_STEPS = 300, 20_000


def steps_for(pairs: int) -> int:
    """More pairs need more steps, but fewer passes over each."""
    return min(max(10 * round(0.8 * pairs ** (2 / 3)), LEAST_STEPS), MOST_STEPS)


@dataclass(frozen=True)
class TrainSettings(PrecisionSetting):
    steps: int = 6000
    """Optimizer steps. Validation follows each tenth of them. The preset photo takes more for more pairs."""
    batch_size: int = 64
    """Before images per step, each with all of its pairs."""
    captions_per_pair: int = 1
    """Captions drawn for each pair of a step. Further ones cost only the decoder's time."""
    self_pairs: float = 0.0
    """The share of a step's pairs that become an image against itself, with an unchanged pair's captions."""
    learning_rate: float = 1e-3
    """Adam's learning rate."""
    rate_schedule: Literal["steps", "cosine"] = "steps"
    """How the learning rate falls: at --decay-at, or after a warm-up along a cosine to 0."""
    decay_at: tuple[float, ...] = (0.4, 0.8)
    """Shares of the run after which the learning rate falls tenfold, as a comma list."""
    weight_decay: float = 0.0
    """Decay of the weight matrices, as in AdamW."""
    averaging: float = 0.0
    """Validate and keep a moving average of the weights, over about this share of the run. 0 means none."""
    seed: int = 0
    """Seeds the first weights, the batches and dropout."""
    max_words: int = 40
    """Captions are cut to this many words, in training and in decoding."""
    deterministic: bool = False
    """Train with deterministic CUDA kernels."""

    def __post_init__(self) -> None:
        if self.max_words > MOST_WORDS or self.captions_per_pair > MOST_CAPTIONS:
            raise ValueError(f"--max-words is at most {MOST_WORDS:,}, and --captions-per-pair {MOST_CAPTIONS}")
        if self.learning_rate <= 0:
            raise ValueError("--learning-rate must be above 0")
        if not all(0 < share <= 1 for share in self.decay_at):
            raise ValueError("--decay-at takes shares of the run, above 0 and at most 1")
        if self.self_pairs >= 1:
            raise ValueError("--self-pairs takes a share, from 0 to below 1")
        if self.averaging > 1:
            raise ValueError("--averaging takes a share of the run, from 0 to 1")

    def rate_at(self, step: int) -> float:
        """`step` counts from 0."""
        if self.rate_schedule == "cosine":
            done = (step + 0.5) / self.steps
            falling = (1 + math.cos(math.pi * max(0, done - WARM_UP) / (1 - WARM_UP))) / 2
            return self.learning_rate * min(done / WARM_UP, falling)
        return self.learning_rate * 0.1 ** sum(step >= round(share * self.steps) for share in self.decay_at)

    @property
    def validation_steps(self) -> set[int]:
        return {-(-self.steps * tenth // 10) for tenth in range(1, 11)}
