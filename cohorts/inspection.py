"""Typing each column of a table, and deciding which of its faults stop a run."""

import re
from collections.abc import Collection
from dataclasses import replace

import pandas as pd

from cohorts.bounds import SUFFIX, measurement_ends
from cohorts.cells import Typed, find_codes, none_if_empty, translated, type_cells
from cohorts.codes import CODE_TEXTS, CODES
from cohorts.dates import holds_dates, months_since
from cohorts.headers import (
    CONVERTED_TABLE,
    MAPPABLE,
    ColumnMap,
    Source,
    as_sources,
    find_sources,
    header_key,
    is_id,
    known_column,
    matching_headers,
    own_name,
)
from cohorts.numerals import read_numbers
from cohorts.problems import Problem, quoted, setting
from cohorts.repeats import copied_rows, patient_header, without_differences
from cohorts.schema import COLUMNS, DURATIONS
from cohorts.uses import columns_in_use, unused_contradictions

# Other studies give these headers to other things: a `site` may be a hospital, and a `subtype` an organ's.
SHARED_HEADERS = ("site", "subtype", "ajcc8", "uicc8", "nccn")


class TableInspection:
    """One table on its way to being typed. `problems` and `headers` grow with each step."""

    def __init__(
        self,
        table: pd.DataFrame,
        columns: ColumnMap | None,
        expect: Collection[str],
        uses: Collection[str | None] | None,
        read_before: bool,
    ) -> None:
        self._table = table.copy(deep=False)
        self._table.attrs = {}  # pandas copies them at every step
        self._raw = not (read_before or CONVERTED_TABLE.issubset(table.columns))
        self._stated = as_sources(columns)
        self._sources, doubts = find_sources(list(table.columns), columns)
        self._in_use = columns_in_use(self._table, self._sources, expect, uses)
        # The faults of a header that are found before its cells are typed.
        self._faults = {header: [d for d in doubts if d.column == header] for header in table.columns}
        self.problems = [doubt for doubt in doubts if not doubt.column]
        # The header that each renamed column had.
        self.headers: dict[str, str] = {}
        for header in table.columns:
            cells, differences = without_differences(self._table[header])
            if differences:
                self._table[header] = cells
                self._faults[header] += differences

    def find_patient(self) -> None:
        """Take a `record_id`, or its like, for the patient, and warn of rows that are copies."""
        if not self._raw:
            return
        sources, files = self._sources, bool({"slide", "features"} & set(self._sources))
        if "patient_id" not in sources and "patient_id" not in self._stated:
            free = self._table.drop(columns=[source.header for source in sources.values()])
            if header := patient_header(free, needed=files):
                sources["patient_id"] = Source(header)
                remedy = "If another column is, name it with --set columns.patient_id=HEADER."
                self.problems.append(Problem(f"{header!r} is taken as the patient.", remedy, warning=True))
        if not (files or "tumour_id" in sources):
            patient = sources["patient_id"].header if "patient_id" in sources else None
            self.problems += copied_rows(self._table, patient)

    def count_months(self, start: str, order: str | None) -> None:
        """Turn dates into months since the column `start`, in the known times and in columns in use."""
        dated = [header for header in self._table.columns if self._raw and holds_dates(self._table[header])]
        if not dated:  # the study's setting, used on a table of scores
            return
        if len(starts := matching_headers(list(self._table.columns), start)) != 1:
            cause = f"The setting table.dates_from names {start!r}, which fits {len(starts)} headers."
            self.problems.append(Problem(cause, f"Name one of {quoted(dated, 20)}."))
            return
        for header, (months, faults) in months_since(self._table, starts[0], dated, order).items():
            if (name := known_column(f"{header} months")) and name not in self._stated:
                self._sources.setdefault(name, Source(header))
            times = [n for n in self._names(header) if n in COLUMNS and COLUMNS[n].units == DURATIONS]
            self._sources |= dict.fromkeys(times, Source(header, "months"))
            if times or header_key(header) in self._in_use:
                self._table[header] = months
                self._faults[header] += self._faults[starts[0]] + faults

    def typed(self, lenient: Collection[str]) -> pd.DataFrame:
        """The table with its known columns typed. One in `lenient` that has a fault stays as it is."""
        columns: dict[str, pd.Series] = {}
        implied: list[tuple[str, bool, str, pd.Series]] = []
        for header in self._table.columns:
            for name in [name for name in self._names(header) if name in MAPPABLE] or [""]:
                used = bool({name, header_key(header)} & self._in_use)
                found, problems = (
                    self._known(header, name, used, lenient) if name else self._own(header, used)
                )
                (key, values), *others = found.items()
                columns[key] = values
                implied += [(header, used, *other) for other in others]
                self.headers |= {key: header} if key != header else {}
                self.problems += problems
        frame = pd.DataFrame(columns, index=self._table.index)
        for header, used, name, values in implied:
            self.problems += _add_implied(frame, header, name, values) * used
        for name, problem in unused_contradictions(frame, self._in_use).items():
            frame = frame.rename(columns={name: _as_typed(name)})
            self.problems.append(_set_aside(name, [problem]))
        return frame

    def _names(self, header: str) -> list[str]:
        return [name for name, source in self._sources.items() if source.header == header]

    def _known(self, header: str, name: str, used: bool, lenient: Collection[str]) -> Typed:
        cells = self._table[header]
        columns, problems = type_cells(cells, MAPPABLE[name], self._sources[name], codes=self._raw)
        problems = self._faults[header] + problems
        if problems and name in lenient:
            return {name: none_if_empty(cells)}, []
        if problems and (not used or (name not in self._stated and _is_foreign(cells, name, problems))):
            return {_as_typed(header): none_if_empty(cells)}, [_set_aside(name, problems)]
        return columns, problems

    def _own(self, header: str, used: bool) -> Typed:
        """One of the user's own columns: as typed, but for its translated values and codes for missing."""
        source = next(map(self._sources.__getitem__, self._names(header)), Source(header))
        cells = none_if_empty(translated(self._table[header], source))
        problems: list[Problem] = []
        if (
            self._raw
            and not is_id(header)
            and cells.isin(CODE_TEXTS if cells.dtype == object else CODES).any()
        ):
            coded, problems = find_codes(read_numbers(cells)[0], own_name(header), source)
            cells = cells.mask(coded, None) if problems else cells
        problems = self._faults[header] + problems if used else list(map(_as_warning, problems))
        # Renamed, so that it is not taken for the known column when this frame is read again.
        set_aside = header in COLUMNS or known_column(header) not in (None, *self._sources)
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
