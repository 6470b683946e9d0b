"""The sections on regression and on time to the event."""

from __future__ import annotations

from typing import Any

import pandas as pd

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.regression import ratios
from analysis.report import Section
from analysis.rows import ALPHA
from analysis.sample import Sample
from analysis.tables.follow_up import FollowUp
from analysis.tables.models import UNIVARIATE
from analysis.writeup import cells

_MOST_CURVES = 6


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
    return f"{label}, per {row.step:g}" if graded else label


def _model_labels(sample: Sample, table: pd.DataFrame) -> dict[str, str]:
    terms = table.groupby("model", sort=False)["variable"].unique()
    return {name: " + ".join(map(sample.label, own)) for name, own in terms.items()} | {UNIVARIATE: "Alone"}


def _regression(
    section: Section, sample: Sample, table: pd.DataFrame, ratio: str, caption: str, name: str
) -> None:
    """A level's row gives its own counts, and a model's name and notes stand on its first row."""
    models, is_level = _model_labels(sample, table), table["term"] != table["variable"]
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
    cells.show(section, table, columns, caption, name)


def _forest(section: Section, sample: Sample, table: pd.DataFrame) -> None:
    models, own = _model_labels(sample, table), table[table["term"] == sample.plan.score]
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
    caption = f"The score's odds ratio alone and beside other predictors{cells.adjustment(sample)}."
    if own["method"].str.startswith("firth").any():
        caption += " * Firth's method."
    figure = plots.forest_plot(rows, "Odds ratio", 1, axis=f"Odds ratio ({term})", log=True)
    section.figure(figure, "odds_ratios", caption)


def add_regression(section: Section, comparison: Comparison) -> None:
    sample, table = comparison.sample, comparison.tables["regression"]
    ends = [p.name for p in sample.predictors if p.end]
    at_end = table["model"].isin(table["model"][table["variable"].isin(ends)])
    alone = table["model"] == UNIVARIATE
    tests = (
        "p is Wald's test, or under Firth's method the penalised likelihood-ratio test; p (LR) compares the "
        "model with and without the term. Neither is adjusted for the number of tests."
    )
    _forest(section, sample, table[~at_end])
    if not alone.all():
        main = table[~alone & ~at_end]
        caption = f"The score beside other predictors{cells.adjustment(sample)}. {tests}"
        _regression(
            section, sample, main[main["term"] == main["variable"]], "Odds ratio", caption, "regression"
        )
        if (main["term"] != main["variable"]).any():
            inner = section.details("The same models, with each level's odds ratio")
            _regression(inner, sample, main, "Odds ratio", "All terms and levels.", "regression")
    if at_end.any():
        inner, own = section.details("At the ends of the stage ranges"), table[at_end]
        _regression(
            inner, sample, own[own["term"] == own["variable"]], "Odds ratio", "At the ends.", "regression"
        )
    caption = f"Each predictor alone{cells.adjustment(sample)}." + (f" {tests}" if alone.all() else "")
    _regression(section, sample, table[alone], "Odds ratio", caption, "regression")


def _curves(section: Section, sample: Sample, timed: FollowUp) -> None:
    tests, time = timed.tables["survival_tests"], sample.label(str(sample.plan.time))
    method = (
        "Aalen-Johansen estimates, with death as a competing event"
        if timed.deaths
        else "One minus Kaplan-Meier"
    )
    # One scale for all, so that the plots can be compared by eye.
    highest = max(
        curve.steps["ci_high"].max() for curves in timed.curves.values() for curve in curves.values()
    )
    top = min(1.02, max(0.1, 1.2 * highest))
    for index, (name, curves) in enumerate(timed.curves.items()):
        if len(curves) > _MOST_CURVES:
            continue
        found = "; ".join(
            f"{row.test} {text.p_phrase(row.p)}" for row in tests[tests["variable"] == name].itertuples()
        )
        named = {cells.level(level): curve for level, curve in curves.items()}
        figure = plots.incidence_plot(
            named, sample.label(name), time, sample.plan.outcome, months=time == "Months", top=top
        )
        caption = f"{method}{', with 95% bands' * (len(curves) <= 2)}. {found}."
        # The model's own curves and one comparator's are enough to show; the others fold away.
        where = section if index < 2 else section.details(f"By {sample.label(name)}")
        where.figure(figure, f"incidence_{index + 1}", caption)


def _estimates(section: Section, sample: Sample, timed: FollowUp) -> None:
    columns: dict[str, cells.Cell] = {
        "Group": lambda row: f"{sample.label(row.variable)}: {cells.level(row.level)}",
        "Events/n": cells.counts,
        sample.label(str(sample.plan.time)): lambda row: f"{row.time:g}",
        "At risk": lambda row: row.n_risk,
        "Free of the event, Kaplan-Meier": cells.rate("survival"),
        "Cumulative incidence": cells.rate("incidence"),
    }
    caption = "With 95% intervals. An estimate is undefined after its group's last follow-up."
    cells.show(
        section.details("Estimates at fixed times"), timed.tables["survival"], columns, caption, "survival"
    )


def _hazard_check(section: Section, sample: Sample, timed: FollowUp) -> None:
    table, models = timed.tables["proportional_hazards"], _model_labels(sample, timed.tables["cox"])
    if table.empty:
        return
    if doubtful := list(dict.fromkeys(table["term"][(table["p"] < ALPHA) & (table["term"] != "(all)")])):
        section.warning(
            f"The hazards may not be proportional for {text.listing(map(sample.label, doubtful))}: "
            "read such a ratio as an average over follow-up."
        )
    columns: dict[str, cells.Cell] = {
        "Model": lambda row: models[row.model],
        "Term": cells.labelled(sample, "term"),
        "Events/n": cells.counts,
        "Chi-squared": lambda row: text.number(row.chi_squared),
        "df": lambda row: row.df,
        "p": cells.p(),
    }
    caption = "Score tests for a change in each hazard ratio over time."
    cells.show(section.details("Proportional hazards"), table, columns, caption, "proportional_hazards")


def _who_was_followed(section: Section, sample: Sample) -> None:
    rows, plan = sample.rows, sample.plan
    clear = rows.loc[rows[plan.outcome] == 0, plan.time].dropna()
    if len(clear):
        low, middle, high = (text.significant(value) for value in clear.quantile([0.25, 0.5, 0.75]))
        unit = " months" if sample.label(str(plan.time)) == "Months" else ""
        section.paragraph(
            f"The median follow-up without an event was {middle}{unit} (quartiles {low} and {high}). "
            "If the study is enriched for events, the curves overstate the risk."
        )
    if len(lacking := rows[rows[plan.time].isna()]):
        events = text.count(int(lacking[plan.outcome].sum()), "event")
        section.warning(f"Left out for want of a time: {text.count(len(lacking), plan.unit)}, with {events}.")
    if plan.patient:
        section.note(
            "The curves' bands and tests take rows to be independent. The models allow for patients."
        )


def add_follow_up(section: Section, comparison: Comparison) -> None:
    sample, timed = comparison.sample, comparison.follow_up
    if timed is None:
        section.note("There is no analysis of time: no scored row with the event has a time.")
        return
    _who_was_followed(section, sample)
    _curves(section, sample, timed)
    _estimates(section, sample, timed)
    stratified = f", stratified by {text.listing(sample.strata)}" if sample.strata else ""
    caption = f"Cox regression{stratified}." + " Death without the event is censored." * bool(timed.deaths)
    table = timed.tables["cox"]
    _regression(section, sample, table[table["term"] == table["variable"]], "Hazard ratio", caption, "cox")
    _hazard_check(section, sample, timed)
    if timed.deaths:
        deaths = text.count(timed.deaths, "competing death")
        caption = f"Fine-Gray regression{cells.adjustment(sample)}, with {deaths}."
        inner = section.details("Regression of the cumulative incidence")
        _regression(inner, sample, timed.tables["fine_gray"], "Subhazard ratio", caption, "fine_gray")
    _concordance(section, sample, timed)


def _concordance(section: Section, sample: Sample, timed: FollowUp) -> None:
    columns: dict[str, cells.Cell] = {
        "Predictor": lambda r: " minus ".join(map(sample.label, filter(None, (r.predictor, r.against)))),
        "Events/n": cells.counts,
        "C-index (95% CI)": cells.estimate,
        "p": lambda row: text.p_value(row.p) if row.against else "",
    }
    caption = f"Harrell's C-index{cells.within_folds(sample)}, and paired differences."
    cells.show(section, timed.tables["concordance"], columns, caption, "concordance")
