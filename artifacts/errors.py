"""Failures that the user can mend, and how they are worded."""

import difflib
import errno
import os
import re
import traceback
from collections.abc import Iterable, Sequence

from r3net.artifacts.urls import scrubbed

LONGEST_WORD, LONGEST_LINE = 300, 1200
FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# Pillow, GDAL and FFmpeg pass the system's words for these on.
OF_THE_MACHINE = (
    *FULL,
    errno.EIO,
    errno.ENOMEM,
    errno.EMFILE,
    errno.ENFILE,
    errno.ESTALE,
    errno.ETIMEDOUT,
    errno.ENOTCONN,
)
PLUGIN_PREFIX = "_r3net_plugin"  # and a number: the package that a user's file is imported into
PLUGIN_PACKAGES: set[str] = set()  # of the users' own code that has been imported


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-most // 3 :]}"


def tamed(message: str) -> str:
    """A message may quote a user's file name or cell, which must not steer a terminal, flood it, or show a secret."""
    lines = (
        re.sub(r"\S+", lambda word: _shortened(word[0], LONGEST_WORD), line) for line in scrubbed(message).split("\n")
    )
    text = "\n".join(_shortened(line, LONGEST_LINE) for line in lines)
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


class R3NetError(Exception):
    """Its message names what is wrong, where, and the cure. It is shown without a traceback."""

    def __init__(self, message: object = "") -> None:
        super().__init__(tamed(str(message)))


class MachineError(R3NetError):
    """A fault of this machine, its network or its copy of a model. The same input may work at the next try."""


def skippable(error: R3NetError) -> R3NetError:
    """Gives back a fault of one input, which may be skipped, or stored as that input's result. Raises any other."""
    if isinstance(error, MachineError) or any(os.strerror(number) in str(error) for number in OF_THE_MACHINE):
        raise error
    return error


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    spellings = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower()[:LONGEST_WORD], spellings, n=1)
    return f"Did you mean {spellings[close[0]]}?" if close else f"Choose from: {', '.join(choices)}."


def listing(items: Sequence[str], most: int | None = 10) -> str:
    """One indented line per item."""
    shown = items[:most]
    rest = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return "".join(f"\n  {item}" for item in [*shown, *rest])


def is_disk_full(error: BaseException) -> bool:
    """Libraries in other languages give the system's words, and no error number."""
    if isinstance(error, R3NetError):
        return False
    return getattr(error, "errno", None) in FULL or any(os.strerror(number) in str(error) for number in FULL)


def plugin_line(error: BaseException) -> str:
    """Gives the innermost line of a user's own code that the error passed through, or nothing."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        if str(frame.f_globals.get("__name__")).partition(".")[0] in PLUGIN_PACKAGES:
            return f"{frame.f_code.co_filename}, line {line}"
    return ""


def describe(error: BaseException, has_workdir: bool = True, place: str = "") -> str:
    """Without `has_workdir`, the command has no cache to clear, and no --workdir. `place` names a plug-in at fault."""
    if isinstance(error, R3NetError):
        return str(error)
    if re.search("CUDA( error:)? out of memory", str(error)):
        return (
            "The GPU has not enough memory. Lower --feature-cache-gb, --batch-size, --image-size or --tile, "
            "or add --cuda-graphs false."
        )
    if isinstance(error, MemoryError) or re.search("can't allocate memory|out of memory", str(error)):  # torch's
        return "There is not enough memory. Lower --batch-size, --image-size, --tile or the model's sizes."
    if place := plugin_line(error) or place:
        text = re.sub(rf"{PLUGIN_PREFIX}\d+\.", "", " ".join(str(error).split()))
        return tamed(f"{place}: {type(error).__name__}: {text}")
    if isinstance(error, ModuleNotFoundError):
        return f"This needs {error.name}, which is not installed. Install it, or r3net with all its dependencies."
    if not isinstance(error, OSError) or not error.strerror:
        return tamed(f"{type(error).__name__}: {error}")
    cause = tamed(f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}.")
    if error.errno in FULL:
        hint = " (`r3net gc` keeps what this run has made)" * has_workdir
        return f"{cause} Free some space{hint}, then repeat the command."
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return f"{cause} Change its permissions{' or, if results go there, choose another --workdir' * has_workdir}."
    return cause
