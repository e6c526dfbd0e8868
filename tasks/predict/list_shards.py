"""Cuts a list of pairs into shards. The images' content says where, so a row that is added changes only one."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from r3net.artifacts.digests import digest_value
from r3net.artifacts.errors import R3NetError, skippable
from r3net.tasks.predict.plan import Shard, stamp

LONGEST = 4  # times the usual number of pairs
SIDES = ("before", "after")

Row = tuple[int | None, dict[str, str], R3NetError | None]  # its line in a table, its cells, and its fault


def _empty() -> Shard:
    return {"inputs": {"pairs": []}, "names": [], "pairs": [], "stamps": {}}


def list_shards(folder: Path, rows: Iterable[Row], usual: int, digest: Callable[[Path], str]) -> Iterator[Shard]:
    """A row whose files can't be read has its "error" among the names, and is in no key. Nor is a row's id."""
    shard = _empty()
    for line, row, fault in rows:
        names, is_last = {name: row[name] for name in ("id", *SIDES) if row.get(name)}, False
        paths = [folder / row[side] if row.get(side) else None for side in SIDES]
        try:
            if fault:
                raise fault
            stamps = {str(path): stamp(path) for path in paths if path}
            digests = [path and digest(path) for path in paths]
        except (OSError, R3NetError) as error:
            cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else str(error)
            names["error"] = str(skippable(R3NetError(cause)))
        else:
            shard["inputs"]["pairs"].append(digests)
            shard["pairs"].append([path and str(path) for path in paths])
            shard["stamps"] |= stamps
            is_last = int(digest_value(digests)[:8], 16) % usual == 0
        shard["names"].append([None if fault else line, names])
        if is_last or len(shard["names"]) == LONGEST * usual:
            yield shard
            shard = _empty()
    if shard["names"]:
        yield shard
