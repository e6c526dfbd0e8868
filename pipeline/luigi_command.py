"""Makes the `luigi` command behave as a tool should when it runs one of our goals, with or without a `luigi.cfg`."""

import gc
import logging
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from types import TracebackType

from luigi.configuration import get_config
from luigi.task_register import Register
from luigi.worker import TaskProcess

from pipeline.flags.fields import check_known, dashed
from pipeline.terminal.host import take_over_process
from r3net.artifacts.errors import R3NetError, describe
from r3net.runtime.processes import exit_on_sigterm, exit_with_parent

GOALS = ("RunAll", "Ingest", "Features", "Vocabulary", "Train", "Evaluate", "Experiment", "Ablation", "Predict")
# Luigi exits with 0 after each of these, unless told otherwise.
FAILURES = ("task_failed", "missing_data", "already_running", "scheduling_error", "not_run", "unhandled_exception")
SCHEDULER_OPTIONS = ("scheduler_host", "scheduler_port", "scheduler_url")
INTERRUPTED = "Interrupted. The same command carries on from here."


def _shorten(record: logging.LogRecord) -> bool:
    """A failure is one message. `--log-level DEBUG` keeps the traceback."""
    error = record.exc_info[1] if record.exc_info else None
    if error and not logging.getLogger(record.name).isEnabledFor(logging.DEBUG):
        hint = "" if isinstance(error, R3NetError | OSError) else " (--log-level DEBUG shows where)"
        record.msg, record.args, record.exc_info = "%s", (describe(error) + hint,), None
    return True


def _quiet_interrupt(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if issubclass(kind, KeyboardInterrupt):
        print(f"\n{INTERRUPTED}", file=sys.stderr)
        for worker in multiprocessing.active_children():  # SIGTERM reaches only this process
            worker.kill()
    elif issubclass(kind, R3NetError):
        print(f"ERROR: {error}", file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


@contextmanager
def worker_context(process: TaskProcess) -> Iterator[None]:
    """Luigi enters this around each task. With several workers, that is in a new process."""
    if process.use_multiprocessing:
        exit_with_parent()
        take_over_process()
        logger = logging.getLogger("luigi-interface")
        logger.addFilter(_shorten)
        logging.basicConfig(format="%(levelname)s: %(message)s")
        logger.setLevel(logging.DEBUG if "DEBUG" in sys.argv else logging.WARNING)
    yield


def _check_flags(goal: str, flags: list[str]) -> None:
    everywhere = [dashed(name if bare else f"{task}_{name}") for task, bare, name, _ in Register.get_all_params()]
    own = [dashed(name) for name, _ in Register.get_task_cls(goal).get_params()]
    check_known(flags, goal, own + everywhere, [*own, "--workers"])


def _set_defaults(flags: list[str]) -> None:
    config = get_config()

    def is_set(section: str, option: str) -> bool:
        return any(config.has_option(section, spelling) for spelling in (option, option.replace("_", "-")))

    defaults = {("retcode", failure): "1" for failure in FAILURES}
    defaults["core", "no_lock"] = "true"  # its lock is keyed on the command line; ours are keyed on the results
    defaults["worker", "task_process_context"] = f"{__name__}.worker_context"
    defaults["core", "log_level"] = "WARNING"
    # A default of local_scheduler would make Luigi ignore the scheduler that the user named.
    if not any(dashed(o) in flags or is_set("core", o) or is_set("core", f"default_{o}") for o in SCHEDULER_OPTIONS):
        defaults["core", "local_scheduler"] = "true"
    for (section, option), value in defaults.items():
        if not is_set(section, option):
            config.set(section, option, value)


def adopt_command_line(arguments: list[str]) -> None:
    """Another project's command line is left alone, even if its task has the name of one of ours.

    It runs at import: Luigi imports `--module`, then parses flags and reads settings before any task exists.
    """
    words = [word for argument in arguments for word in argument.split("=", 1)]
    is_ours = any(word == "pipeline" and flag == "--module" for flag, word in pairwise(words))
    goal = next((argument for argument in arguments if is_ours and argument in GOALS), None)
    if goal:
        sys.excepthook = _quiet_interrupt
        gc.set_threshold(100_000)  # a plan holds millions of small objects, which it would walk again and again
    if goal == "Predict":  # the thread count changes a result's last bits, so it must not depend on --workers
        os.environ.setdefault("OMP_NUM_THREADS", "1")
    import pipeline.experiment.goals
    import pipeline.predict  # noqa: F401 (both register goals)

    if not goal:
        return
    take_over_process()
    exit_on_sigterm()
    logging.getLogger("luigi-interface").addFilter(_shorten)
    flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("--")]
    _check_flags(goal, flags)
    _set_defaults(flags)
    multiprocessing.set_start_method("spawn", force=True)  # a fork hangs once torch has run threads
