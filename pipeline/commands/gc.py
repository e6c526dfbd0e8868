from argparse import Namespace
from collections import Counter

from tqdm import tqdm

from pipeline.flags.options import workdir_from
from pipeline.terminal.tables import aligned
from r3net.artifacts.cache import Cache
from r3net.artifacts.collect import collect
from r3net.artifacts.leases import leases


def run(arguments: Namespace) -> None:
    workdir = workdir_from(arguments.workdir)
    removed = collect(workdir, arguments.dry_run, arguments.unfinished)
    for lease in leases(Cache(workdir)):
        if lease.is_elsewhere():
            print(f"Kept what a command on another machine uses. If that has ended, delete {lease.folder}")
    if not arguments.unfinished and any(not lease.is_live() and lease.held() for lease in leases(Cache(workdir))):
        print("Kept what unfinished runs can resume from. --unfinished removes that too.")
    counts, sizes = Counter(kind for kind, _ in removed), Counter[str]()
    for kind, size in removed:
        sizes[kind] += size
    if removed:
        print(aligned([[kind, str(counts[kind]), tqdm.format_sizeof(sizes[kind], "B")] for kind in sorted(counts)]))
    total = f"{tqdm.format_sizeof(sizes.total(), 'B')} in {len(removed)} folders"
    print("Nothing to remove." if not removed else f"Would free {total}." if arguments.dry_run else f"Freed {total}.")
