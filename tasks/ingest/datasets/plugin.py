"""A dataset that a user's own function reads."""

import os
from collections.abc import Iterable
from pathlib import Path

from r3net.artifacts.errors import R3NetError, suggestion
from r3net.artifacts.pairs import SPLITS, UNCHANGED, Pair
from r3net.registry import pair as public
from r3net.registry.importer import blaming, load_attribute, place_of
from r3net.registry.names import CodeSource
from r3net.tasks.ingest.annotations import checked_captions
from r3net.tasks.ingest.labels.classes import UNCHANGED_NAMES
from r3net.tasks.ingest.labels.names import SPLIT_NAMES


def _relative(path: public.Location, folder: Path) -> str:
    """So that moving the data changes no key."""
    return Path(os.path.relpath(path, folder) if os.path.isabs(path) else path).as_posix()


def _converted(given: public.Pair, folder: Path, reader: str) -> Pair:
    place = f'{reader}, the pair "{given.id}"'
    split, change = SPLIT_NAMES.get(given.split.lower(), given.split.lower()), (given.type or "").lower()
    if split not in SPLITS:
        raise R3NetError(f'{place}: "{given.split}" is not a split. {suggestion(split, SPLITS)}')
    return Pair(
        str(given.id),
        split,
        _relative(given.before, folder),
        _relative(given.after, folder),
        checked_captions(given.captions, place),
        UNCHANGED if UNCHANGED_NAMES.fullmatch(change) else change or None,
        group=None if given.group is None else str(given.group),
        mask=_relative(given.mask, folder) if given.mask else None,
        places=[place],
    )


def read(source: CodeSource, folder: Path) -> list[Pair]:
    function, folder = load_attribute(source), Path(os.path.abspath(folder))
    with blaming(source):
        result = function(folder)
        given = list(result) if isinstance(result, Iterable) else [result]
    reader = place_of(function)
    if not given:
        raise R3NetError(f"{reader}: {source.attribute} found no pair in {folder}. Check --data-dir.")
    for other in (one for one in given if not isinstance(one, public.Pair)):
        raise R3NetError(f"{reader}: {source.attribute} must give r3net.plugins.Pair objects, and gave {other!r}.")
    pairs = [_converted(one, folder, reader) for one in given]
    masked = {pair.split for pair in pairs if pair.mask}  # there, an unchanged pair's mask goes without saying
    return [
        pair._replace(boxes=[]) if pair.unchanged and not pair.mask and pair.split in masked else pair for pair in pairs
    ]
