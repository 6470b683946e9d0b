"""Any table with clinical columns: the known ones under their own names, typed and checked."""

import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, TypedDict, Unpack

import pandas as pd

from cohorts.bounds import SUFFIX, measurement_ends
from cohorts.cells import Typed, find_codes, none_if_empty, translated, type_cells, type_column
from cohorts.codes import CODE_TEXTS, CODES
from cohorts.dates import months_since
from cohorts.errors import InputError
from cohorts.headers import (
    CONVERTED_TABLE,
    MAPPABLE,
    ColumnMap,
    Source,
    as_sources,
    find_column,
    find_sources,
    header_key,
    is_id,
    known_column,
    own_name,
)
from cohorts.numerals import read_numbers
from cohorts.problems import Problem, quoted, refuse, setting
from cohorts.repeats import copied_rows, merge_repeats, patient_header, without_differences
from cohorts.schema import COLUMNS
from cohorts.tables import read_table
from cohorts.uses import columns_in_use, unused_contradictions

__all__ = [
    "Layout",
    "inspect_clinical",
    "load",
    "qualified",
    "read_clinical",
    "reread_clinical",
    "type_column",
]

# Only a cohort needs these to be ours. Another study's `grade` of 1 to 3 is a covariate like any other.
COHORT_ONLY = ("grade", "mpp", "eligible", "annotation_complete")
# Other studies give these headers to other things: a `site` may be a hospital, and a `subtype` an organ's.
SHARED_HEADERS = ("site", "subtype", "ajcc8", "uicc8", "nccn")


class Layout(TypedDict, total=False):
    """How to read a table. These are the `columns` and `table` settings."""

    columns: ColumnMap | None
    sheet: str | None
    encoding: str | None
    ids_per_centre: bool
    tumour_ids_per_patient: bool
    dates_from: str | None
    date_order: str | None
    repeats: str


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
    return merge_repeats(cells, sources, layout.get("repeats", "auto"))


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
    attrs, table = table.attrs, table.copy(deep=False)
    table.attrs = {}  # pandas copies them at every step
    read_before = read_before or CONVERTED_TABLE.issubset(table.columns)
    sources, doubts = find_sources(list(table.columns), layout.get("columns"))
    stated = as_sources(layout.get("columns"))
    problems = [doubt for doubt in doubts if not doubt.column]
    if not read_before:
        problems += _find_patient(table, sources, stated)
    faults = {header: [doubt for doubt in doubts if doubt.column == header] for header in table.columns}
    for header in table.columns:
        cells, differences = without_differences(table[header])
        if differences:
            table[header], faults[header] = cells, faults[header] + differences
    if (start := layout.get("dates_from")) and not read_before:
        problems += _count_months(table, start, layout.get("date_order"), sources, stated, faults)
    in_use = columns_in_use(table, sources, expect, uses)
    typed: dict[str, pd.Series] = {}
    implied: list[tuple[str, str, pd.Series]] = []
    headers = dict(attrs.get("headers", {}))
    for header in table.columns:
        names = [name for name, source in sources.items() if source.header == header]
        for name in [name for name in names if name in MAPPABLE] or [""]:
            source = sources[name or names[0]] if names else Source(header)
            columns, found = _read(table[header], name, source, sources, codes=not read_before)
            found = faults[header] + found
            used = bool({name, header_key(header)} & in_use)
            if found and name in lenient:
                columns, found = {name: none_if_empty(table[header])}, []
            elif (
                found
                and name
                and (not used or (name not in stated and _is_foreign(table[header], name, found)))
            ):
                columns, found = {_as_typed(header): none_if_empty(table[header])}, [_set_aside(name, found)]
            elif not used:
                found = [_as_warning(problem) for problem in found if problem not in faults[header]]
            (key, values), *others = columns.items()
            typed[key] = values
            implied += [(header, *other) for other in others]
            headers |= {key: header} if key != header else {}
            problems += found
    frame = pd.DataFrame(typed, index=table.index)
    for header, name, values in implied:
        problems += _add_implied(frame, header, name, values)
    for name, problem in unused_contradictions(frame, in_use).items():
        frame = frame.rename(columns={name: _as_typed(name)})
        problems.append(_set_aside(name, [problem]))
    problems = list(dict.fromkeys(problems + _qualify_ids(frame, layout)))
    warnings = [*attrs.get("warnings", ()), *(str(problem) for problem in problems if problem.warning)]
    frame.attrs = {"source": attrs.get("source", "The table"), "headers": headers, "warnings": warnings}
    return frame, problems


def _find_patient(
    table: pd.DataFrame, sources: dict[str, Source], stated: Mapping[str, Source | None]
) -> list[Problem]:
    """Add a `record_id`, or its like, to `sources` as the patient. Returns what the user must know."""
    notes, files = [], bool({"slide", "features"} & set(sources))
    if "patient_id" not in sources and "patient_id" not in stated:
        taken = [source.header for source in sources.values()]
        if header := patient_header(table.drop(columns=taken), needed=files):
            sources["patient_id"] = Source(header)
            remedy = "If another column is, name it with --set columns.patient_id=HEADER."
            notes.append(Problem(f"{header!r} is taken as the patient.", remedy, warning=True))
    patient = sources["patient_id"].header if "patient_id" in sources else None
    return notes + ([] if files or "tumour_id" in sources else copied_rows(table, patient))


def _count_months(
    table: pd.DataFrame,
    start: str,
    order: str | None,
    sources: dict[str, Source],
    stated: Mapping[str, Source | None],
    faults: dict[str, list[Problem]],
) -> list[Problem]:
    """Turn the dates of `table` into months, in place, and add the known times among them to `sources`."""
    try:
        start = find_column(table, start)
    except InputError:
        cause = f"The setting table.dates_from names {start!r}, which is not a header."
        return [Problem(cause, f"Name one of {quoted(table.columns, 20)}.")]
    for header, (months, problems) in months_since(table, start, order).items():
        table[header], faults[header] = months, faults[header] + faults[start] + problems
        name = known_column(f"{header} months")
        if name and name not in sources and name not in stated and COLUMNS[name].units:
            sources[name] = Source(header)
        for name, source in sources.items():
            if source.header == header and name in COLUMNS and "months" in COLUMNS[name].units:
                sources[name] = Source(header, "months")
    return []


def _read(cells: pd.Series, name: str, source: Source, sources: Collection[str], codes: bool) -> Typed:
    """A column as the known column `name`, or else as the user's own."""
    if name:
        return type_cells(cells, MAPPABLE[name], source, codes=codes)
    header = source.header
    problems: list[Problem] = []
    cells = none_if_empty(translated(cells, source))
    if codes and cells.isin(CODE_TEXTS if cells.dtype == object else CODES).any() and not is_id(header):
        coded, problems = find_codes(read_numbers(cells)[0], own_name(header), source)
        cells = cells.mask(coded, None) if problems else cells
    # Renamed, so that it is not taken for the known column when this frame is read again.
    set_aside = header in COLUMNS or known_column(header) not in (None, *sources)
    return {_as_typed(header) if set_aside else header: cells}, problems


def _as_typed(header: str) -> str:
    return f"{header} (as typed)"


def _as_warning(problem: Problem) -> Problem:
    return replace(problem, cause=f"{problem.cause} It counts as unknown.", warning=True)


def _is_foreign(cells: pd.Series, name: str, problems: list[Problem]) -> bool:
    """Whether a column under a shared header is mostly about something else."""
    strange = sum(len(problem.rows) for problem in problems)
    return name in SHARED_HEADERS and 2 * strange > none_if_empty(cells).count()


def _set_aside(name: str, problems: list[Problem]) -> Problem:
    """A warning in place of the faults of a column that is not read as `name`."""
    first = problems[0]
    hospital = f" If it is the hospital, use {setting('columns.centre', first.column)}." * (name == "site")
    cause = re.sub(" is not one of .*", " is not a known value.", first.cause)
    return Problem(cause, f"The column is not used as {name}.{hospital}", first.rows[:1], first.column, True)


def _add_implied(frame: pd.DataFrame, header: str, name: str, values: pd.Series) -> list[Problem]:
    """Fill the gaps of a column with what the column `header` says of it. The two must not disagree."""
    measured = name.removesuffix(SUFFIX)
    own = frame.get(name)
    if measured in MAPPABLE and MAPPABLE[measured].bounded:
        (low, high), (least, most) = (measurement_ends(f, measured) for f in (frame, values.to_frame(name)))
        clash = (high < least) | (low > most)
    else:
        clash = (values.isin(["yes", 1]) & frame.reindex(columns=[name])[name].isin(["none", 0])).to_numpy(
            bool
        )
    frame[name] = values if own is None else own.where(own.notna(), values)
    cause = f"The cell contradicts the column {measured}."
    return [Problem(cause, "Correct one of the two.", tuple(frame.index[clash]), header)] * bool(clash.any())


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
