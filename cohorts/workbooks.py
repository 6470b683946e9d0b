"""One sheet of an xlsx workbook as a grid of text.

calamine reads the values. It gives no number formats and takes an uncalculated formula for an empty cell,
so those two things are looked up in the workbook's own XML.
"""

import io
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

import numpy as np
from defusedxml import ElementTree as defused
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from cohorts.errors import InputError
from cohorts.grids import SAVE_AS, TOP_ROWS, Grid, Recogniser, check_limit, empty_grid
from cohorts.problems import quoted

Place = tuple[int, int]

STYLES = "xl/styles.xml"
# The end of a formula that no value follows. It only spares most workbooks a walk through their XML.
BARE_FORMULA = re.compile(rb"f(?:(?<=[/:]f)>|(?<=[<:]f)[^<>]*/>)(?!<(?:\w+:)?v>[^<])")


def workbook_grid(path: Path, content: bytes, name: str | None, recognised: Recogniser) -> Grid:
    """The sheet called `name`, or else the only one that holds a table."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            check_limit(path, sum(part.file_size for part in archive.infolist()), "unpacked bytes")
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            sheet = _only_table(path, book, recognised) if name is None else _named(path, book, name)
            retyped = dict(_retyped_cells(_sheet_xml(archive, sheet.name), _padded_styles(archive)))
        grid = _cells(path, sheet, retyped)
    except InputError:
        raise
    except Exception as error:  # the zip, XML and calamine readers each have errors of their own
        raise InputError(f"{path} is not a readable xlsx workbook ({error}). {SAVE_AS}") from None
    used = (grid != "").any(axis=1)
    for (top, left), (bottom, _) in sheet.merged_cell_ranges:
        if top < len(grid) and left < grid.shape[1]:
            grid[top : bottom + 1, left][used[top : bottom + 1]] = grid[top, left]
    return grid


def _named(path: Path, book: CalamineWorkbook, name: str) -> CalamineSheet:
    for title in book.sheet_names:
        if title.strip().casefold() == name.strip().casefold():
            return book.get_sheet_by_name(title, load_merged_cells=True)
    raise InputError(f"{path} has no sheet {name!r}. Name one of {quoted(book.sheet_names)}.")


def _only_table(path: Path, book: CalamineWorkbook, recognised: Recogniser) -> CalamineSheet:
    sheets = [
        book.get_sheet_by_name(each.name, load_merged_cells=True)
        for each in book.sheets_metadata
        if (each.typ, each.visible) == (SheetTypeEnum.WorkSheet, SheetVisibleEnum.Visible)
    ]
    tops = {
        sheet: [[_text(cell) for cell in row if cell != ""] for row in sheet.to_python(nrows=TOP_ROWS)]
        for sheet in sheets
    }
    filled = [sheet for sheet in sheets if any(tops[sheet])] or sheets[:1]
    tables = [sheet for sheet in filled if sum(len(row) > 1 for row in tops[sheet]) > 1] or filled
    likely = [sheet for sheet in tables if any(map(recognised, tops[sheet]))] or tables
    if len(likely) > 1:
        raise InputError(
            f"{path} has several sheets with a table: {quoted(sheet.name for sheet in likely)}. "
            "Name one with --sheet, or with --set table.sheet=NAME."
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
        grid[number, : len(row)] = list(map(_text, row))
    for place, text in retyped.items():
        grid[place] = text
    return grid


def _sheet_xml(archive: ZipFile, name: str) -> bytes:
    sheets = defused.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    sheet = next(each for each in sheets if each.get("name") == name)
    link = next(value for key, value in sheet.items() if key.endswith("}id"))
    links = defused.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = next(each.get("Target") for each in links if each.get("Id") == link)
    return archive.read(posixpath.join("xl", target).lstrip("/"))


def _padded_styles(archive: ZipFile) -> dict[str, int]:
    """The digits shown by each cell style with a format such as 000, in which the id 7 reads as 007."""
    if STYLES not in archive.namelist():
        return {}
    styles = defused.fromstring(archive.read(STYLES))
    formats = {each.get("numFmtId"): each.get("formatCode") for each in styles.iterfind("{*}numFmts/*")}
    codes = (formats.get(each.get("numFmtId"), "") for each in styles.iterfind("{*}cellXfs/*"))
    return {str(style): len(code) for style, code in enumerate(codes) if re.fullmatch("00+", code)}


def _retyped_cells(xml: bytes, padded: Mapping[str, int]) -> Iterator[tuple[Place, str]]:
    """Whole numbers with the leading zeros that their style shows, and formulas that have no value yet."""
    uncalculated = BARE_FORMULA.search(xml)
    if not (padded or uncalculated):
        return
    for place, cell in _xml_cells(xml):
        digits = padded.get(cell.get("s", "0"))
        if not (digits or uncalculated) or cell.get("t", "n") != "n":
            continue
        space = cell.tag.removesuffix("c")
        value, formula = cell.findtext(f"{space}v"), cell.findtext(f"{space}f")
        if not value and formula is not None:
            yield place, f"={formula}"
        elif value and digits and float(value).is_integer():
            yield place, _text(float(value)).zfill(digits)


def _xml_cells(xml: bytes) -> Iterator[tuple[Place, Element]]:
    """Rows and cells may leave out their address, and then follow the one before."""
    from openpyxl.utils import column_index_from_string

    # defusedxml is slow, but only the start of a file can declare entities.
    next(defused.iterparse(io.BytesIO(xml), events=("start",)))
    row = 0
    for _, element in iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 1)), 0
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = column_index_from_string(letters) if letters else column + 1
                yield (row - 1, column - 1), cell
            element.clear()
