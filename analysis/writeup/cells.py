"""Turning a table of numbers into one that people read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from string import ascii_lowercase
from typing import Any

import pandas as pd

from analysis import text
from analysis.report import Section
from analysis.sample import Sample

Cell = Callable[[Any], object]
AS_RECORDED = "This section takes the outcome as recorded and ignores censoring. No claim rests on it."


def show(
    section: Section,
    table: pd.DataFrame,
    columns: Mapping[str, Cell],
    caption: str,
    name: str | None = None,
    paper: str = "",
) -> None:
    """A column for each function of a row. The rows' notes become footnotes. ``name`` is the CSV to link."""
    rows = list(table.itertuples(index=False))
    notes = [getattr(row, "note", "") for row in rows]
    marks = {note: _mark(index) for index, note in enumerate(dict.fromkeys(filter(None, notes)))}
    shown = pd.DataFrame(
        {header: [cell(row) for row in rows] for header, cell in columns.items()}, dtype=object
    )
    if marks:
        shown["Note"] = [marks.get(note, "") for note in notes]
    footnotes = " ".join(f"({mark}) {note}" for note, mark in marks.items())
    section.table(shown, caption, link=name and f"{name}.csv", note=footnotes, paper=paper)


def _mark(index: int) -> str:
    """a to z, then aa to zz, and so on."""
    rounds, letter = divmod(index, len(ascii_lowercase))
    return ascii_lowercase[letter] * (1 + rounds)


def ignores_censoring(sample: Sample) -> str:
    """To end the caption of an analysis of the outcome as recorded."""
    return " Censoring is ignored." * sample.timed


def counted(events: float, n: float) -> str:
    return f"{int(events):,}/{int(n):,}"


def counts(row: Any) -> str:
    return counted(row.events, row.n)


def area(row: Any, prefix: str = "") -> str:
    return text.interval(*(getattr(row, prefix + name) for name in ("auc", "low", "high")))


def estimate(row: Any) -> str:
    """A measure, or with ``against`` a difference in it."""
    return text.interval(row.estimate, row.ci_low, row.ci_high, signed=bool(row.against))


def difference(row: Any) -> str:
    return text.interval(row.difference, row.ci_low, row.ci_high, 3, signed=True)


def rate(name: str, digits: int = 0) -> Cell:
    def shown(row: Any) -> str:
        value, low, high = (getattr(row, name + part) for part in ("", "_low", "_high"))
        return text.percent_interval(value, low, high, digits)

    return shown


def number(place: int) -> Cell:
    """By position, as a column that is named after a user's need not be an identifier."""
    return lambda row: text.number(row[place])


def p(name: str = "p") -> Cell:
    return lambda row: text.p_value(getattr(row, name))


def labelled(sample: Sample, name: str = "predictor") -> Cell:
    return lambda row: sample.label(getattr(row, name))


def level(value: object) -> str:
    return str(value).replace("very_high", "very high")


def within(sample: Sample) -> str:
    """`` within centres and folds`` or nothing."""
    return f" within {text.listing(f'{noun}s' for noun in sample.within)}" if sample.strata else ""


def adjustment(sample: Sample, timed: bool = False) -> str:
    """``, adjusted for centre`` or nothing."""
    return (
        f", {'stratified by' if timed else 'adjusted for'} {text.listing(sample.strata)}"
        if sample.strata
        else ""
    )


def model(sample: Sample, timed: bool) -> str:
    """Such as ``Cox regression, stratified by centre``."""
    if timed or not sample.sets:
        return f"{'Cox' if timed else 'logistic'} regression{adjustment(sample, timed)}"
    others = text.listing(sample.strata_beside([sample.sets]))
    within_sets = f" within {sample.within[sample.strata.index(sample.sets)]}s"
    return f"conditional logistic regression{within_sets}" + f", adjusted for {others}" * bool(others)


def scale(sample: Sample) -> str:
    """What a step in the score is measured in, if not in the score's own units."""
    if sample.raw == sample.plan.score:
        return ""
    return " (as a probability)" if sample.plan.probability else " (as a rank from 0 to 1 in its fold)"


def by_measure(sample: Sample, table: pd.DataFrame) -> pd.DataFrame:
    """A table of groups; with times, with the C-index in the AUC's columns."""
    names = {"auc": "c_index", "auc_n": "c_n", "auc_events": "c_events", "low": "c_low", "high": "c_high"}
    return (
        table.assign(note=table["c_note"], **{a: table[c] for a, c in names.items()})
        if sample.timed
        else table
    )
