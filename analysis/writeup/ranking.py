"""The sections on discrimination, calls, calibration and net benefit."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from analysis import plots, text
from analysis.auc import roc_points
from analysis.comparison import Comparison
from analysis.report import Section
from analysis.rows import Z
from analysis.style import shorten
from analysis.tables.calls import risk_column
from analysis.writeup import cells

_MOST_CURVES = 8
_OTHER_ENDS = ("high", "determined")
_RATES = {
    "Sensitivity": "sensitivity",
    "Specificity": "specificity",
    "PPV": "ppv",
    "NPV": "npv",
    "Accuracy": "accuracy",
}


def _coefficient(row: Any, name: str) -> str:
    value, margin = getattr(row, name), Z * getattr(row, f"{name}_se")
    return text.interval(value, value - margin, value + margin)


CALIBRATION: dict[str, cells.Cell] = {
    "Events/n": cells.counts,
    "Intercept (ideal 0)": partial(_coefficient, name="intercept"),
    "Slope (ideal 1)": partial(_coefficient, name="slope"),
    "Observed/expected": lambda row: text.number(row.observed_over_expected),
    "Brier score": lambda row: text.number(row.brier, 3),
    "Scaled Brier score": lambda row: text.number(row.brier_scaled),
}


def add_claims(section: Section, comparison: Comparison) -> None:
    sample, measure = comparison.sample, comparison.discrimination.measure
    if not sample.primaries:
        return
    table = comparison.tables["claims"]
    columns: dict[str, cells.Cell] = {
        "Against": cells.labelled(sample, "against"),
        "Events/n": cells.counts,
        f"Its {measure}": lambda row: text.number(row.estimate_against),
        f"Score's {measure}": lambda row: text.number(row.estimate),
        "Difference (95% CI)": cells.difference,
        "p (Holm)": cells.p("p_holm"),
        "p for adding the score (Holm)": cells.p("p_added_holm"),
    }
    caption = f"Each comparison is on the {sample.plan.unit}s that have both values."
    caption += f" They are compared{cells.within(sample)}." * bool(sample.strata)
    caption += "".join(
        f" {sample.label(p.name)} does not apply to them all."
        for p in sample.primaries
        if p.name in sample.regional
    )
    primary = table[table["family"] == "primary"]
    cells.show(section, primary, columns, caption, "claims", "The score against each comparator")


def _paper(comparison: Comparison, title: str) -> str:
    """A title for the manuscript, unless the analysis ignores censoring."""
    return "" if comparison.sample.timed else title


def _uncensored(section: Section, comparison: Comparison) -> None:
    if comparison.sample.timed:
        section.note(cells.AS_RECORDED)


def _roc(section: Section, comparison: Comparison) -> None:
    sample, table = comparison.sample, comparison.tables["auc"]
    y, curves, point = sample.rows[sample.plan.outcome], {}, None
    drawn = table[table["kind"].isin(["score", "comparator"]) & (table["end"] == "")].dropna(subset="auc")
    for row in drawn.head(_MOST_CURVES).itertuples():
        label = f"{shorten(sample.label(row.predictor), 20)}: {cells.area(row)}, n = {row.n:,}"
        curves[label] = roc_points(y, sample.rows[row.predictor], **sample.grouping(sample.rows))
    if not curves:
        return
    performance = comparison.tables["performance"]
    for call in performance[performance["predictor"] == sample.call].dropna(subset="auc").itertuples():
        point = ("High-risk call", 1 - call.specificity, call.sensitivity)
    caption = "ROC curves, each with its AUC and 95% interval." + cells.ignores_censoring(sample)
    if sample.strata:
        caption += (
            f" Each is the weighted average of the curves{cells.within(sample)}, so its area is that AUC."
        )
        if point:
            caption += " The call's point counts all rows together, so it need not lie on the curve."
    section.figure(plots.roc_plot(curves, point), "roc", caption, paper="Discrimination at every cut-off")


def _aucs(
    section: Section, comparison: Comparison, table: pd.DataFrame, caption: str, paper: str = ""
) -> None:
    sample, first = comparison.sample, comparison.tables["auc"].iloc[0]
    columns = {"Predictor": cells.labelled(sample), "Events/n": cells.counts}
    columns[f"AUC{cells.within(sample)} (95% CI)"] = cells.area
    if "fold_auc" in table:
        columns["AUC within folds only"] = partial(cells.area, prefix="fold_")
    if sample.strata:
        columns["AUC pooled"] = partial(cells.area, prefix="pooled_")
    else:
        columns["With DeLong's plain limits"] = lambda row: text.interval(row.auc, row.ci_low, row.ci_high)
    if (table["complete_n"] != table["n"]).any() and (table["end"] == "").all():
        columns["AUC on complete cases"] = partial(cells.area, prefix="complete_")
        caption += f" Complete cases have the score and every comparator: {first['complete_n']:,}, with "
        caption += f"{text.count(first['complete_events'], 'event')}."
        narrower = table["predictor"].isin(sample.regional) & (table["complete_n"] < first["complete_n"])
        for row in table[narrower].itertuples():
            caption += f" {sample.label(row.predictor)} applies to {row.complete_n:,} of them."
    cells.show(section, table, columns, caption, "auc", _paper(comparison, paper))


def _differences(section: Section, comparison: Comparison, table: pd.DataFrame, caption: str) -> None:
    sample = comparison.sample
    columns: dict[str, cells.Cell] = {
        "Predictor": cells.labelled(sample),
        "Against": cells.labelled(sample, "against"),
        "Family": lambda row: row.family,
        "Events/n": cells.counts,
        "Difference (95% CI)": cells.difference,
        "p": cells.p(),
        "p (Holm)": cells.p("p_holm"),
    }
    if sample.strata:
        columns["Pooled difference"] = lambda row: text.number(row.pooled_difference, 3, signed=True)
    cells.show(section, table.sort_values("family", kind="stable"), columns, caption, "delong")


def add_discrimination(section: Section, comparison: Comparison) -> None:
    aucs, tests = comparison.tables["auc"], comparison.tables["delong"]
    section.paragraph(
        f"The AUC is the chance that a {comparison.sample.plan.unit} with the event ranks above one "
        "without it: 0.5 is a coin toss, and 1 is perfect."
    )
    _uncensored(section, comparison)
    _roc(section, comparison)
    _aucs(
        section,
        comparison,
        aucs[aucs["end"] == ""],
        "Each predictor on the rows that have it.",
        "Areas under the ROC curve",
    )
    if len(tests):
        caption = (
            "Paired DeLong tests. Holm's adjustment is within each family; the intervals are not adjusted."
        )
        _differences(section.details("Every paired test"), comparison, tests[tests["end"] == ""], caption)
    if (aucs["end"] != "").any():
        section = section.details("Stages known only as a range")
        section.paragraph(
            "The results above take the lowest stage that missing findings allow, so that every row counts. "
            "Here each such stage is set to the highest that it could be, and then left out. The summary "
            "makes a claim only if it holds in all three analyses."
        )
        ends = tests[tests["end"].isin(_OTHER_ENDS)]
        if len(own := ends[ends["family"] == "primary"]):
            _differences(section, comparison, own, "The primary tests at the ends of the ranges.")
        inner = section.details("Other results at the ends")
        if len(own := ends[ends["family"] == "secondary"]):
            _differences(inner, comparison, own, "The secondary tests at the ends of the ranges.")
        _aucs(inner, comparison, aucs[aucs["end"].isin(_OTHER_ENDS)], "AUCs at the ends of the ranges.")


def _performance(
    section: Section, comparison: Comparison, table: pd.DataFrame, caption: str, paper: str = ""
) -> None:
    columns = {"Call": cells.labelled(comparison.sample), "Events/n": cells.counts}
    columns["TP/FP/TN/FN"] = lambda row: f"{row.tp}/{row.fp}/{row.tn}/{row.fn}"
    for header, name in _RATES.items():
        columns[f"{header}, %"] = partial(_short_rate, name=name)
    columns["AUC"] = lambda row: text.number(row.auc)
    cells.show(section, table, columns, caption, "performance", paper)


def _short_rate(row: Any, name: str) -> str:
    return str(cells.rate(name)(row)).replace("%", "").replace(" to ", "\N{EN DASH}")


def add_calls(section: Section, comparison: Comparison) -> None:
    sample, tables = comparison.sample, comparison.tables
    table = tables["performance"]
    if not sample.call:
        section.note(
            "The score has no cut-off, and none is fitted here: one chosen on these rows would flatter it."
        )
    if table.empty:
        return
    _uncensored(section, comparison)
    caption = (
        "Each call on the rows that have it, with 95% intervals. TP, FP, TN and FN are true and false "
        "positives and negatives. PPV and NPV are the positive and negative predictive values."
    ) + cells.ignores_censoring(sample)
    _performance(section, comparison, table[table["end"] == ""], caption, "Accuracy of the high-risk calls")
    if (table["end"] != "").any():
        ends = section.details("Calls at the ends of the stage ranges")
        _performance(
            ends, comparison, table[table["end"].isin(_OTHER_ENDS)], "Calls at the ends of the ranges."
        )
    if "mcnemar" in tables:
        columns: dict[str, cells.Cell] = {
            "Against": cells.labelled(sample, "against"),
            "Measure": lambda row: row.measure,
            "Rows": lambda row: row.n,
            "The call's": lambda row: text.percent(row.rate),
            "The comparator's": lambda row: text.percent(row.rate_against),
            "Only the call right": lambda row: row.only_predictor,
            "Only the comparator right": lambda row: row.only_against,
            "p": cells.p(),
        }
        caption = "McNemar's test of the high-risk call against each cut, not adjusted for their number."
        cells.show(section, tables["mcnemar"][tables["mcnemar"]["end"] == ""], columns, caption, "mcnemar")
    if "predictive_values" in tables:
        columns = {
            "Call": cells.labelled(sample),
            "Prevalence": lambda row: f"{100 * row.prevalence:g}%",
            "Events/n": cells.counts,
            "PPV (95% CI)": cells.rate("ppv", 1),
            "NPV (95% CI)": cells.rate("npv", 1),
        }
        caption = (
            "Predictive values at other prevalences, if sensitivity and specificity carry over. A study that "
            "is enriched for events has a higher PPV than a clinic would see."
        )
        values = tables["predictive_values"].sort_values("prevalence", kind="stable")
        cells.show(section, values, columns, caption, "predictive_values")


def _calibration(section: Section, comparison: Comparison) -> None:
    sample, table = comparison.sample, comparison.tables["calibration"]
    section.paragraph(
        "This reads the score as a probability. A score can rank well and still be far from one, and a study "
        "enriched for events says little about calibration in a clinic, unless it has sampling weights."
    )
    if risk := risk_column(sample):
        score, event = sample.scored[risk], sample.scored[sample.plan.outcome] == 1
        figure = plots.calibration_plot(
            comparison.tables["calibration_bins"], np.array(score[event]), np.array(score[~event])
        )
        caption = (
            "Observed against predicted risk in groups of about equal size, with 95% intervals. Below: the "
            "spread of the scores."
        )
        section.figure(
            figure,
            "calibration",
            caption + cells.ignores_censoring(sample),
            paper=_paper(comparison, "Calibration"),
        )
    first: dict[str, cells.Cell] = {} if risk else {"Fold": lambda row: row.fold}
    caption = "Calibration of the score" if risk else "Calibration of each fold's own model"
    cells.show(section, table, first | CALIBRATION, f"{caption}, with 95% intervals.", "calibration")


def add_usefulness(section: Section, comparison: Comparison) -> None:
    if {"calibration", "net_benefit"} & set(comparison.tables):
        _uncensored(section, comparison)
    if "calibration" in comparison.tables:
        _calibration(section, comparison)
    elif "time_calibration" not in comparison.tables and not math.isnan(comparison.headline.auc):
        section.note(
            "Calibration is not assessed: it takes a score with three or more values, all from 0 to 1."
        )
    if (benefit := comparison.tables.get("net_benefit")) is not None:
        first, last = benefit.iloc[0], benefit.iloc[-1]
        titles = {"stated": f"At a prevalence of {100 * last['prevalence']:g}%"}
        titles["observed"] = f"In this study ({text.percent(first['prevalence'])} with the event)"
        caption = (
            f"Net benefit on the rows that every rule covers ({first['n']:,}, with "
            f"{text.count(first['events'], 'event')}). The highest line is the best rule at that risk."
        ) + cells.ignores_censoring(comparison.sample)
        section.figure(
            plots.decision_plot(benefit, comparison.sample.labels, titles),
            "decision",
            caption,
            paper=_paper(comparison, "Decision curves"),
        )
