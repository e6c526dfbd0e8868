"""Text for a terminal or a spreadsheet."""

import io
import json
import logging
import sys
from collections.abc import Sequence
from typing import Any

from r3net.artifacts.scores import SCALE


def never_fail_to_print() -> None:
    """A terminal that lacks a character gets its escape."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


class _EachOnce(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.shown: set[str] = set()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self.shown:
            self.shown.add(message)
            print(f"WARNING: {printable(message)}", file=sys.stderr)


def show_warnings() -> None:
    """The library's, each once, though a list of pairs may cause one a thousand times."""
    logger = logging.getLogger("r3net")
    logger.handlers, logger.propagate = [_EachOnce()], False


def printable(text: str) -> str:
    """Users' text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def json_line(content: Any) -> str:
    """Valid JSON whatever the terminal's encoding, with nothing in it that a terminal would obey."""
    text = json.dumps(content, ensure_ascii=(sys.stdout.encoding or "").lower().replace("-", "") != "utf8")
    return text if text.isprintable() else "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)


def aligned(rows: Sequence[Sequence[str]], left: int = 1) -> str:
    """The first `left` columns are set to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            printable(cell).ljust(width) if place < left else printable(cell).rjust(width)
            for place, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def number(value: float | None, decimals: int = 1) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"


def score_table(groups: dict[str, dict[str, Any]], columns: Sequence[str], decimals: int = 1) -> str:
    rows = [
        [name, str(group["pairs"]), *(number(group[c], decimals) for c in columns)] for name, group in groups.items()
    ]
    return f"{aligned([['', 'pairs', *columns], *rows])}\n{SCALE}"
