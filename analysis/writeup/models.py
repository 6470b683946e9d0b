"""The tables and plots of regressions."""

from __future__ import annotations

from typing import Any

import pandas as pd

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.regression import ratios
from analysis.report import Section
from analysis.sample import Sample
from analysis.tables.models import UNIVARIATE
from analysis.writeup import cells


def _stepped(row: Any) -> tuple[float, float, float]:
    value, low, high = ratios([row.step * log for log in (row.log_ratio, row.log_low, row.log_high)])
    return value, low, high


def _ratio(row: Any) -> str:
    joint_test = not row.level and pd.notna(row.df) and row.df > 1
    return "" if joint_test else text.ratio_interval(*_stepped(row))


def _term(sample: Sample, row: Any) -> str:
    label = sample.label(row.variable)
    if row.level:
        return f"{label}: {cells.level(row.level)} against {cells.level(row.reference)}"
    if row.variable == sample.size:
        return "Tile count, per doubling" if row.step == 1 else f"{label}, per {row.step:g}"
    graded = pd.notna(row.log_ratio) and not sample.rows[row.variable].dropna().isin([0, 1]).all()
    unit = cells.scale(sample) if row.variable == sample.plan.score else ""
    return f"{label}, per {row.step:g}{unit}" if graded else label


def model_labels(sample: Sample, table: pd.DataFrame) -> dict[str, str]:
    terms = table.groupby("model", sort=False)["variable"].unique()
    return {name: " + ".join(map(sample.label, own)) for name, own in terms.items()} | {UNIVARIATE: "Alone"}


def show_models(
    section: Section,
    sample: Sample,
    table: pd.DataFrame,
    ratio: str,
    caption: str,
    name: str,
    paper: str = "",
) -> None:
    """A level's row gives its own counts, and a model's name and notes stand on its first row."""
    models, is_level = model_labels(sample, table), table["term"] != table["variable"]
    first = (table["model"] != table["model"].shift()) | ((table["model"] == UNIVARIATE) & ~is_level)
    table = table.assign(first=first, is_level=is_level, note=table["note"].where(first, ""))
    columns: dict[str, cells.Cell] = {
        "Model": lambda row: models[row.model] if row.first else "",
        "Term": lambda row: "\N{EM SPACE}" * row.is_level + _term(sample, row),
        "Events/n": lambda row: (
            cells.counted(row.level_events, row.level_n) if row.is_level else cells.counts(row)
        ),
        f"{ratio} (95% CI)": _ratio,
        "df": lambda row: row.df,
        "p": cells.p(),
    }
    if table["p_likelihood_ratio"].notna().any():
        columns["p (LR)"] = lambda row: "" if row.is_level else text.p_value(row.p_likelihood_ratio)
    if (table["model"] == UNIVARIATE).all():
        del columns["Model"]
    cells.show(section, table, columns, caption, name, paper)


def _forest(section: Section, sample: Sample, table: pd.DataFrame, ratio: str, model: str) -> None:
    models, own = model_labels(sample, table), table[table["term"] == sample.plan.score]
    if own["log_ratio"].isna().all():
        return
    rows = [
        plots.ForestRow(
            models[row.model] + " *" * row.method.startswith("firth"),
            cells.counts(row),
            _ratio(row),
            *_stepped(row),
        )
        for row in own.itertuples()
    ]
    term = _term(sample, next(own.dropna(subset="log_ratio").itertuples()))
    caption = f"The score's {ratio.lower()} alone and beside other predictors, in {model}."
    if own["method"].str.startswith("firth").any():
        caption += " * Firth's method."
    figure = plots.forest_plot(rows, ratio, 1, axis=f"{ratio} ({term})", log=True)
    section.figure(figure, f"{ratio.lower().replace(' ', '_')}s", caption)


def add_models(section: Section, sample: Sample, table: pd.DataFrame, *, timed: bool) -> None:
    """The Cox or the logistic regressions."""
    ratio, name = ("Hazard ratio", "cox") if timed else ("Odds ratio", "regression")
    ends = table["variable"].map({p.name: p.end for p in sample.predictors}).fillna("")
    end = ends.groupby(table["model"]).transform("max")
    alone, whole, model = (
        table["model"] == UNIVARIATE,
        table["term"] == table["variable"],
        cells.model(sample, timed),
    )
    tests = (
        "p is Wald's test, or under Firth's method the penalised likelihood-ratio test; p (LR) compares the "
        "model with and without the term. Neither is adjusted for the number of tests."
    )
    tests += " Death without the event is censored." * bool(timed and sample.plan.death)
    paper = f"{ratio}s" * (timed == sample.timed)
    _forest(section, sample, table[end == ""], ratio, model)
    if (main := ~alone & (end == "")).any():
        show_models(
            section,
            sample,
            table[main & whole],
            ratio,
            f"The score beside other predictors, in {model}. {tests}",
            name,
            paper,
        )
        if (main & ~whole).any():
            inner = section.details(f"The same models, with each level's {ratio.lower()}")
            show_models(inner, sample, table[main], ratio, "All terms and levels.", name)
    if (at_end := end.isin(["high", "determined"])).any():
        inner = section.details("At the ends of the stage ranges")
        show_models(
            inner, sample, table[at_end & whole], ratio, "At the high end, and without the ranges.", name
        )
    caption = f"Each predictor alone, in {model}." + (f" {tests}" if alone.all() else "")
    show_models(
        section if alone.all() else section.details("Each predictor alone"),
        sample,
        table[alone],
        ratio,
        caption,
        name,
        paper * bool(alone.all()),
    )


def add_regression(section: Section, comparison: Comparison) -> None:
    if comparison.sample.timed:
        section.note(cells.AS_RECORDED)
    add_models(section, comparison.sample, comparison.tables["regression"], timed=False)
