from dataclasses import dataclass


@dataclass(frozen=True)
class ReinforceSettings:
    consensus_teaching: float = 0.0
    """Steps of fine-tuning on the model's own consensus captions, as a share of --steps. 0 means none."""
    cider_steps: int = 0
    """Steps of self-critical fine-tuning on CIDEr, after training, in place of those. 0 means none."""
    cider_learning_rate: float = 1e-4
    """Adam's learning rate in those steps."""

    @property
    def is_wanted(self) -> bool:
        return bool(self.cider_steps or self.consensus_teaching)

    def __post_init__(self) -> None:
        if self.cider_learning_rate <= 0:
            raise ValueError("--cider-learning-rate must be above 0")
