"""The table of a grading study's test slides, by their level."""

from typing import Any

import pandas as pd

from analysis import text
from analysis.planning.roles import LABELS
from analysis.report import Section
from cohorts.outcome import Outcome


def add_baseline(section: Section, table: pd.DataFrame, outcome: Outcome) -> None:
    slides = table[table.variable == "slides"].set_index("level").n
    levels, rows = [level for level in outcome.levels if level in slides], []
    for variable, own in table.groupby("variable", sort=False):
        label = LABELS.get(
            variable, variable.capitalize() if variable in ("slides", "patients") else variable
        )
        if (own.value != "").any():
            rows.append([label, *[""] * len(levels)])
        for value, by_level in own.groupby("value", sort=False):
            cells = {row.level: _cell(row, slides[row.level]) for row in by_level.itertuples()}
            rows.append([f"\N{EM SPACE}{value}" if value else label, *map(cells.get, levels)])
    section.table(
        pd.DataFrame(rows, columns=["Variable", *levels]),
        f"The test slides by {outcome.name}: count (share), or median (quartiles) where known.",
        name="baseline",
        data=table,
        paper="Baseline characteristics",
    )


def _cell(row: Any, slides: int) -> str:
    if row.value:
        return f"{row.n:,} ({text.percent(row.n / slides)})"
    if pd.isna(row.median):
        return f"{row.n:,}" if row.n else text.MISSING
    return text.spread(row.median, row.q1, row.q3)
