"""Any table with clinical columns: the known ones under their own names, typed and checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from cohorts.headers import ColumnMap, Source, as_sources, find_sources, known_column, stem_and_unit
from cohorts.problems import Problem, refuse
from cohorts.schema import COLUMNS, Column, allowed
from cohorts.stages import SYSTEMS
from cohorts.tables import read_table
from cohorts.values import (
    NotUnderstood,
    Parsed,
    as_text,
    convert,
    parse_labels,
    read_choices,
    read_numbers,
    value_key,
)

# Conversion must not push 0.7 cm across a boundary at 7 mm.
DECIMALS = 9
FEWEST_TO_JUDGE_UNIT = 3
# Only a cohort needs these to be ours. Another study's `grade` of 1 to 3 is a covariate like any other.
COHORT_ONLY = ("grade", "mpp", "eligible", "annotation_complete")


class Layout(TypedDict, total=False):
    """How to read a table. These are the `columns` and `table` settings."""

    columns: ColumnMap | None
    sheet: str | None
    encoding: str | None
    ids_per_centre: bool
    tumour_ids_per_patient: bool


def read_clinical(
    table: Path | str | pd.DataFrame, *, expect: tuple[str, ...] = (), **layout: Unpack[Layout]
) -> pd.DataFrame:
    """Read a file, or a DataFrame, in which no column is required.

    Known columns get their known names, units and values. The others are left as they are, which
    from a file is text: `values.parse_covariate` types them, and `headers.find_column` finds them.
    """
    frame, problems = inspect_clinical(load(table, layout, expect), layout, lenient=COHORT_ONLY)
    refuse(frame.attrs["source"], problems)
    return frame


def reread_clinical(frame: pd.DataFrame) -> pd.DataFrame:
    """`read_clinical` for a frame made from one that was read before: its units are not questioned again."""
    measured = [name for name in frame.columns if name in COLUMNS and COLUMNS[name].units]
    return read_clinical(frame, columns={name: {"unit": COLUMNS[name].unit} for name in measured})


def load(
    table: Path | str | pd.DataFrame, layout: Mapping[str, Any], expect: tuple[str, ...] = ()
) -> pd.DataFrame:
    """A file as text, or a DataFrame as it is."""
    if isinstance(table, pd.DataFrame):
        return table.rename(columns=str)
    mapped = [source.header for source in as_sources(layout.get("columns")).values() if source]
    return read_table(
        table, sheet=layout.get("sheet"), encoding=layout.get("encoding"), expect=(*expect, *mapped)
    )


def inspect_clinical(
    table: pd.DataFrame, layout: Layout, lenient: tuple[str, ...] = ()
) -> tuple[pd.DataFrame, list[Problem]]:
    """The typed table, in which cells that are not understood are empty, and all that is wrong with it."""
    sources, problems = find_sources(list(table.columns), layout.get("columns"))
    typed: dict[str, pd.Series] = {}
    for header in table.columns:
        names = [name for name, source in sources.items() if source.header == header]
        for name in names:
            typed[name], found = type_column(table[header], COLUMNS[name], sources[name])
            if found and name in lenient:
                typed[name], found = _none_if_empty(table[header]), []
            problems += found
        if not names:
            # Renamed, so that it is not taken for the known column when this frame is read again.
            set_aside = header in COLUMNS or known_column(header) not in (None, *sources)
            typed[f"{header} (as typed)" if set_aside else header] = _none_if_empty(table[header])
    frame = pd.DataFrame(typed, index=table.index)
    problems += _qualify_ids(frame, layout)
    frame.attrs = {
        "source": table.attrs.get("source", "The table"),
        "headers": table.attrs.get("headers", {})
        | {name: s.header for name, s in sources.items() if s.header != name},
    }
    return frame, problems


def _none_if_empty(cells: pd.Series) -> pd.Series:
    return cells.where(cells != "", None) if cells.dtype == object and not cells.hasnans else cells


def type_column(cells: pd.Series, column: Column, source: Source) -> Parsed:
    """One known column: ids and choices as text or None, numbers as floats, events Int64, flags boolean."""
    if source.values:
        codes = {value_key(str(code)): value for code, value in source.values.items()}
        texts = as_text(cells)
        cells = texts.map({text: codes.get(value_key(text), text) for text in texts.unique()})
    if column.kind in ("text", "path"):
        return parse_labels(cells) if column.name == "centre" else _none_if_empty(as_text(cells)), []
    if column.kind == "number":
        return _measurements(cells, column, source)
    remedy = (
        f"Correct it, empty it if it is unknown, or translate it under columns.{column.name}.values. "
        f"If the column means something else, use --set columns.{column.name}=null."
    )
    if column.kind == "stage":
        return convert(cells, lambda text: _stage(text, column, remedy))
    values, problems = read_choices(cells, column.choices, remedy)
    if column.kind != "choice":
        values = values.map({"yes": 1, "no": 0}).astype("Int64" if column.kind == "event" else "boolean")
    return values, problems


def _stage(text: str, column: Column, remedy: str) -> str:
    if stage := SYSTEMS[column.name].understand(value_key(text) if text[0].isdigit() else text):
        return stage
    raise NotUnderstood(f"is not one of {allowed(column)}, or a range of them", remedy)


def _measurements(cells: pd.Series, column: Column, source: Source) -> Parsed:
    unit = source.unit or stem_and_unit(source.header)[1]
    unit = unit if unit in column.units else column.unit
    values, problems = read_numbers(cells, column.units, unit)
    values = values.round(DECIMALS) if column.units else values
    if column.name == "nerve_diameter_mm":
        values = values.mask(values == 0)  # how many tables say "no nerve"
    known = values[values > 0]
    usual = len(known) < FEWEST_TO_JUDGE_UNIT or column.usual[0] <= known.median() <= column.usual[1]
    if not usual and not source.unit:
        return values, [*problems, _unit_problem(column, source.header, str(unit), known.median())]
    outside = (values < column.limits[0]) | (values > column.limits[1]) | ((values == 0) & column.positive)
    if outside.any():
        cause = f"{as_text(cells[outside]).iloc[0]!r} is not {allowed(column)}."
        remedy = "Correct it. Leave an unknown value empty, with no code such as 0, -1 or 999."
        problems.append(Problem(cause, remedy, tuple(values.index[outside]), source.header))
    return values.mask(outside), problems


def likely_unit(column: Column, typed_median: float) -> str | None:
    """The first unit in which a column's median would be usual."""
    low, high = column.usual
    return next((unit for unit, factor in column.units.items() if low <= typed_median * factor <= high), None)


def _unit_problem(column: Column, header: str, unit: str, median: float) -> Problem:
    typed = median / column.units[unit]
    other = likely_unit(column, typed)
    words = {"cm": "centimetres", "mm": "millimetres", "um": "microns"}
    looks = f"looks like {words.get(other, other)}" if other else "is unusual"
    options = f"=UNIT ({', '.join(column.units)})"
    return Problem(
        f"The median is {typed:g}, which {looks}, but the column is read as {words.get(unit, unit)}.",
        f"State the unit with --set columns.{column.name}.unit{options}.",
        column=header,
    )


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
