"""Putting a reader study into a report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from analysis import text
from analysis.agreement import DRAWS
from analysis.report import Report
from cohorts.readings import AIDED, BLIND, Readings

BETWEEN = {"readers": "each other", "model": "the model", "reference": "the known outcome"}
READING = {BLIND: "Without the model", AIDED: "With the model", "model": "The model alone"}
SCALES = {"answer": "", "rating": ", on the four-point rating"}
FEW_CASES = 30


def add_reader_study(report: Report, readings: Readings, tables: Mapping[str, pd.DataFrame]) -> None:
    """Add the first screen, the sections, and each of the `reader_tables` as a CSV."""
    agreement, change = tables["agreement"], tables["agreement_change"]
    means = agreement[agreement.pairs.notna()]
    name = "weighted kappa" if readings.ordered and len(readings.levels) > 2 else "kappa"
    _add_first_screen(report, readings, means, change, name)
    section = report.section("Agreement", "Between readers, with the model and with the outcome.", open=True)
    if len(means):
        summary = {
            "Reading": means.reading.map(READING),
            "Agreement with": _kinds(means),
            "Cases": means.n,
            "Mean kappa (95% CI)": _intervals(means, "kappa"),
        }
        section.table(pd.DataFrame(summary), "The mean over readers, or over pairs of readers.")
    if len(change):
        moved = {
            "Agreement with": _kinds(change),
            READING[BLIND]: change[BLIND].map(text.number),
            READING[AIDED]: change[AIDED].map(text.number),
            "Change (95% CI)": _intervals(change, "difference", signed=True),
        }
        section.table(pd.DataFrame(moved), "Mean kappa on the cases that a reader answered both times.")
    if len(pairs := agreement[agreement.pairs.isna() & (agreement.reading != "model")]):
        each = {
            "Reading": pairs.reading.map(READING),
            "Reader": pairs["first"],
            "With": pairs.second.where(pairs.between == "readers", pairs.between.map(BETWEEN))
            + pairs.scale.map(SCALES),
            "Cases": pairs.n,
            "Same answer": pairs.same.map(text.percent),
            "Kappa (95% CI)": _intervals(pairs, "kappa"),
        }
        section.details("Every pair").table(pd.DataFrame(each), link="agreement.csv")
    _add_readers(report, tables)
    report.section("Statistical methods", part="Methods").bullets(_methods(readings))
    for key, table in tables.items():
        report.data(key, table)


def _kinds(table: pd.DataFrame) -> pd.Series:
    return table.between.map(BETWEEN).str.capitalize() + table.scale.map(SCALES)


def _intervals(table: pd.DataFrame, column: str, *, signed: bool = False) -> list[str]:
    return [
        text.interval(*row, signed=signed) for row in table[[column, "ci_low", "ci_high"]].to_numpy(float)
    ]


def _add_first_screen(
    report: Report, readings: Readings, means: pd.DataFrame, change: pd.DataFrame, name: str
) -> None:
    rows, blind = readings.rows, means[(means.reading == BLIND) & (means.scale == "answer")]
    readers, cases = rows.reader.nunique(), rows.case.nunique()
    who = f"{text.count(readers, 'reader')} read {text.count(cases, 'case')}."
    agreed = [
        f"{text.interval(row.kappa, row.ci_low, row.ci_high)} with {BETWEEN[row.between]}"
        for row in blind.itertuples()
    ]
    found = (
        f"From the slides alone, their agreement ({name}, 95% CI) was {text.listing(agreed)}."
        if agreed
        else ""
    )
    report.answer(f"{who} {found or 'No agreement can be measured on these answers.'}")
    for row in blind.itertuples():
        note = text.limits(row.ci_low, row.ci_high)
        report.fact(f"Blind kappa with {BETWEEN[row.between]}", text.number(row.kappa), note)
    for row in change[change.scale == "answer"].itertuples():
        report.answer(_change_in_words(row))
    if cases < FEW_CASES:
        report.warning(f"With only {text.count(cases, 'case')}, every kappa is very uncertain.")
    if unfinished := (rows.groupby("reader").size() < 2 * cases).sum():
        report.warning(
            f"{text.count(unfinished, 'reader')} did not finish. Each pair has the cases that both answered."
        )
    if unassessed := rows.answer.isna().sum():
        report.warning(
            f"“Cannot assess” was answered {text.count(unassessed, 'time')}. Those answers are in no kappa."
        )
    if withheld := rows.case[rows.model.isna()].nunique():
        report.warning(f"The model gave no call for {text.count(withheld, 'case')}, so its kappas lack them.")
    if len(change):
        report.warning(
            "The second answer follows the first at once, so a change may also come from a second look."
        )


def _change_in_words(row: Any) -> str:
    verb = "rose" if row.ci_low > 0 else "fell" if row.ci_high < 0 else "did not clearly change"
    moved = text.interval(row.difference, row.ci_low, row.ci_high, signed=True)
    return (
        f"Once the model was shown, agreement with {BETWEEN[row.between]} {verb}: from "
        f"{text.number(row.blind)} to {text.number(row.aided)}, a change of {moved}."
    )


def _add_readers(report: Report, tables: Mapping[str, pd.DataFrame]) -> None:
    times, section = (
        tables["reader_times"],
        report.section("The readers", "Their times, and changes of mind."),
    )
    spreads = times[["median_seconds", "q1_seconds", "q3_seconds"]].to_numpy(float)
    shown = {
        "Reader": times.reader,
        "Reading": times.reading.map(READING),
        "Cases": times.n,
        "Cannot assess": times.not_assessed,
        "Seconds, median (IQR)": [text.spread(*row) for row in spreads],
        "Changed": times.changed,
        "To the model's call": times.changed_to_model,
    }
    section.table(pd.DataFrame(shown), link="reader_times.csv")
    if (aucs := tables.get("reader_auc")) is not None:
        ranked = {
            "Reader": aucs.reader,
            "Reading": aucs.reading.map(READING),
            "Cases": aucs.n,
            "Events": aucs.events,
        }
        ranked["AUC (95% CI)"] = _intervals(aucs, "auc")
        section.table(
            pd.DataFrame(ranked), "How each reader's rating ranks the outcome.", link="reader_auc.csv"
        )


def _methods(readings: Readings) -> list[str]:
    levels = ", ".join(readings.levels)
    weights = f"quadratic weights on the scale {levels}" if readings.ordered else f"no weights, for {levels}"
    return [
        "Each reader answered each case from the slide alone, and then again beside the model's overlay and "
        "call. Readers saw no id, outline or outcome.",
        f"Agreement is Cohen's kappa with {weights}. Kappas of several readers or pairs are averaged (Light "
        "1971). A pair that gave one and the same answer throughout has no kappa, and is in no mean.",
        f"95% intervals are from {DRAWS:,} draws of a Bayesian bootstrap of patients (Rubin 1981), with one "
        "further case spread evenly over all pairs of answers. Their percentiles are widened for few "
        "patients as Student's t is. They hold for these readers, not for readers "
        "in general.",
    ]
