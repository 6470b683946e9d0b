"""Several tables as one xlsx file, in which text is never a formula."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.files import atomic

_EXCEL_ROWS = 1_048_576
_EXCEL_SHEET_NAME = 31


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook

    for name, frame in sheets.items():
        if len(frame) >= _EXCEL_ROWS:
            raise InputError(f"The table {name} has {len(frame):,} rows, more than xlsx holds. Use its CSV.")
    book = Workbook(write_only=True)
    for name, frame in sheets.items():
        sheet = book.create_sheet(name[:_EXCEL_SHEET_NAME])
        sheet.freeze_panes = "A2"
        for row in [tuple(frame.columns), *frame.itertuples(index=False, name=None)]:
            sheet.append([_cell(sheet, value) for value in row])
    with atomic(path) as temporary:
        book.save(temporary)


def _cell(sheet: Any, value: Any) -> Any:
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if pd.api.types.is_scalar(value) and pd.isna(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, numbers.Real) and math.isfinite(value):
        return value
    cell = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", str(value)))
    cell.data_type = "s"
    return cell
