"""Removes from the cache what no named run, live command or unfinished run uses."""

import re
from pathlib import Path

from filelock import Timeout

from r3net.artifacts.cache import BUILD_SUFFIX, INPUT_DIGESTS, Cache, discard
from r3net.artifacts.digests import FileDigests
from r3net.artifacts.errors import R3NetError
from r3net.artifacts.files import files_in
from r3net.artifacts.leases import COLLECTING, leases
from r3net.artifacts.runs import PROVENANCE, RUN, read_provenance
from r3net.artifacts.saving import record_of

ENTRY = re.compile(rf"[0-9a-f]{{24}}({re.escape(BUILD_SUFFIX)})?")


def _keys_in_use(cache: Cache, unfinished: bool) -> set[str]:
    keys = {folder.name for lease in leases(cache) if lease.is_live() or not unfinished for folder in lease.held()}
    for run in {file.parent for name in (RUN, PROVENANCE) for file in cache.root.parent.glob(f"*/{name}")}:
        if not record_of(run) and not (run / RUN).exists():  # another program's provenance.json
            continue
        try:
            provenance = read_provenance(run)
        except R3NetError as error:
            raise R3NetError(
                f"Nothing was removed, since it is unclear what {run} uses. Repeat or delete that run. {error}"
            ) from None
        keys |= {manifest["key"] for manifest in provenance["stages"].values()} | provenance["feature_shards"].keys()
        keys.update(provenance.get("shards", ()))
        keys.update(filter(None, (one.get("notes", {}).get("regions") for one in provenance["stages"].values())))
    return keys


def collect(workdir: Path, dry_run: bool, unfinished: bool = False) -> list[tuple[str, int]]:
    """The kind and the bytes of each folder that went, or would go. With `unfinished`, such runs' results go too."""
    cache, removed = Cache(workdir), []
    if not (cache.root / "locks").is_dir():
        raise R3NetError(f"{workdir} holds no r3net cache. Check --workdir.")
    with cache.lock(COLLECTING):  # no command takes a lease meanwhile
        keep = _keys_in_use(cache, unfinished)
        for folder in sorted(path for path in cache.root.glob("*/*") if ENTRY.fullmatch(path.name) and path.is_dir()):
            if folder.stem in keep:
                continue
            try:
                with cache.lock(folder.stem).acquire(blocking=False):
                    kind = "abandoned builds" if folder.suffix else folder.parent.name
                    removed.append((kind, sum(file.stat().st_size for file in files_in(folder))))
                    if not dry_run:
                        discard(folder)
            except Timeout:
                continue
        if not dry_run:
            for lease in leases(cache):
                if not lease.is_live() and (unfinished or not lease.held()):
                    lease.release()
            for digests in (cache.digests, *map(FileDigests, cache.root.glob(INPUT_DIGESTS))):
                digests.forget_missing()
                digests.save()
    return removed
