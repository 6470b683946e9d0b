"""SPSS, Stata and SAS files as text: a code is read as its label, and a declared missing value as empty."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cohorts.errors import InputError
from cohorts.grids import LIMITS, SAVE_AS, check_shape
from cohorts.texts import as_text

# By suffix, the program and pyreadstat's reader.
FORMATS = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".por": ("SPSS", "read_por"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}


def read_labelled(path: Path, encoding: str | None) -> pd.DataFrame:
    """The file's variables as columns of text. Its first observation is row 1."""
    import pyreadstat

    program, reader = FORMATS[path.suffix.lower()]
    read = getattr(pyreadstat, reader)
    options: dict[str, Any] = {"encoding": encoding} if encoding and reader != "read_por" else {}
    # SAS keeps its labels in a catalogue.
    catalogues = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    if reader == "read_sas7bdat" and (catalogue := next(filter(Path.is_file, catalogues), None)):
        labelling = {"catalog_file": str(catalogue), "formats_as_category": False}
    else:
        labelling = {}
    try:
        about = read(path, metadataonly=True, **options)[1]
        check_shape(path, about.number_rows or 0, about.number_columns)
        most = min(LIMITS["rows"], LIMITS["cells"] // max(about.number_columns, 1))
        data = read(path, row_limit=most + 1, **options, **labelling)[
            0
        ]  # some formats do not state their rows
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(f"{path} is not a readable {program} file ({error}). {SAVE_AS}") from None
    check_shape(path, *data.shape)
    labels = about.variable_value_labels
    table = pd.DataFrame(
        {name: _texts(data[name], labels.get(name, {}), about.readstat_variable_types[name]) for name in data}
    )
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _texts(cells: pd.Series, labels: dict[Any, str], stored: str) -> pd.Series:
    if stored == "float" and cells.dtype == float:
        # Stata's default type: 0.6 cm must not be read as 0.60000002, which is past 6 mm.
        cells = cells.astype(np.float32).astype(str).astype(float)
    return as_text(cells).mask(cells.isin(labels) & cells.notna(), cells.map(labels))
