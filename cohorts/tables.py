"""The one table reader: a file as people save it in, a rectangle of trimmed text out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.files import unguard
from cohorts.grids import LIMITS, TOP_ROWS, Recogniser, cell_name, check_limit, stray_cell, text_grid
from cohorts.headers import header_key, known_column
from cohorts.labelled import FORMATS, read_labelled
from cohorts.problems import some
from cohorts.workbooks import is_workbook, sheet_titles, workbook_grid

INVISIBLE = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f\u200b\u200e\u200f\u2060\ufeff]")
NUMERIC = re.compile(r"[-+]?[\d.,]*\d(?:[eE][-+]?\d+)?")
UNIT = re.compile(r"[(\[]?([mcuµμ]m|[uµμ]m/px|months|years|days|y/n|yes/no|%|units?)[)\]]?", re.IGNORECASE)
TOTAL = re.compile(r"(grand )?totals?:?|sum:?|mean:?|average:?|median:?", re.IGNORECASE)
FOOTNOTE = re.compile(r"[*†`]|# |(notes?|source|abbreviations):", re.IGNORECASE)
WIDEST_GAP = 10


def read_table(
    path: Path | str, *, sheet: str | None = None, encoding: str | None = None, expect: Iterable[str] = ()
) -> pd.DataFrame:
    """Read a text, Excel, SPSS, Stata or SAS file as text. An empty cell is "", and the index is the row.

    Titles, empty rows and columns, repeated headers, totals and footnotes are left out. `expect` names
    headers, beyond the known ones, that help to find the sheet and the header row.
    """
    path = Path(path)
    expected = set(map(header_key, expect))

    def recognised(row: Sequence[str]) -> int:
        return len({cell for cell in row if header_key(cell) in expected or known_column(cell)} - {""})

    content = _content(path)
    if path.suffix.lower() in FORMATS:
        table = read_labelled(path, encoding).apply(lambda cells: _cleaned(cells.tolist()))
        if table.empty:
            raise _empty(path)
    elif is_workbook(content):
        table = _table(path, workbook_grid(path, content, sheet, recognised), recognised, delimited=False)
    else:
        table = _table(path, text_grid(path, content, encoding, recognised), recognised, delimited=True)
    table.attrs["source"] = str(path)
    return table


def read_sheets(path: Path, encoding: str | None = None) -> dict[str, np.ndarray]:
    """The trimmed cells of each visible sheet, with no header looked for. A text file's title is empty."""
    content = _content(path)
    if is_workbook(content):
        sheets = {title: workbook_grid(path, content, title, len) for title in sheet_titles(path, content)}
    else:
        sheets = {"": text_grid(path, content, encoding, lambda _: 0)}
    return {title: np.vectorize(clean, [object])(cells) for title, cells in sheets.items()}


def _table(path: Path, cells: np.ndarray, recognised: Recogniser, delimited: bool) -> pd.DataFrame:
    for column in cells.T:
        column[:] = _cleaned(column.tolist())
    filled = cells != ""
    rows, columns = np.flatnonzero(filled.any(axis=1)), np.flatnonzero(filled.any(axis=0))
    if not len(rows):
        raise _empty(path)
    # cBioPortal describes its columns in several rows that start with #, above the header.
    remarks = next((n for n, row in enumerate(rows) if not cells[row, 0].startswith("#")), 0)
    rows = rows[remarks:] if remarks > 1 and not cells[rows[1], 0][1:].isdigit() else rows
    top = _header_row([list(cells[row]) for row in rows[:TOP_ROWS]], recognised)
    header, body = rows[top], rows[top + 1 :]
    names = [" ".join(name.split()) for name in cells[header]]
    if len(body) and _is_units(cells[body[0]]):
        names, body = list(map(_with_unit, names, cells[body[0]])), body[1:]
    body = _data_rows(cells, header, _under_headers(filled, header, body))
    if not len(body):
        raise InputError(f"{path} has no rows below its header (row {header + 1}). Fill in the table.")
    _refuse_stray(path, filled, body)
    if delimited:
        _refuse_overflow(path, filled, header, body)
    kept = [int(column) for column in columns if names[column] or filled[body, column].any()]
    return pd.DataFrame(cells[np.ix_(body, np.array(kept))], pd.Index(body + 1), _distinct(path, names, kept))


def _content(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(LIMITS["bytes"] + 1)
    except OSError as error:
        raise InputError(f"Cannot read the table {path}: {error.strerror}. Check the path.") from None
    check_limit(path, len(content), "bytes")
    if not content:
        raise _empty(path)
    return content


def _empty(path: Path) -> InputError:
    return InputError(f"{path} is empty. It needs a header row and at least one row below it.")


def clean(cell: str) -> str:
    """A cell without what cannot be seen in it, and with each accent and line end stored in one way."""
    visible = INVISIBLE.sub("", cell).replace("\xa0", " ").replace("\r\n", "\n").replace("\r", "\n")
    return unguard(unicodedata.normalize("NFC", visible).strip()).strip()


def _cleaned(column: Sequence[str]) -> list[str]:
    whole = "".join(column)
    plain = whole.isascii() and whole.isprintable() and "'" not in whole
    return list(map(str.strip if plain else clean, column))


def _header_row(rows: list[list[str]], recognised: Recogniser) -> int:
    """The row with the most known names or, failing that, the fullest row above the first data."""
    widths = [sum(map(bool, row)) for row in rows]
    numeric = [any(map(NUMERIC.fullmatch, row)) for row in rows]
    known = [0 if number else recognised(row) for row, number in zip(rows, numeric, strict=True)]
    if max(known) > 1:
        return known.index(max(known))
    data = next((n for n in range(len(rows)) if numeric[n] and widths[n] == max(widths)), len(rows))
    if not data or 2 * max(widths[:data]) < max(widths):
        return widths.index(max(widths))  # a header that holds a number, such as a year
    return max(range(data), key=lambda n: (not numeric[n], widths[n], known[n]))


def _is_units(row: Iterable[str]) -> bool:
    return all(cell in ("", "-") or UNIT.fullmatch(cell) for cell in row)


def _with_unit(name: str, unit: str) -> str:
    return f"{name} ({unit.strip('()[]')})" if name and UNIT.fullmatch(unit) else name


def _under_headers(filled: np.ndarray, header: int, body: np.ndarray) -> np.ndarray:
    """The rows that have something under a header."""
    return body[filled[np.ix_(body, filled[header])].any(axis=1)]


def _refuse_stray(path: Path, filled: np.ndarray, body: np.ndarray) -> None:
    """A lone cell far below the table may be a slip, or a patient whose other cells are still to come."""
    lone = (np.diff(body) > WIDEST_GAP) & (filled[body[1:]].sum(axis=1) == 1)
    if lone.any():
        row = int(body[1:][lone][0])
        raise stray_cell(path, cell_name(row, int(filled[row].argmax())))


def _data_rows(cells: np.ndarray, header: int, body: np.ndarray) -> np.ndarray:
    named = np.flatnonzero(cells[header] != "")
    alike = body[cells[body, named[0]] == cells[header, named[0]]]
    repeats = alike[(cells[alike] == cells[header]).all(axis=1)] if len(named) > 1 else []
    body = np.setdiff1d(body, repeats, assume_unique=True)
    end = len(body)
    while end > 1 and _is_summary([cell for cell in cells[body[end - 1]] if cell]):
        end -= 1
    return body[:end]


def _is_summary(cells: list[str]) -> bool:
    if len(cells) == 1 and FOOTNOTE.match(cells[0]):
        return True
    return bool(TOTAL.fullmatch(cells[0])) and all(map(NUMERIC.fullmatch, cells[1:]))


def _refuse_overflow(path: Path, filled: np.ndarray, header: int, body: np.ndarray) -> None:
    """A cell beyond the last header usually means that an unquoted separator has shifted the row."""
    beyond = filled[body, np.flatnonzero(filled[header])[-1] + 1 :].any(axis=1)
    if beyond.any():
        raise InputError(
            f"{path}, row {some(body[beyond] + 1)}: more cells than the header (row {header + 1}) has "
            "names. Put quotation marks round values that hold the separator, or name the last column."
        )


def _distinct(path: Path, names: list[str], kept: list[int]) -> list[str]:
    """Headers that differ. Two `Notes` columns both get their position, so neither passes for the other."""
    counts = Counter(names[column] for column in kept)
    distinct = [
        names[n] if names[n] and counts[names[n]] == 1 else f"{names[n]} (column {n + 1})".strip()
        for n in kept
    ]
    if len(set(distinct)) < len(distinct):
        raise InputError(f"{path} has columns with the same name. Give each column its own header.")
    return distinct
