from dataclasses import dataclass


@dataclass(frozen=True)
class RegionSettings:
    region_size: int | None = None
    """The longer side at which the region network sees images. Default: enough for the smallest labelled regions."""
    region_steps: int | None = None
    """Its optimizer steps; 0 leaves masks and boxes unused. Default: more for more labelled pairs, up to 4,000."""

    def __post_init__(self) -> None:
        if self.region_size and (self.region_size % 16 or not 32 <= self.region_size <= 2048):
            raise ValueError("--region-size must be a multiple of 16, from 32 to 2048")
