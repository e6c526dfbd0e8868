from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from r3net.artifacts.code import LINKS
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.recipe import Recipe
from r3net.model.settings import ModelSettings
from r3net.training.settings import TrainSettings

MOST_CROPS = 4096
SHARED = ("steps", "batch_size", "learning_rate")  # without captions, these are the region network's
# The first three act on both networks. A model folder records the others, and --variant also chooses a preset.
FOR_ANY_MODEL = ("seed", "precision", "deterministic", "max_words", "variant")


@dataclass(frozen=True)
class RegionSettings:
    region_size: int | None = None
    """The longer side at which the region network sees images. Default: enough for the smallest labelled regions."""
    region_steps: int | None = None
    """Its optimizer steps; 0 leaves masks and boxes unused. Default: more for more labelled pairs, up to 4,000."""
    region_batch_size: int | None = None
    """Its crops per step. Default: 32, or fewer where the boxes need large crops."""
    region_learning_rate: float = 5e-3
    """Its highest learning rate."""
    swap: Literal["auto", "always", "never"] = "auto"
    """Also learn from pairs with the dates swapped. auto does, except from boxes with several labels."""

    def __post_init__(self) -> None:
        if self.region_size and (self.region_size % 16 or not 32 <= self.region_size <= 2048):
            raise ValueError("--region-size must be a multiple of 16, from 32 to 2048")
        if self.region_learning_rate <= 0:
            raise ValueError("--region-learning-rate must be above 0")
        if (self.region_batch_size or 0) > MOST_CROPS:
            raise ValueError(f"The region network's batch size is at most {MOST_CROPS:,}")


def without_captions(
    model: dict[str, Any], train: TrainSettings, regions: RegionSettings, typed: tuple[str, ...]
) -> dict[str, Any]:
    """The train stage's settings where only masks and boxes tell of changes. `typed` names the given flags."""
    of_captions = ["options", *(field.name for field in (*fields(ModelSettings), *fields(train)))]
    if idle := [name for name in of_captions if name in typed and name not in (*SHARED, *FOR_ANY_MODEL)]:
        flags = ", ".join("--" + name.replace("_", "-") for name in idle)
        raise R3NetError(
            f"No training caption tells of a change, and only captions are learned with {flags}. Leave that out."
        )
    taken = {
        f"region_{name}": getattr(train, name) for name in SHARED if name in typed and f"region_{name}" not in typed
    }
    try:
        regions = replace(regions, **taken)
    except ValueError as error:
        raise R3NetError(f"{error}.") from None
    return model | {name: value for name, value in asdict(train).items() if name in FOR_ANY_MODEL} | asdict(regions)


def regions_recipe(train: Recipe) -> Recipe:
    """Gives the part of the train stage's recipe that decides the region network."""
    own = [field.name for field in fields(RegionSettings)]
    settings = {name: train.settings[name] for name in (*own, "seed", "precision", "deterministic")}
    inputs = {name: value for name, value in train.inputs.items() if name not in ("variant code", "vocabulary")}
    return Recipe("regions", settings, inputs, {LINKS: train.inputs["regions code"]})
