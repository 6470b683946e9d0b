"""Reading the columns of a study's outcome, whichever the user names, and under the user's own levels."""

import re
from collections.abc import Mapping

import pandas as pd

from cohorts.cells import translated, type_column
from cohorts.cohort import disagreements
from cohorts.errors import InputError
from cohorts.headers import (
    ColumnMap,
    Source,
    entry_setting,
    find_column,
    find_sources,
    own_name,
    stem_and_unit,
)
from cohorts.numerals import read_numbers
from cohorts.outcome import GRADE, METASTASIS, Outcome
from cohorts.problems import Problem, quoted
from cohorts.schema import COLUMNS, DURATIONS
from cohorts.texts import NotUnderstood, as_text, convert, is_unknown, value_key
from cohorts.values import competing_deaths, parse_yes_no

IN_MONTHS = " in months"
MOST_MONTHS = COLUMNS["followup_months"].usual[1]
# Staging counts these with poor. As an outcome they are a level of their own, which only the user may merge.
FOURTH_GRADE = re.compile(r"\b(g|grade)\W?(4|iv)\b|undifferentiated|anaplastic", re.IGNORECASE)
Columns = tuple[dict[str, pd.Series], list[Problem]]


def months_name(column: str) -> str:
    """The name of a time once it is in months: the user's own, unless that states another unit."""
    return column if stem_and_unit(column)[1] in (None, "months") else column + IN_MONTHS


def read_months(cells: pd.Series) -> tuple[pd.Series, list[Problem]]:
    """A time in months, from the unit that its cells or else its header state."""
    unit = "months" if cells.name in COLUMNS else stem_and_unit(str(cells.name))[1]
    return read_numbers(cells, DURATIONS, unit if unit in DURATIONS else "months")


def take_levels(table: pd.DataFrame, outcome: Outcome, columns: ColumnMap | None) -> Columns:
    """The outcome's levels, from the table as typed. Its cells are emptied, so nothing else reads them."""
    sources = find_sources(list(table.columns), columns)[0]
    if outcome == GRADE and GRADE.name not in sources:
        return {}, []
    header = sources[outcome.name].header if outcome.name in sources else find_column(table, outcome.name)
    key, source = next(
        ((k, s) for k, s in sources.items() if s.header == header), (own_name(header), Source(header))
    )
    cells = translated(table[header], source).rename(header)
    table[header] = ""
    texts = [text for text in as_text(cells).unique() if not is_unknown(text)]
    if not outcome.levels:
        remedy = (
            "Name them with --levels A,B,C if they have an order, best first, or else with --classes A,B,C."
        )
        return {}, [Problem(f"It holds {quoted(sorted(texts), 20)}.", remedy, (), header)]
    level_of = {value_key(level): level for level in outcome.levels}
    level_of = _synonyms(texts, outcome, key) | level_of

    def level(text: str) -> str:
        if value_key(text) not in level_of:
            merge = entry_setting(key, source, values={text: outcome.levels[-1]})
            listed = "--classes" if outcome.kind == "classes" else "--levels"
            remedy = f"Correct it, list it in {listed}, or say which it counts as, such as with {merge}."
            raise NotUnderstood(f"is not one of {', '.join(outcome.levels)}", remedy)
        return level_of[value_key(text)]

    values, problems = convert(cells, level)
    return {outcome.name: values}, problems


def _synonyms(texts: list[str], outcome: Outcome, known: str) -> dict[str, str]:
    """The levels of those texts that a known column spells in several ways, such as G1 for well."""
    if known not in COLUMNS or COLUMNS[known].kind not in ("choice", "event"):
        return {}

    def meanings(names: list[str]) -> Mapping[str, object]:
        names = [name for name in names if not FOURTH_GRADE.search(name)]
        typed = type_column(pd.Series(names, dtype=object), COLUMNS[known], Source(known))[0]
        return {name: value for name, value in zip(names, typed, strict=True) if pd.notna(value)}

    of_levels = meanings(list(outcome.levels))
    levels = {meaning: level for level, meaning in of_levels.items()}
    if len(levels) < len(of_levels):  # the user tells apart what the known column does not
        return {}
    return {
        value_key(text): levels[meaning] for text, meaning in meanings(texts).items() if meaning in levels
    }


def take_event(rows: pd.DataFrame, outcome: Outcome, headers: Mapping[str, str]) -> Columns:
    """The event as 0 or 1, and any time in months, from typed rows. Their columns are emptied."""
    found: dict[str, pd.Series] = {}
    source = _column(rows, outcome.name, headers)
    try:
        found[outcome.name] = parse_yes_no(rows[source])
    except InputError as error:
        remedy = "If it has levels or classes, use the task grade with --levels or --classes."
        return {}, [
            Problem(
                f"The outcome of a risk study is yes or no. {str(error).removeprefix('The table')}", remedy
            )
        ]
    if (
        source not in COLUMNS
        and (deaths := competing_deaths(rows[source])) is not None
        and rows.died.isna().all()
    ):
        rows["died"] = deaths
    taken = [source]
    problems: list[Problem] = []
    if outcome.time:
        taken.append(_column(rows, outcome.time, headers))
        found[outcome.time], problems = _months(
            rows, taken[1], found[outcome.name], source == METASTASIS.name
        )
    for name, values in found.items():
        for tumour, cells in disagreements(rows[["tumour_id"]].assign(value=values), "tumour_id", "value"):
            cause = f"The slides of tumour {tumour!r} disagree: {quoted(cells.unique())}."
            remedy = "Correct the cells or, if these are different tumours, give each its own tumour_id."
            problems += [] if name in COLUMNS else [Problem(cause, remedy, tuple(cells.index), name)]
    for name in set(taken) - set(found):
        rows[name] = rows[name].mask(pd.Series(True, rows.index))
    return found, problems


def _column(rows: pd.DataFrame, name: str, headers: Mapping[str, str]) -> str:
    """The typed column that a user means. Reading may have given it a known name."""
    typed = rows.iloc[:0].copy()
    typed.attrs = {"headers": dict(headers)}
    return find_column(typed, name if name in rows else name.removesuffix(IN_MONTHS))


def _months(
    rows: pd.DataFrame, column: str, event: pd.Series, metastasis: bool
) -> tuple[pd.Series, list[Problem]]:
    onset, contact = rows["months_to_metastasis"], rows["followup_months"]
    problems: list[Problem] = []
    if metastasis and column in (onset.name, contact.name) and onset.notna().any() and contact.notna().any():
        # Neither will do alone: one lacks the censored tumours, and the other overshoots the events.
        months = onset.where(rows.tumour_id.isin(rows.tumour_id[event.isin([1])]), contact)
    else:
        months, problems = read_months(rows[column])
    if negative := tuple(rows.index[months < 0]):
        problems.append(
            Problem("A time is negative.", "Correct it, or empty it if it is unknown.", negative, column)
        )
    if months.notna().any() and months.median() > MOST_MONTHS:
        cause = f"The median is {months.median():g}, which is too long for months."
        problems.append(Problem(cause, "Put the unit in the header, such as `time (days)`.", (), column))
    if event.isin([0]).any() and months[event.isin([0])].isna().all():
        cause = "It is empty wherever there is no event."
        problems.append(Problem(cause, "Those rows need the months to the last contact.", (), column))
    return months, problems
