"""Streams the rows of a user's list of pairs or of boxes, in CSV or JSON Lines."""

import csv
import json
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

from r3net.artifacts.errors import R3NetError
from r3net.artifacts.urls import is_url, scrubbed, without_secrets
from r3net.io.files.paths import Finder

Row = dict[str, Any]
Cells = tuple[int, Row, str | None]  # a line's number, what it has, and what is wrong with it

COLUMNS = ("before", "after", "caption", "id", "split", "type", "mask", "group")
PATHS = ("before", "after", "mask")
FURTHER_CAPTION = re.compile(r"(?:caption|captions)[ _.#-]*(?:\d+|\(\d+\))|caption[ _-][a-e]|captions")
DELIMITERS = ",;\t|"
TITLE_LINES = 50  # how far down the header may be
MAX_LINE = 1_000_000


def as_cell(text: str) -> str:
    """Escapes a text for a table that r3net writes: a spreadsheet would take text such as "=1+1" for a formula."""
    return f"'{text}" if text.startswith(tuple("=+-@")) else text


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    for number, line in enumerate(iter(lambda: file.readline(MAX_LINE), ""), 1):
        if re.search("[\0\udc80-\udcff]", line):
            raise R3NetError(f'{path}, line {number}: not UTF-8 text. Save it as UTF-8 ("CSV UTF-8" in Excel).')
        if len(line) == MAX_LINE:
            raise R3NetError(f"{path}, line {number}: over {MAX_LINE:,} characters. Put one pair on each line.")
        yield line


def _is_read(name: str, required: tuple[str, ...]) -> bool:
    return name in (*COLUMNS, *required, "label") or bool(FURTHER_CAPTION.fullmatch(name))


def _find_header(lines: Iterator[str], path: Path, required: tuple[str, ...]) -> tuple[int, str, list[str]]:
    """The header is the first line that has the required columns, and that shows the delimiter."""
    for number, line in enumerate(islice(lines, TITLE_LINES), 1):
        for delimiter in DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True), [])
            names = [cell.strip().lower() for cell in cells]
            if set(required) <= set(names):
                if repeated := [name for name in names if _is_read(name, required) and names.count(name) > 1]:
                    raise R3NetError(
                        f'{path}, line {number}: two "{repeated[0]}" columns. Keep one, or number them: caption2.'
                    )
                return number, delimiter, names
    raise R3NetError(f"{path}: no header in the first {TITLE_LINES} lines. Add one with {', '.join(required)}.")


def _csv_rows(lines: Iterator[str], path: Path, required: tuple[str, ...]) -> Iterator[Cells]:
    header_line, delimiter, names = _find_header(lines, path, required)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    number, width = header_line + 1, max(place for place, name in enumerate(names, 1) if name)
    try:
        for cells in reader:
            is_long = any(map(str.strip, cells[width:]))
            fault = f'more cells than the header has. Quote text that has a "{delimiter}".' if is_long else None
            if any(map(str.strip, cells)) and [cell.strip().lower() for cell in cells] != names:
                yield number, dict(zip(names, cells, strict=False)), fault
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise R3NetError(
            f'{path}, line {number}: {error}. Close the quote, and write a quote inside it as "".'
        ) from None


def _jsonl_rows(lines: Iterator[str]) -> Iterator[Cells]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:  # numbers stay text, and pandas writes the id 1 as 1.0
                row = json.loads(line, parse_int=str, parse_float=lambda text: re.sub(r"\.0+$", "", text))
            except (ValueError, RecursionError):
                row = None
            if isinstance(row, dict):
                yield number, {name.strip().lower(): value for name, value in row.items()}, None
            else:
                yield number, {}, "not a JSON object. Put one whole object on each line."


def _image_path(text: str, place: str, find: Finder) -> str:
    path = text.replace("\\", "/")
    if is_url(path):
        raise R3NetError(f"{place}: {without_secrets(path)} is a URL, and a list names only files. Download it.")
    if re.match("[A-Za-z]:/", path) and os.name != "nt":
        raise R3NetError(f"{place}: {text} is on a Windows drive. Write paths relative to the file.")
    if "\0" in path or "\n" in path:
        raise R3NetError(f"{place}: an image's path has a line break or a null in it. Look for an unclosed quote.")
    try:
        return find(posixpath.normpath(path))
    except R3NetError as error:
        raise R3NetError(f"{place}: {error}") from None


def _row(cells: Row, place: str, required: tuple[str, ...], optional: tuple[str, ...], find: Finder) -> dict[str, str]:
    row = {}
    for name in (*required, *optional, *filter(FURTHER_CAPTION.fullmatch, cells)):
        if isinstance(value := cells.get(name), list | dict):
            raise R3NetError(f'{place}: "{name}" must be text. Give each value its own line.')
        text = "" if value is None else str(value).strip()
        if name in required and not text:
            raise R3NetError(f'{place}: "{name}" is empty. Fill it in, or remove the row.')
        row[name] = " ".join(text.split()) if name.startswith("caption") else _shown(text) if name == "id" else text
    return row | {name: _image_path(row[name], place, find) for name in PATHS if row.get(name)}


def _shown(cell: object) -> str:
    return scrubbed(without_secrets(str(cell or "").strip()))


def read_rows_or_errors(
    path: Path,
    header: tuple[str, ...],
    required: tuple[str, ...],
    optional: tuple[str, ...],
    unchecked: tuple[str, ...] = (),
) -> Iterator[tuple[int, dict[str, str], R3NetError | None]]:
    """Line numbers, and rows of stripped text with paths as POSIX writes them. A faulty row comes with its error."""
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        lines, find = _lines(file, path), Finder(path.parent)
        is_jsonl = path.suffix.lower() == ".jsonl"
        for number, cells, cause in _jsonl_rows(lines) if is_jsonl else _csv_rows(lines, path, header):
            try:
                if cause:
                    raise R3NetError(f"{path}, line {number}: {cause}")
                row, fault = _row(cells, f"{path}, line {number}", required, optional, find), None
            except R3NetError as error:
                row, fault = {name: _shown(cells.get(name)) for name in (*required, *optional)}, error
            yield number, row | {name: _shown(cells.get(name)) for name in unchecked}, fault


def read_rows(
    path: Path, header: tuple[str, ...], required: tuple[str, ...], optional: tuple[str, ...]
) -> Iterator[tuple[int, dict[str, str]]]:
    """`header` has the columns that must be there, and `required` those that must be filled in."""
    for number, row, fault in read_rows_or_errors(path, header, required, optional):
        if fault:
            raise fault
        yield number, row
