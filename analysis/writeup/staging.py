"""The sections that validation studies of staging report: its marks, the gain, imputation and study size."""

from __future__ import annotations

import math
from typing import Any

import pandas as pd

from analysis import text
from analysis.comparison import Comparison
from analysis.regression import ratios
from analysis.report import Section
from analysis.sample import Sample
from analysis.tables.models import readable_step
from analysis.writeup import cells


def _band(low: float, high: float) -> str:
    if low == 0 or high == 1:
        return f"under {100 * high:g}%" if low == 0 else f"{100 * low:g}% or more"
    return f"{100 * low:g}% to {100 * high:g}%"


def _reclassification(section: Section, sample: Sample, name: str, table: pd.DataFrame) -> None:
    label, horizon = sample.label(name), table["horizon"].iloc[0]
    grid: dict[str, dict[str, str]] = {}
    for row in table.itertuples():
        before = _band(row.alone_from, row.alone_to)
        cell = cells.counts(row) + ("" if math.isnan(row.risk) else f" ({text.percent(row.risk)})")
        grid.setdefault(before, {f"Risk from {label}": before})[
            f"With the score: {_band(row.combined_from, row.combined_to)}"
        ] = cell
    by = "" if math.isnan(horizon) else f" by {horizon:g}"
    caption = f"Events/n, and the observed risk{by}, in each pair of bands of the predicted risk."
    inner = section.details(f"Reclassification from {label}")
    inner.table(pd.DataFrame(grid.values()), caption, link="reclassification.csv")


def add_gain(section: Section, comparison: Comparison) -> None:
    sample, tables, measure = (
        comparison.sample.population,
        comparison.tables,
        comparison.discrimination.measure,
    )
    if "gain" not in tables:
        return
    columns: dict[str, cells.Cell] = {
        "Comparator": cells.labelled(sample, "against"),
        "Events/n": cells.counts,
        f"{measure} alone": lambda row: text.number(row.alone),
        "With the score": lambda row: text.number(row.combined),
        "Gain (95% CI)": lambda row: text.interval(row.gain, row.ci_low, row.ci_high, 3, signed=True),
    }
    if "nri_events" in tables["gain"]:
        columns["Events moved up, net"] = lambda row: text.number(row.nri_events, signed=True)
        columns["Others moved down, net"] = lambda row: text.number(row.nri_others, signed=True)
    caption = (
        f"Each model's {measure}{cells.within(sample)}, in rows that it was not fitted to. The interval is "
        "approximate: whether the score adds anything is tested by the regression."
    )
    cells.show(section, tables["gain"], columns, caption, "gain")
    for name, table in (
        tables["reclassification"].groupby("against", sort=False) if "reclassification" in tables else ()
    ):
        _reclassification(section, sample, name, table)


def add_criteria(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample.population, comparison.tables
    if "stage_criteria" not in tables:
        return
    section.paragraph(
        "Distinctiveness is whether the outcome differs between stages. Homogeneity is the share of events "
        "in the low stages, which should be small. Monotonicity is the share in the high stages, which "
        "should be large, with a risk that rises at each step."
    )
    columns: dict[str, cells.Cell] = {
        "System": cells.labelled(sample),
        "High from": lambda row: cells.level(row.high_from),
        "Events/n": cells.counts,
        "Distinctiveness: chi-squared": lambda row: text.number(row.distinctiveness, 1),
        "p": cells.p(),
        "Homogeneity": cells.rate("homogeneity"),
        "Monotonicity": cells.rate("monotonicity"),
        "Rises at each step": lambda row: row.rises,
    }
    caption = f"With 95% intervals. The likelihood-ratio tests are from {cells.model(sample, sample.timed)}."
    cells.show(section, tables["stage_criteria"], columns, caption, "stage_criteria")
    columns = {
        "Stage": lambda row: f"{sample.label(row.predictor)}: {cells.level(row.level)}",
        "Events/n": cells.counts,
        "With the event": cells.rate("risk", 1),
        "Share of all events": cells.rate("share_of_events"),
        f"{'Hazard' if sample.timed else 'Odds'} ratio": lambda row: (
            "reference"
            if row.ratio == 1 and math.isnan(row.ratio_low)
            else text.ratio_interval(row.ratio, row.ratio_low, row.ratio_high)
        ),
    }
    caption = "With 95% intervals." + " Only the ratios allow for censoring." * sample.timed
    cells.show(section.details("Stage by stage"), tables["stage_risks"], columns, caption, "stage_risks")


def add_imputed(section: Section, comparison: Comparison) -> None:
    sample, measure = comparison.sample, comparison.discrimination.measure
    if (table := comparison.tables.get("imputed")) is None:
        return
    step = readable_step(sample.rows[sample.plan.score])
    names = {"comparator": f"Its {measure}", "difference": "The score's lead"}
    names["log_ratio"] = f"The score's {'hazard' if sample.timed else 'odds'} ratio beside it, per {step:g}"

    def estimate(row: Any) -> str:
        values = row.estimate, row.ci_low, row.ci_high
        if row.measure == "log_ratio":
            return text.ratio_interval(*ratios([step * value for value in values]))
        return (
            text.interval(*values, 3, signed=True) if row.measure == "difference" else text.interval(*values)
        )

    columns: dict[str, cells.Cell] = {
        "Comparator": cells.labelled(sample, "against"),
        "Measure": lambda row: names[row.measure],
        "Events/n": cells.counts,
        "Rows that vary": lambda row: row.imputed_rows,
        "Estimate (95% CI)": estimate,
        "p": lambda row: "" if row.measure == "comparator" else text.p_value(row.p),
        "Missing information": lambda row: text.percent(row.missing_information),
    }
    caption = (
        f"A sensitivity analysis over {sample.plan.imputations} imputations, which assumes that findings are "
        "missing at random. A finding that no row has cannot be imputed, and its stages stay at the low end."
    )
    cells.show(section, table, columns, caption, "imputed")


def add_size(section: Section, comparison: Comparison) -> None:
    if (table := comparison.tables.get("sample_size")) is None:
        return

    def needed(events: float, n: float) -> str:
        return cells.counted(events, n) if n > 0 else text.UNDEFINED

    columns: dict[str, cells.Cell] = {
        "Against": cells.labelled(comparison.sample, "against"),
        "Events/n here": cells.counts,
        "Difference seen": lambda row: text.number(row.difference, 3, signed=True),
        "Events/n to show it": lambda row: needed(row.events_needed, row.n_needed),
        "Parameters with the score": lambda row: row.parameters,
        "Events/n to fit them (Riley)": lambda row: needed(row.riley_events, row.riley_n),
    }
    caption = (
        "For planning another study like this one, with 80% power at Holm's strictest level. The difference "
        "seen is itself uncertain. Riley's size keeps the overfitting of score and stage together small."
    )
    cells.show(section, table, columns, caption, "sample_size")
