"""Failures that the user can mend, and how they are worded."""

import difflib
import errno
from collections.abc import Iterable, Sequence


class R3NetError(Exception):
    """Its message names what is wrong, where, and the cure. It is shown without a traceback."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    choices = list(choices)
    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"Did you mean {close[0]}?" if close else f"Choose from: {', '.join(choices)}."


def listing(items: Sequence[str], most: int | None = 10) -> str:
    """One indented line per item."""
    shown = items[:most]
    rest = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return "".join(f"\n  {item}" for item in [*shown, *rest])


def describe(error: BaseException) -> str:
    if isinstance(error, R3NetError):
        return str(error)
    if not isinstance(error, OSError) or not error.strerror:
        return f"{type(error).__name__}: {error}"
    cause = f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"{cause} Free some space (`r3net gc` keeps what this run has made), then repeat the command."
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return f"{cause} Change its permissions or, if results go there, choose another --workdir."
    return cause
