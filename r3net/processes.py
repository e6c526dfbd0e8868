"""This process among the others of its command."""

import multiprocessing
import os
import signal
import threading


def exit_with_parent() -> None:
    """Call in a child. Its parent reports Ctrl-C, and may be killed with no chance to stop it."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def torchrun_rank() -> int | None:
    return int(os.environ["RANK"]) if "TORCHELASTIC_RUN_ID" in os.environ else None
