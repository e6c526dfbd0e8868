from dataclasses import dataclass
from typing import Literal

from r3net.tasks.ingest.labels.classes import parse_classes
from r3net.tiling.settings import SceneSettings

EvaluatedSplit = Literal["test", "val", "train", "all"]
DEMOS = ("demo", "demo_hard")
LEVIR = ("levir_cc", "levir_mci")
REMOTE_SENSING = (*LEVIR, "dubai_cc")
PUBLIC = ("spot_the_diff", "clevr_change", *REMOTE_SENSING, "clevr_dc", "image_editing_request")
PROTOCOLS = {"published": LEVIR, "multi_change": ("spot_the_diff",)}
JOINED_WORDS = 60  # of a pair's sentences, in Spot-the-Diff's multi-change form
DATASETS = (*PUBLIC, "custom", *DEMOS)


@dataclass(frozen=True)
class DataSettings(SceneSettings):
    dataset: str
    """Required: custom, demo, a public one such as spot_the_diff or levir_cc, FILE.py:NAME or package.module:NAME."""
    limit: int = 0
    """Use at most this many pairs of each split, the first ones. 0 means all."""
    mask_classes: str = ""
    """What a mask's values mean, as in "0=none,1=built,#804020=change,255=ignore". Default: all but 0 is change."""
    class_field: str = ""
    """The attribute that holds a polygon's class. Default: one called class, label, category or the like."""
    empty_images: Literal["ask", "unchanged", "unlabelled"] = "ask"
    """What an image with no shape means in an export of CVAT or Label Studio. ask stops, if many have none."""
    protocol: Literal["plain", "published", "multi_change"] = "plain"
    """published scores LEVIR as its authors do. multi_change joins a Spot-the-Diff pair's sentences."""
    evaluated: EvaluatedSplit | None = None  # set by Evaluate: these pairs become the test split
    needs_before: bool = True  # not for Evaluate --normal

    def __post_init__(self) -> None:
        super().__post_init__()
        parse_classes(self.mask_classes)
        if self.dataset not in (datasets := PROTOCOLS.get(self.protocol, (self.dataset,))):
            raise ValueError(f"--protocol {self.protocol} is for {' and '.join(datasets)}. Leave it out")
