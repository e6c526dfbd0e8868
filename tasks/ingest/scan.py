"""Reads a dataset's annotations and digests its images. Every run does this, to learn what changed."""

import os
import posixpath
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from types import ModuleType

from r3net.artifacts.errors import R3NetError, listing
from r3net.artifacts.pairs import SPLITS, Dataset, Pair
from r3net.io.files.formats import sidecars_in
from r3net.registry.names import find_source
from r3net.tasks.ingest.datasets import (
    clevr_change,
    clevr_dc,
    custom,
    dubai_cc,
    image_editing_request,
    levir_cc,
    levir_mci,
    plugin,
    spot_the_diff,
)
from r3net.tasks.ingest.labels.files import companions
from r3net.tasks.ingest.settings import DataSettings

READERS: dict[str, ModuleType] = {
    "spot_the_diff": spot_the_diff,
    "clevr_change": clevr_change,
    "levir_cc": levir_cc,
    "levir_mci": levir_mci,
    "dubai_cc": dubai_cc,
    "clevr_dc": clevr_dc,
    "image_editing_request": image_editing_request,
    "custom": custom,
    "demo": clevr_change,
    "demo_hard": clevr_change,
}
UNREADABLE = ""  # in place of a digest; the ingest stage says why


def expected_layout(dataset: str, folder: Path) -> str:
    return f"Expected in {folder}:{listing(READERS[dataset].LAYOUT.splitlines())}" if dataset in READERS else ""


class MissingAnnotations(R3NetError):
    def __init__(self, name: str, dataset: str, folder: Path) -> None:
        super().__init__(f"{folder} has no {name}. Check --data-dir. {expected_layout(dataset, folder)}")
        self.name = name


def _check_pairs(pairs: list[Pair], folder: Path, settings: DataSettings, remark: str) -> None:
    splits: dict[str, str] = {}
    evaluated = settings.evaluated
    for pair in pairs:
        if pair.id in splits:
            where = (
                f"twice in {pair.split}"
                if splits[pair.id] == pair.split
                else f"in {splits[pair.id]} and in {pair.split}"
            )
            raise R3NetError(f'{folder}: the pair "{pair.id}" is {where}. Give each pair one id and one split.')
        splits[pair.id] = pair.split
        if not pair.is_labelled and settings.needs_before:
            raise R3NetError(f'{folder}: the pair "{pair.id}" has no caption. Add one, or remove the pair.')
    sizes = {split: sum(pair.split == split for pair in pairs) for split in SPLITS}
    counts = ", ".join(f"{size} in {name}" for name, size in sizes.items()) + remark
    if evaluated and not sizes.get(evaluated, len(pairs)):
        raise R3NetError(f"{folder}: no pair is in {evaluated} ({counts}). Add pairs, or choose another --split.")
    if not evaluated and (empty := [split for split, size in sizes.items() if not size]):
        raise R3NetError(
            f"{folder}: no pair is in {' or '.join(empty)} ({counts}). "
            "Training, choosing the weights and scoring each need their own. "
            "Add pairs or groups, or assign some to each split."
        )


def _notes(pairs: list[Pair]) -> list[str]:
    counts = Counter((pair.note, bool(pair.split)) for pair in pairs if pair.note)
    examples = {(pair.note, bool(pair.split)): pair.id for pair in reversed(pairs)}
    return [
        f'{count:,} of the {len(pairs):,} pairs, such as "{examples[note, is_kept]}", '
        f"{note}{'' if is_kept else ' and left out'}."
        for (note, is_kept), count in counts.items()
    ]


def _read(settings: DataSettings, folder: Path) -> tuple[list[Pair], list[str]]:
    """And warnings."""
    if not folder.is_dir():
        raise R3NetError(f"{folder} is not a folder. Check --data-dir. {expected_layout(settings.dataset, folder)}")
    try:
        if settings.dataset not in READERS:
            pairs = plugin.read(find_source("dataset", settings.dataset, READERS), folder)
        elif settings.dataset == "custom":
            pairs = custom.read(folder, settings.needs_before, not settings.evaluated, settings.empty_images)
        elif settings.protocol != "plain":
            pairs = READERS[settings.dataset].read(folder, settings.protocol)
        else:
            pairs = READERS[settings.dataset].read(folder)
    except FileNotFoundError as error:
        raise MissingAnnotations(str(error), settings.dataset, folder) from None
    warnings, count = _notes(pairs), len(pairs)
    if settings.dataset in ("levir_cc", "custom") and levir_mci.is_in(folder):
        warnings.append(f"{folder} has both captions and masks. Only --dataset levir_mci reads the two together.")
    pairs = [pair for pair in pairs if pair.split]
    _check_pairs(pairs, folder, settings, f"; {count - len(pairs):,} more have no labels" * (count > len(pairs)))
    if (chosen := settings.evaluated) not in (None, "test"):
        pairs = [
            pair._replace(split="test") if chosen in (pair.split, "all") else pair
            for pair in pairs
            if chosen == "all" or pair.split != "test"
        ]
    splits = ([pair for pair in pairs if pair.split == split][: settings.limit or None] for split in SPLITS)
    return [pair for split in splits for pair in split], warnings


def read_annotations(settings: DataSettings, folder: Path) -> list[Pair]:
    return _read(settings, folder)[0]


def scan(settings: DataSettings, folder: Path, digest: Callable[[str], str]) -> Dataset:
    pairs, warnings = _read(settings, folder)
    seen = [pair for pair in pairs if pair.split == "test" or not settings.evaluated]  # others lend only their captions
    root = str(folder.absolute())

    def digest_of(path: str) -> str:
        try:
            return digest(os.path.join(root, path))
        except OSError:
            return UNREADABLE

    images = dict.fromkeys(path for pair in seen for path in (pair.before, pair.after))
    masks = dict.fromkeys(pair.mask for pair in seen if pair.mask)
    dataset = Dataset(pairs, {path: digest_of(path) for path in images}, {path: digest_of(path) for path in masks})
    dataset.warnings.extend(warnings)
    dataset.sidecars.update({path: digest_of(path) for path in companions(folder, list(masks))})
    for parent in sorted({path.rpartition("/")[0] for path in images | masks}):
        beside = [posixpath.join(parent, name) for name in sidecars_in(os.path.join(root, parent))]
        dataset.sidecars.update({path: digest_of(path) for path in beside})
    return dataset
