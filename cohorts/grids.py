"""Delimited text as a plain grid of cells, and the limits on the size of any table."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from cohorts.errors import InputError

# A rectangle of text. Row n of a spreadsheet is row n - 1.
Grid = np.ndarray
# How many of a row's cells are column names that the caller knows.
Recogniser = Callable[[Sequence[str]], int]

LIMITS = {
    "bytes": 256 * 2**20,
    "unpacked bytes": 256 * 2**20,
    "rows": 2_000_000,
    "columns": 5_000,
    "cells": 30_000_000,
}
TOP_ROWS = 60
SEPARATORS = "\t;,|"
SAVE_AS = "Save the table as xlsx, or as CSV UTF-8."

SPACE_AFTER_QUOTE = re.compile(r'("(?:[^"]++|"")*+")(?: +(?=[\t;,|\r\n]|\Z))?')


def check_limit(path: Path, found: int, what: str) -> None:
    if found > (most := LIMITS[what]):
        raise InputError(f"{path} has more than {most:,} {what}. Keep only the rows and columns you need.")


def check_shape(path: Path, rows: int, columns: int) -> None:
    for what, found in {"rows": rows, "columns": columns, "cells": rows * columns}.items():
        check_limit(path, found, what)


def cell_name(row: int, column: int) -> str:
    """The cell of a grid as a spreadsheet calls it: row 4 of column 1 is B5."""
    from openpyxl.utils import get_column_letter

    return f"{get_column_letter(column + 1)}{row + 1}"


def stray_cell(path: Path, name: str) -> InputError:
    return InputError(f"{path}: the cell {name} is filled, but lies far from the table. Clear that cell.")


def empty_grid(path: Path, rows: int, columns: int) -> Grid:
    check_shape(path, rows, columns)
    return np.full((rows, columns), "", dtype=object, order="F")


def text_grid(path: Path, content: bytes, encoding: str | None, recognised: Recogniser) -> Grid:
    text = _decoded(content, encoding)
    if text is None or text[:1000].count("\0") > 3:
        raise InputError(
            f"{path} is neither text nor a whole xlsx workbook. If it is text, name its encoding, as with "
            f"--set table.encoding=cp1250. {SAVE_AS}"
        )
    text = SPACE_AFTER_QUOTE.sub(r"\1", text) if '" ' in text else text
    separator = max(SEPARATORS, key=lambda candidate: _fit(text[: 2**18], candidate, recognised))
    rows = _rows(path, text, separator)
    grid = empty_grid(path, len(rows), max(map(len, rows), default=0))
    for place, column in enumerate(zip_longest(*rows, fillvalue="")):
        grid[:, place] = column
    return grid


def _decoded(content: bytes, encoding: str | None) -> str | None:
    """The text in the first encoding that fits. Judging one byte only leaves no room for a guess by style."""
    named = (encoding or "cp1252").removesuffix("-sig")
    tried = [named] if named.startswith("utf") else ["utf_8", "utf_16", "utf_32", named]
    found = from_bytes(content, steps=1, chunk_size=1, cp_isolation=tried, preemptive_behaviour=False).best()
    return None if found is None else str(found)


def _rows(path: Path, text: str, separator: str) -> list[tuple[str, ...]]:
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[tuple[str, ...]] = []
    try:
        # In batches, so that a file is refused before it fills the memory.
        while batch := list(map(tuple, islice(reader, 1000))):
            rows += batch
            check_shape(path, len(rows), max(map(len, batch)))
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be read at line {reader.line_num} ({error}). "
            f"Look for a stray quotation mark on or before that line. {SAVE_AS}"
        ) from None
    return rows


def _fit(text: str, separator: str, recognised: Recogniser) -> tuple[int, int, int]:
    """How well a separator explains a file: known column names, rows of one width, and that width.

    csv.Sniffer and CleverCSV know no column names, and take a title or decimal commas for the separator.
    """
    rows: list[list[str]] = []
    with suppress(csv.Error):
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
        rows.extend(row[: LIMITS["columns"]] for row in islice(reader, TOP_ROWS))
    widths = Counter(len(row) for row in rows if len(row) > 1)
    count, width = max(((count, width) for width, count in widths.items()), default=(0, 0))
    return max(map(recognised, rows), default=0), count, width
