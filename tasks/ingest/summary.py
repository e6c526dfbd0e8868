"""Counts what ingest understood, and warns of splits that can't teach or can't judge."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from r3net.artifacts.pairs import Dataset, Pair
from r3net.io.pictures.masks import value_counts
from r3net.regions.labels import load_labelled
from r3net.regions.region import filled
from r3net.tasks.ingest.settings import DataSettings
from r3net.text.no_change import is_changed

TINY_SPLIT = 10  # pairs
NORMAL = "To find defects from good images alone, with no training: r3net caption --normal GOOD IMAGE."


def count_split(dataset: Dataset, folder: Path, pairs: list[Pair]) -> dict[str, Any]:
    """Shares are × 100, of all pixels of the pairs that have regions. A box with no outline counts whole."""
    totals: Counter[str] = Counter()
    classes: dict[str, Counter[str]] = defaultdict(Counter)
    for pair in (pair for pair in pairs if pair.has_regions):
        truth = load_labelled(dataset, folder, pair)
        ignored = 0 if truth.known is None else int((~truth.known).sum())
        totals.update(regions=len(truth.boxes), pixels=truth.mask.size, marked=int(truth.mask.sum()), ignored=ignored)
        areas = {} if truth.classes is None else value_counts(truth.classes)
        for label, count in Counter(box[4] for box in truth.boxes if box[4]).items():
            if label in truth.labels:
                marked = areas[1 + truth.labels.index(label)]
            else:
                marked = int(
                    (filled([box[:4] for box in truth.boxes if box[4] == label], dataset.size(pair)) & truth.mask).sum()
                )
            classes[label].update(pairs=1, regions=count, marked=marked)
    kinds, pixels = Counter(map(is_changed, pairs)), max(1, totals["pixels"])
    return {
        "pairs": len(pairs),
        "changed": kinds[True],
        "unchanged": kinds[False],
        "captioned": sum(bool(pair.captions) for pair in pairs),
        "regions": totals["regions"],
        "marked": 100 * totals["marked"] / pixels,
        "ignored": 100 * totals["ignored"] / pixels,
        "by_label": {
            label: dict(one) | {"marked": 100 * one["marked"] / pixels} for label, one in sorted(classes.items())
        },
    }


def _of_training(splits: dict[str, dict[str, Any]]) -> Iterator[str]:
    if not any(split["changed"] for split in splits.values()):
        yield f"No pair shows a change, so a model can learn only to say that. Check the labels. {NORMAL}"
    elif not splits["train"]["changed"]:
        yield f"No pair in train shows a change, so a model can't learn to find one. Move some there. {NORMAL}"
    elif not splits["val"]["changed"]:
        yield "No pair in val shows a change, so the thresholds can't be chosen well. Move some there."
    unseen = {label for split in splits.values() for label in split["by_label"]} - splits["train"]["by_label"].keys()
    if unseen and splits["train"]["by_label"]:
        names = ", ".join(sorted(unseen)[:5])
        yield f"No pair in train has the class {names}, so a model will never give it. Check its spelling."


def split_warnings(splits: dict[str, dict[str, Any]], settings: DataSettings, others: int) -> Iterator[str]:
    """`others` is how many pairs lie outside the test split. A published dataset's splits are as they are meant."""
    if settings.dataset != "custom":
        return
    if not settings.evaluated:
        yield from _of_training(splits)
    test = splits["test"]
    name = "The scored pairs include" if settings.evaluated else "The test split has"
    cure = "Add --split all, if the model has seen none of them." if settings.evaluated and others else "Add some."
    if test["pairs"] < min(TINY_SPLIT, settings.limit or TINY_SPLIT):
        count = f"{test['changed']} changed and {test['unchanged']} unchanged pairs"
        few_defects = not settings.evaluated and 0 < sum(split["changed"] for split in splits.values()) < TINY_SPLIT
        is_inspection = few_defects and sum(split["unchanged"] - split["changed"] for split in splits.values()) > 0
        yield f"{name} only {count}, so the scores are mostly chance. {cure}" + f" {NORMAL}" * is_inspection
    elif not test["changed"]:
        yield f"{name} no changed pair, so the scores can't show what a model misses. {cure}"
    elif not test["unchanged"]:
        yield f"{name} no unchanged pair, so the scores can't show how often a model calls one changed. {cure}"
