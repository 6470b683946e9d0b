"""Any table with clinical columns: the known ones under their own names, typed and checked."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from cohorts.headers import ColumnMap, as_sources, find_sources
from cohorts.inspection import TableInspection
from cohorts.problems import Problem, refuse
from cohorts.repeats import merge_repeats
from cohorts.schema import COLUMNS
from cohorts.tables import read_table

# Only a cohort needs these to be ours. Another study's `grade` of 1 to 3 is a covariate like any other.
COHORT_ONLY = ("grade", "mpp", "eligible", "annotation_complete")


class Layout(TypedDict, total=False):
    """How to read a table. These are the `columns` and `table` settings."""

    columns: ColumnMap | None
    sheet: str | None
    encoding: str | None
    ids_per_centre: bool
    tumour_ids_per_patient: bool
    dates_from: str | None
    date_order: str | None
    repeats: str | None


def read_clinical(
    table: Path | str | pd.DataFrame,
    *,
    expect: tuple[str, ...] = (),
    uses: Collection[str | None] | None = None,
    **layout: Unpack[Layout],
) -> pd.DataFrame:
    """Read a file, or a DataFrame, in which no column is required.

    Known columns get their known names, units and values. The others are left as they are, which
    from a file is text: `values.parse_covariate` types them, and `headers.find_column` finds them.
    `expect` and `uses` are as for `inspect_clinical`, and `attrs["warnings"]` is for the user to see.
    """
    return _accepted(*inspect_clinical(load(table, layout, expect), layout, COHORT_ONLY, expect, uses))


def reread_clinical(frame: pd.DataFrame) -> pd.DataFrame:
    """`read_clinical` for a frame made from one that was read before: its numbers are taken as they are."""
    measured = [name for name in frame.columns if name in COLUMNS and COLUMNS[name].units]
    layout: Layout = {"columns": {name: {"unit": COLUMNS[name].unit} for name in measured}}
    return _accepted(*inspect_clinical(frame.rename(columns=str), layout, COHORT_ONLY, read_before=True))


def _accepted(frame: pd.DataFrame, problems: list[Problem]) -> pd.DataFrame:
    refuse(frame.attrs["source"], problems)
    return frame


def load(
    table: Path | str | pd.DataFrame, layout: Mapping[str, Any], expect: tuple[str, ...] = ()
) -> pd.DataFrame:
    """A file as text, or a DataFrame as it is, with repeated rows merged as `table.repeats` says."""
    if isinstance(table, pd.DataFrame):
        cells = table.rename(columns=str)
    else:
        mapped = [source.header for source in as_sources(layout.get("columns")).values() if source]
        cells = read_table(
            table, sheet=layout.get("sheet"), encoding=layout.get("encoding"), expect=(*expect, *mapped)
        )
    sources = find_sources(list(cells.columns), layout.get("columns"))[0]
    return merge_repeats(cells, sources, layout.get("repeats"))


def inspect_clinical(
    table: pd.DataFrame,
    layout: Layout,
    lenient: tuple[str, ...] = (),
    expect: Collection[str] = (),
    uses: Collection[str | None] | None = None,
    read_before: bool = False,
) -> tuple[pd.DataFrame, list[Problem]]:
    """The typed table, in which cells that are not understood are empty, and all that is wrong with it.

    Only a column in use can have an error. Those are the columns in `expect` and in `uses`, with the inputs
    of any staging system among them; if `uses` is None, all known columns too. Any other known column with
    a fault is set aside as `<header> (as typed)`. A `lenient` one keeps its name, and stays as typed.
    """
    inspection = TableInspection(table, layout.get("columns"), expect, uses, read_before)
    inspection.find_patient()
    if start := layout.get("dates_from"):
        inspection.count_months(start, layout.get("date_order"))
    frame = inspection.typed(lenient)
    problems = list(dict.fromkeys(inspection.problems + _qualify_ids(frame, layout)))
    frame.attrs = {
        "source": table.attrs.get("source", "The table"),
        "headers": table.attrs.get("headers", {}) | inspection.headers,
        "warnings": [*table.attrs.get("warnings", ()), *(str(p) for p in problems if p.warning)],
    }
    return frame, problems


def qualified(ids: pd.Series, owners: pd.Series) -> pd.Series:
    """Ids as `owner:id`, unless they all already name their owner, as in a table that we wrote."""
    known = ids.notna() & owners.notna()
    pairs = list(zip(ids[known], owners[known], strict=True))
    if all(f"{name}:".startswith(f"{owner}:") for name, owner in pairs):
        return ids
    result = ids.copy()
    result[known] = [f"{owner}:{name}" for name, owner in pairs]
    return result


def _qualify_ids(frame: pd.DataFrame, layout: Layout) -> list[Problem]:
    """Make ids that count only within a centre, or within a patient, unique in the table."""
    centre = "centre" if layout.get("ids_per_centre") else None
    per_patient = bool(layout.get("tumour_ids_per_patient")) and "patient_id" in frame
    owners = {"patient_id": centre, "tumour_id": "patient_id" if per_patient else centre}
    problems: list[Problem] = []
    for name, owner in owners.items():
        if name in frame and owner:
            cells = frame.get(owner, pd.Series(None, frame.index, object))
            frame[name] = qualified(frame[name], cells)
            if owner == "centre" and cells.hasnans and not problems:
                cause = "The centre is missing, but table.ids_per_centre says that ids count within a centre."
                problems.append(
                    Problem(cause, "Fill in the centre.", tuple(frame.index[cells.isna()]), owner)
                )
    return problems
