"""One sheet of an Excel workbook as a grid of text.

calamine reads the values, about ten times as fast as openpyxl. But it gives no number formats, takes an
uncalculated formula for an empty cell, and fills the memory up to a sheet's farthest cell. openpyxl is
asked about those three things, and only if a search of the XML finds a sign of them. No value comes from
that search.
"""

import io
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from warnings import catch_warnings
from zipfile import ZipFile, is_zipfile

import numpy as np
from python_calamine import CalamineSheet, CalamineWorkbook, PasswordError, SheetTypeEnum, SheetVisibleEnum

from cohorts.errors import InputError
from cohorts.grids import (
    LIMITS,
    SAVE_AS,
    TOP_ROWS,
    Grid,
    Recogniser,
    cell_name,
    check_limit,
    check_shape,
    empty_grid,
    stray_cell,
)
from cohorts.problems import quoted, setting

Place = tuple[int, int]

XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
# The signs: a format such as 000, the end of a formula that no value follows, and a sheet's last cell.
PADDED = re.compile(rb'formatCode="00+"')
BARE_FORMULA = re.compile(rb"f(?:(?<=[/:]f)>|(?<=[<:]f)[^<>]*/>)(?!<(?:\w+:)?v>[^<])")
LAST_CELL = re.compile(rb'dimension ref="\w+:([A-Z]+)(\d+)"')
# A sheet of this many cells is read whole, however few of them it fills.
SMALL_SHEET = 1_000_000
MOST_STRAYS = 20


def is_workbook(content: bytes) -> bool:
    """By content, since hospital systems export text under the name .xls."""
    return content.startswith(XLS_SIGNATURE) or is_zipfile(io.BytesIO(content))


def workbook_grid(path: Path, content: bytes, name: str | None, recognised: Recogniser) -> Grid:
    """The sheet called `name`, or else the only one that holds a table."""
    with _reading(path):
        book = _Workbook(path, content)
        title = _only_table(book, recognised) if name is None else _named(book, name)
        retyped = book.retyped_cells(title)
        sheet = book.sheet(title)
        grid = _cells(path, sheet, retyped)
    used = (grid != "").any(axis=1)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left][used[top : bottom + 1]] = grid[top, left]
    return grid


def sheet_titles(path: Path, content: bytes) -> list[str]:
    """Those of the visible worksheets."""
    with _reading(path):
        return _visible(_Workbook(path, content))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with catch_warnings(action="ignore"):  # openpyxl's, about features that it cannot write back
            yield
    except InputError:
        raise
    except PasswordError:
        raise InputError(f"{path} has a password. Save a copy without it.") from None
    except Exception as error:  # the zip, XML and calamine readers each have errors of their own
        raise InputError(f"{path} is not a readable xlsx or xls workbook ({error}). {SAVE_AS}") from None


class _Workbook:
    """A workbook, and which of the things that calamine cannot be left to read it may hold."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path, self._content = path, content
        self._padded = self._uncalculated = self._sparse = False
        self._sheets: dict[str, CalamineSheet] = {}
        if not content.startswith(XLS_SIGNATURE):
            self._look_for_signs()
        self.fast = CalamineWorkbook.from_filelike(io.BytesIO(content))

    def _look_for_signs(self) -> None:
        with ZipFile(io.BytesIO(self._content)) as archive:
            check_limit(self.path, sum(part.file_size for part in archive.infolist()), "unpacked bytes")
            for name in archive.namelist():
                if name.endswith("styles.xml"):
                    self._padded |= bool(PADDED.search(archive.read(name)))
                elif "worksheets/" in name and name.endswith(".xml"):
                    xml = archive.read(name)
                    self._uncalculated |= _seems_uncalculated(xml)
                    self._sparse |= _seems_sparse(xml)

    @cached_property
    def _values(self) -> Any:
        return self._opened(data_only=True)

    def _opened(self, data_only: bool) -> Any:
        from openpyxl import load_workbook

        book = load_workbook(io.BytesIO(self._content), read_only=True, data_only=data_only, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # or each row would be filled out to the sheet's width
        return book

    def sheet(self, title: str) -> CalamineSheet:
        if title not in self._sheets:
            self._sheets[title] = self.fast.get_sheet_by_name(title, load_merged_cells=True)
        return self._sheets[title]

    def top_rows(self, title: str) -> list[list[str]]:
        """The filled cells of a sheet's first rows."""
        if self._sparse:
            rows = self._values[title].iter_rows(max_row=TOP_ROWS, values_only=True)
        else:
            rows = self.sheet(title).to_python(nrows=TOP_ROWS)
        return [[_text(cell) for cell in row if cell not in ("", None)] for row in rows]

    def retyped_cells(self, title: str) -> dict[Place, str]:
        """Whole numbers with the leading zeros that they show, and formulas that have no value yet.

        It refuses a sheet with a stray cell, so call it before `sheet`.
        """
        if not (self._padded or self._uncalculated or self._sparse):
            return {}
        retyped, valueless, filled = {}, set(), []
        for place, cell in _stored_cells(self._values[title]):
            if cell.value is not None:
                filled.append(place)
            if cell.data_type == "n" and cell.value is None:
                valueless.add(place)
            elif self._padded and cell.data_type == "n" and re.fullmatch("00+", cell.number_format):
                digits = len(cell.number_format) * float(cell.value).is_integer()
                retyped[place] = _text(cell.value).zfill(digits)
        _check_extent(self.path, filled)
        if self._uncalculated and valueless:
            for place, cell in _stored_cells(self._opened(data_only=False)[title]):
                if cell.data_type == "f" and place in valueless:
                    retyped[place] = str(getattr(cell.value, "text", cell.value))
        return retyped


def _stored_cells(sheet: Any) -> Iterator[tuple[Place, Any]]:
    from openpyxl.cell.read_only import EMPTY_CELL

    for row, cells in enumerate(sheet.iter_rows()):
        yield from (((row, column), cell) for column, cell in enumerate(cells) if cell is not EMPTY_CELL)


def _seems_uncalculated(xml: bytes) -> bool:
    """Whether a formula has no value, other than one whose cell says that it gave empty text."""
    ends = (match.start() for match in BARE_FORMULA.finditer(xml))
    return any(b't="str"' not in xml[xml.rfind(b"c ", 0, end) : end] for end in ends)


def _seems_sparse(xml: bytes) -> bool:
    """Whether a sheet, by its own account, ends much farther out than its size explains."""
    if not (last := LAST_CELL.search(xml, endpos=4096)):
        return False
    columns = sum(26**n * (letter - ord("@")) for n, letter in enumerate(reversed(last[1])))
    return _span(int(last[2]), columns) > max(SMALL_SHEET, len(xml))


def _span(rows: int, columns: int) -> int:
    """The cells of a rectangle. One with more than the limit of columns is never small."""
    return max(rows, SMALL_SHEET // LIMITS["columns"]) * columns


def _check_extent(path: Path, filled: Sequence[Place]) -> None:
    """Name the farthest cell if a few cells make the sheet many times larger than the others do."""
    places = np.array(filled or [(0, 0)]) + 1
    last, usual = (
        places.max(axis=0),
        np.sort(places, axis=0)[max(len(places) - MOST_STRAYS, len(places) // 2)],
    )
    if _span(*last) > max(SMALL_SHEET, 4 * _span(*usual)):
        raise stray_cell(path, cell_name(*filled[(places / usual).max(axis=1).argmax()]))
    check_shape(path, *last)


def _named(book: _Workbook, name: str) -> str:
    titles = book.fast.sheet_names
    for title in titles:
        if title.strip().casefold() == name.strip().casefold():
            return title
    raise InputError(f"{book.path} has no sheet {name!r}. Name one of {quoted(titles)}.")


def _visible(book: _Workbook) -> list[str]:
    shown = (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    return [each.name for each in book.fast.sheets_metadata if (each.typ, each.visible) == shown]


def _only_table(book: _Workbook, recognised: Recogniser) -> str:
    tops = {title: book.top_rows(title) for title in _visible(book)}
    filled = [title for title in tops if any(tops[title])] or list(tops)[:1]
    tables = [title for title in filled if sum(len(row) > 1 for row in tops[title]) > 1] or filled
    likely = [title for title in tables if any(map(recognised, tops[title]))] or tables
    if len(likely) > 1:
        raise InputError(
            f"{book.path} has several sheets with a table: {quoted(likely)}. "
            f"Name one, as with {setting('table.sheet', likely[0])}."
        )
    return likely[0]


def _text(value: object) -> str:
    """A workbook keeps whole numbers as floats, and id 7 must not become 7.0."""
    return str(value).removesuffix(".0") if type(value) is float else str(value)


def _cells(path: Path, sheet: CalamineSheet, retyped: Mapping[Place, str]) -> Grid:
    last_row, last_column = np.max([sheet.end or (0, 0), *retyped], axis=0).tolist()
    grid = empty_grid(path, last_row + 1, last_column + 1)
    rows: Sequence[Sequence[object]] = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    for number, row in enumerate(rows):
        if row[0] != "" or row.count("") < len(row):
            grid[number, : len(row)] = list(map(_text, row))
    for place, text in retyped.items():
        grid[place] = text
    return grid
