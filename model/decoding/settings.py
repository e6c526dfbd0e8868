from dataclasses import dataclass

MAX_BEAM = 100


@dataclass(frozen=True)
class DecodeSettings:
    beam_size: int = 1
    """Captions kept at each step of decoding. 1 is greedy."""
    consensus: bool = False
    """Write the caption with the highest expected CIDEr, and let the calibrated probability say if anything changed."""

    def __post_init__(self) -> None:
        if not 1 <= self.beam_size <= MAX_BEAM:
            raise ValueError(f"--beam-size must be from 1 to {MAX_BEAM}")
