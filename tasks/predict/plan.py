"""A command's list of shards. It is a file, read line by line, so that no process holds a million pairs."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from r3net.artifacts.code import LINKS
from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import files_in
from r3net.artifacts.recipe import Recipe
from r3net.io.files.formats import sidecars_of

Shard = dict[str, Any]  # "inputs" joins the key; "stamps" has those of its files when they were digested


def stamp(path: Path) -> str:
    """Gives the stamp of a file and those beside it, or of a folder. It changes when they are written to."""
    from r3net.io.zones.zone import stamp_of  # every Luigi command imports this module, and most need no numpy

    try:
        files = files_in(path) if path.is_dir() else [path, *sidecars_of(path)]
        return digest_value([stamp_of(file) for file in files])[:16]
    except OSError:
        return "unreadable"


def check_stamps(stamps: dict[str, str]) -> None:
    """Or a result would be stored under the key of other content."""
    for path in (path for path, then in stamps.items() if stamp(Path(path)) != then):
        raise R3NetError(f"{path} changed during this run. Repeat the command.")


def shard_recipe(whole: Recipe, shard: Shard) -> Recipe:
    return replace(whole, inputs=whole.inputs | shard["inputs"], code={LINKS: whole.code[LINKS]})


def write_plan(path: Path, whole: Recipe, about: dict[str, Any], shards: Iterable[Shard]) -> str:
    """Gives a digest of all that the outputs depend on."""
    digest = digest_value([about.get(name) for name in ("grid", "pixels", "zones", "warnings", "unpaired")])
    with path.open("w", encoding="ascii") as file:
        print(json.dumps(about), file=file)
        for shard in shards:
            print(json.dumps(shard), file=file)
            digest = digest_value([digest, shard_recipe(whole, shard).key, shard["names"]])
    return digest


def read_about(path: Path) -> dict[str, Any]:
    with path.open(encoding="ascii") as file:
        return dict(json.loads(file.readline()))


def read_shards(path: Path) -> Iterator[Shard]:
    with path.open(encoding="ascii") as file:
        yield from map(json.loads, islice(file, 1, None))
