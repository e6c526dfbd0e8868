from dataclasses import dataclass


@dataclass(frozen=True)
class ReinforceSettings:
    cider_steps: int = 0
    """Steps of self-critical fine-tuning on CIDEr, after training. 0 means none."""
    cider_learning_rate: float = 1e-4
    """Adam's learning rate in those steps."""

    def __post_init__(self) -> None:
        if self.cider_learning_rate <= 0:
            raise ValueError("--cider-learning-rate must be above 0")
