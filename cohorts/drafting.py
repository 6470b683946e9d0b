"""A first `columns:` map for a user's table, with a question wherever it had to guess."""

from dataclasses import dataclass, replace

import pandas as pd

from cohorts.cells import likely_unit, type_column
from cohorts.headers import ColumnMap, Source, as_sources, find_sources, guess_columns, stem_and_unit
from cohorts.measurements import read_measurements
from cohorts.problems import quoted
from cohorts.schema import COLUMNS, LENGTHS, Column, allowed
from cohorts.texts import is_unknown


@dataclass(frozen=True)
class Entry:
    """One line of the map. A `source` of None sets a header aside; an inactive entry is only offered."""

    name: str
    source: Source | None
    question: str = ""
    active: bool = True
    untranslated: tuple[str, ...] = ()


def draft_columns(table: pd.DataFrame, columns: ColumnMap | None = None) -> list[Entry]:
    """Entries for a table of text. What `columns` states is kept, under the header as the table spells it."""
    stated = as_sources(columns)
    sources = find_sources(list(table.columns), columns)[0]
    taken = {source.header for source in sources.values()}
    guesses = guess_columns([header for header in table.columns if header not in taken])
    stated = {name: source for name, source in stated.items() if source is None or name in sources}
    entries = {name: Entry(name, source and sources[name]) for name, source in stated.items()}
    for name, column in COLUMNS.items():
        if name not in stated and (name in sources or name in guesses):
            header = sources[name].header if name in sources else guesses[name]
            entries[name] = _entry(table[header], column, guessed=name not in sources)
    grade = entries.get("grade")
    if grade and grade.source and "diameter_mm" in entries and "differentiation" not in entries:
        header = grade.source.header
        fits = not type_column(table[header], COLUMNS["differentiation"], grade.source)[1]
        question = f"Is {header!r} also the tumour's differentiation, for staging?"
        entries["differentiation"] = Entry("differentiation", grade.source, question, active=fits)
    return [entries[name] for name in dict.fromkeys([*COLUMNS, *entries]) if name in entries]


def _entry(cells: pd.Series, column: Column, guessed: bool) -> Entry:
    header = str(cells.name)
    question = f"Is {header!r} the {column.name}?" if guessed else ""
    entry = Entry(column.name, Source(header), question)
    if column.kind == "number":
        return _with_unit(entry, cells, column) if guessed else entry
    values, problems = type_column(cells, column, Source(header))
    if not problems:
        return entry
    strange = tuple(text for text in cells[values.isna()].unique() if not is_unknown(text))
    question = f"{question} {header!r} holds {quoted(strange)}. Translate into {allowed(column)}.".strip()
    if column.name == "site" and not guessed and values.isna().all():
        advice = f"{header!r} holds no known body site. If it is the hospital, write `centre: {header}`."
        return Entry("site", None, advice)
    return replace(entry, question=question, active=not guessed, untranslated=strange)


def _with_unit(entry: Entry, cells: pd.Series, column: Column) -> Entry:
    header, stated = str(cells.name), stem_and_unit(str(cells.name))[1]
    numbers, _, problems = read_measurements(cells, column, None)
    median = numbers[numbers > 0].median() if (numbers > 0).any() else None
    if problems or median is None:
        return replace(entry, question=f"{entry.question} Not all of it is numbers.", active=False)
    if stated or not column.units:
        return entry
    unit = likely_unit(column, median)
    # Sizes in mm and in cm lie far apart, and times in months and in years do not.
    sure = unit is not None and column.units == LENGTHS and column.usual[0] > 0
    unit = unit or column.unit
    question = f"{entry.question} Is it in {unit}? It states no unit, and its median is {median:g}."
    return Entry(entry.name, Source(header, unit), question, active=sure)


def needed(entries: list[Entry]) -> list[Entry]:
    """Without the entries that only say that a column has its own name."""
    return [entry for entry in entries if entry != Entry(entry.name, Source(entry.name))]


def headers_of(entries: list[Entry]) -> dict[str, str]:
    """The header of each known column that the entries take from the table."""
    return {entry.name: entry.source.header for entry in entries if entry.source and entry.active}
