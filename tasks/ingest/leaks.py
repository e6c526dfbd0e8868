"""What a dataset's held-out pairs share with its training pairs."""

from collections import Counter
from collections.abc import Iterable

from r3net.artifacts.pairs import Dataset

REFERENCE_SHARE, REFERENCE_PAIRS = 0.1, 5


def reference_images(pairs: Iterable[tuple[str, str]]) -> set[str]:
    """Gives the images in too many pairs to fit into a tenth of them, such as an inspection line's template."""
    distinct = set(map(frozenset, pairs))
    uses = Counter(image for pair in distinct for image in pair)
    return {
        image for image, count in uses.items() if count >= REFERENCE_PAIRS and count > REFERENCE_SHARE * len(distinct)
    }


def leaks(dataset: Dataset) -> list[str]:
    """Warnings. Images count by content, and a reference image is no leak."""
    pairs = [pair for pair in dataset.pairs if pair.before in dataset.images and pair.after in dataset.images]
    train, held_out = ([pair for pair in pairs if (pair.split == "train") is kind] for kind in (True, False))
    known = set(dataset.image_digests(train))
    images = {image for pair in known for image in pair} - reference_images(dataset.image_digests(pairs))
    groups = {pair.group for pair in dataset.split("train") if pair.group}
    counts: Counter[str] = Counter()
    for pair, sides in zip(held_out, dataset.image_digests(held_out), strict=True):
        shared = {
            "are training pairs too": sides in known,
            "have their reverse in training": sides[::-1] in known,
            "share an image with training": not images.isdisjoint(sides),
            "are of a group that training has too": pair.group in groups,
        }
        counts.update([what for what, holds in shared.items() if holds][:1])
    return [
        f"{count:,} of the {len(held_out):,} held-out pairs {what}, so the scores may be too good. "
        "Give related pairs one group and one split."
        for what, count in counts.items()
    ]
