"""Runs the `luigi` or the `r3net` command, and signals its process at an exact moment."""

import os
import re
import sys

PRELOADED = ["torch", "torch._dynamo", "torchvision", "spacy", "zarr", "nltk"]  # imported once, by the fork server


def run_until(arguments, log, event, pattern, count, signal):
    """The moment is just before the `count`th audit `event` on a path that matches `pattern`."""
    seen = 0

    def watch(name, details):
        nonlocal seen
        if re.fullmatch(event, name) and re.search(pattern, str(details[0])):
            seen += 1
            if seen == count:
                os.kill(os.getpid(), signal)

    with open(log, "a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    sys.addaudithook(watch)
    if "--module" not in arguments:
        from pipeline.cli import main

        sys.exit(main(arguments))
    sys.argv = ["luigi", *arguments]
    from luigi.cmdline import luigi_run

    luigi_run(arguments)
