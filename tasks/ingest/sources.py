"""Where the public datasets are published."""

from dataclasses import dataclass

from r3net.artifacts.pairs import SPLITS


@dataclass(frozen=True)
class Archive:
    home: str
    archive: str = ""
    loose_files: tuple[tuple[str, str], ...] = ()  # path in the folder, and its address
    advice: str = ""  # for when the download fails


_ANNOTATIONS = "https://raw.githubusercontent.com/harsh19/spot-the-diff/master/data/annotations"
SOURCES = {
    "spot_the_diff": Archive(
        "https://github.com/harsh19/spot-the-diff",
        "https://drive.google.com/uc?id=1OVb4_3Uec_xbyUk90aWC6LFpKsIOtR7v",
        tuple((f"annotations/{split}.json", f"{_ANNOTATIONS}/{split}.json") for split in SPLITS),
    ),
    "clevr_change": Archive(
        "https://github.com/Seth-Park/RobustChangeCaptioning",
        "https://drive.google.com/uc?id=1HJ3gWjaUJykEckyb2M0MB4HnrJSihjVe",
        advice="That link is reported dead. Ask the authors, or look for a mirror in that repository's issues.",
    ),
    "levir_cc": Archive(
        "https://github.com/Chen-Yang-Liu/LEVIR-CC-Dataset",
        "https://huggingface.co/datasets/lcybuaa/LEVIR-CC/resolve/main/Levir-CC-dataset.zip",
    ),
    "levir_mci": Archive("https://huggingface.co/datasets/lcybuaa/LEVIR-MCI"),
    "dubai_cc": Archive("https://disi.unitn.it/~melgani/datasets.html"),
    "clevr_dc": Archive("https://github.com/hsgkim/clevr-dc"),
    "image_editing_request": Archive("https://github.com/airsplay/VisualRelationships"),
}


def where_to_get(dataset: str) -> list[str]:
    """Gives lines for a message."""
    if not (source := SOURCES.get(dataset)):
        return []
    return [
        f"The dataset is published at {source.home}"
        + f", and its images are at {source.archive}" * bool(source.archive),
        *filter(None, [source.advice]),
    ]
