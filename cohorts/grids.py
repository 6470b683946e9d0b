"""Text files and workbooks as plain grids of text, within stated limits."""

import csv
import io
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any

from cohorts.errors import InputError
from cohorts.problems import quoted

# Row n of a spreadsheet is item n - 1. Rows may differ in length.
Grid = list[tuple[str, ...]]
# How many of a row's cells are column names that the caller knows.
Recogniser = Callable[[Sequence[str]], int]

MOST_BYTES = 256 * 2**20
MOST_ROWS = 2_000_000
MOST_COLUMNS = 5_000
MOST_CELLS = 30_000_000
TOP_ROWS = 60
SEPARATORS = "\t;,|"
SAVE_AS = "Save the table as xlsx, or as CSV UTF-8."

SPACE_AFTER_QUOTE = re.compile(r'("(?:[^"]++|"")*+")(?: +(?=[\t;,|\r\n]|\Z))?')
MERGED = re.compile(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
# A formula that no spreadsheet has calculated has no stored value, and would pass for an empty cell.
UNCALCULATED = re.compile(rb'<c r="([A-Z]+\d+)"(?![^<>]*t="str")[^<>]*><f>([^<]*)</f>(?:<v ?/>|<v></v>)?</c>')


def read_grid(path: Path, sheet: str | None, encoding: str | None, recognised: Recogniser) -> Grid:
    """The cells of a file. Its first bytes, not its name, say whether it is a workbook."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from None
    _limit(path, len(content), MOST_BYTES, "bytes")
    if not content:
        return []
    if content.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError(f"{path} is an old .xls workbook, or has a password. {SAVE_AS}")
    if content.startswith(b"PK\x03\x04"):
        return _workbook_grid(path, content, sheet, recognised)
    return _text_grid(path, content, encoding, recognised)


def _limit(path: Path, found: int, most: int, what: str) -> None:
    if found > most:
        raise InputError(f"{path} has more than {most:,} {what}. Keep only the rows and columns you need.")


def _collect(path: Path, rows: Iterator[tuple[str, ...]]) -> Grid:
    grid: Grid = []
    width = 0
    while batch := list(islice(rows, 1000)):
        grid += batch
        width = max(width, *map(len, batch))
        _limit(path, len(grid), MOST_ROWS, "rows")
        _limit(path, width, MOST_COLUMNS, "columns")
        _limit(path, len(grid) * width, MOST_CELLS, "cells")
    return grid


def _text_grid(path: Path, content: bytes, encoding: str | None, recognised: Recogniser) -> Grid:
    from bs4 import UnicodeDammit

    encodings = [encoding] if encoding else ["utf-8", "windows-1252"]
    decoded = UnicodeDammit(content, user_encodings=encodings)
    text = decoded.unicode_markup or ""
    if text[:1000].count("\0") > 3:
        raise InputError(f"{path} is not a text table. {SAVE_AS}")
    if decoded.contains_replacement_characters:
        raise InputError(f"{path} is in an unknown encoding. {SAVE_AS} Or name it with table.encoding.")
    text = SPACE_AFTER_QUOTE.sub(r"\1", text) if '" ' in text else text
    separator = max(SEPARATORS, key=lambda candidate: _fit(text[: 2**18], candidate, recognised))
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        return _collect(path, map(tuple, reader))
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read at line {reader.line_num} ({error}). "
            f"Look for a stray quotation mark on or before that line. {SAVE_AS}"
        ) from None


def _fit(text: str, separator: str, recognised: Recogniser) -> tuple[int, int, int]:
    """How well a separator explains a file: known column names, rows of one width, and that width."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows.extend(row[:MOST_COLUMNS] for row in islice(reader, TOP_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return max(map(recognised, rows), default=0), count, width


def _workbook_grid(path: Path, content: bytes, name: str | None, recognised: Recogniser) -> Grid:
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            _limit(path, sum(part.file_size for part in archive.infolist()), MOST_BYTES, "unpacked bytes")
        with warnings.catch_warnings(action="ignore"):  # about styles and drop-down lists
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheet = _choose_sheet(path, book.worksheets, name, recognised)
            return _complete(path, _collect(path, _sheet_rows(sheet)), sheet._get_source().read())
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error class of its own for a damaged file
        raise InputError(f"{path} is not a readable xlsx workbook ({error}). {SAVE_AS}") from None


def _choose_sheet(path: Path, sheets: list[Any], name: str | None, recognised: Recogniser) -> Any:
    if name is not None:
        for sheet in sheets:
            if sheet.title.strip().casefold() == name.strip().casefold():
                return sheet
        raise InputError(f"{path} has no sheet {name!r}. Name one of {quoted(s.title for s in sheets)}.")
    tops = {s: list(islice(_sheet_rows(s), TOP_ROWS)) for s in sheets if s.sheet_state == "visible"}
    filled = [sheet for sheet, rows in tops.items() if any(rows)] or sheets[:1]
    tables = [s for s in filled if sum(sum(map(bool, row)) > 1 for row in tops[s]) > 1] or filled
    likely = [sheet for sheet in tables if any(map(recognised, tops[sheet]))] or tables
    if len(likely) > 1:
        raise InputError(
            f"{path} has several sheets with a table: {quoted(sheet.title for sheet in likely)}. "
            "Name one with --sheet, or with --set table.sheet=NAME."
        )
    return likely[0]


def _sheet_rows(sheet: Any) -> Iterator[tuple[str, ...]]:
    sheet.reset_dimensions()  # the stated size is often wrong, or includes cells that only have a colour
    for row in sheet.iter_rows():
        last = max((place for place, cell in enumerate(row) if cell.value is not None), default=-1)
        yield tuple(map(_cell_text, row[: last + 1]))


def _cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    if isinstance(value, float) and value.is_integer() and abs(value) < 1e15:
        value = int(value)
    if type(value) is int and re.fullmatch("00+", cell.number_format):
        return str(value).zfill(len(cell.number_format))  # the id that the user sees: 007
    return "" if value is None else str(value)


def _complete(path: Path, grid: Grid, xml: bytes) -> Grid:
    """Fill in what openpyxl's streaming reader leaves empty: merged cells and uncalculated formulas."""
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    for place, formula in UNCALCULATED.findall(xml):
        row, column = coordinate_to_tuple(place.decode())
        _put(grid, [row], column, "=" + formula.decode())
    filled = 0
    for span in MERGED.findall(xml):
        column, top, _, bottom = range_boundaries(span.decode())
        if top <= len(grid) and column <= len(grid[top - 1]):
            below = range(top + 1, min(bottom, len(grid)) + 1)
            filled += len(below) * column
            _limit(path, filled, MOST_CELLS, "cells")
            _put(grid, (row for row in below if any(grid[row - 1])), column, grid[top - 1][column - 1])
    return _collect(path, iter(grid))


def _put(grid: Grid, rows: Iterable[int], column: int, text: str) -> None:
    for row in rows:
        cells = grid[row - 1] + ("",) * (column - len(grid[row - 1]))
        grid[row - 1] = (*cells[: column - 1], text, *cells[column:])
