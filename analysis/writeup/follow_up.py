"""The section on time to the event."""

from __future__ import annotations

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.report import Section
from analysis.rows import ALPHA
from analysis.sample import Sample
from analysis.tables.follow_up import DESIGN_TEST, FollowUp
from analysis.tables.models import UNIVARIATE
from analysis.writeup import cells
from analysis.writeup.models import add_models, model_labels, show_models

_MOST_CURVES = 6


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
        own = {row.test: text.p_phrase(row.p) for row in tests[tests["variable"] == name].itertuples()}
        found = "; ".join(f"{test} {p}" for test, p in own.items())
        if DESIGN_TEST in own:
            found = f"{cells.model(sample.population, True)}: {own[DESIGN_TEST]}"
        named = {cells.level(level): curve for level, curve in curves.items()}
        figure = plots.incidence_plot(
            named, sample.label(name), time, sample.plan.outcome, months=time == "Months", top=top
        )
        caption = f"By {sample.label(name)}. {method}{', with 95% bands' * (len(curves) <= 2)}. {found}."
        # The model's own curves and one comparator's are enough to show; the others fold away.
        where = section if index < 2 else section.details(f"By {sample.label(name)}")
        where.figure(
            figure,
            f"incidence_{index + 1}",
            caption,
            paper="Cumulative incidence" * (index < 2),
        )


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
    table, models = timed.tables["proportional_hazards"], model_labels(sample, timed.tables["cox"])
    if table.empty:
        return
    claimed = table["term"].isin([*sample.plan.predictors, sample.call]) & (table["model"] == UNIVARIATE)
    if doubtful := list(dict.fromkeys(table["term"][(table["p"] < ALPHA) & claimed])):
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
            + "If the study is enriched for events, the curves overstate the risk." * (not plan.weights)
        )
    if plan.patient:
        section.note(
            "The curves' bands take rows to be independent. The tests and models allow for patients."
        )


def add_follow_up(section: Section, comparison: Comparison) -> None:
    sample, timed = comparison.sample, comparison.follow_up
    if timed is None:
        section.note("There is no analysis of time: no scored row with the event has a time.")
        return
    _who_was_followed(section, sample)
    _concordance(section, sample, timed)
    _curves(section, sample, timed)
    _estimates(section, sample, timed)
    add_models(section, sample, timed.tables["cox"], timed=True)
    _hazard_check(section, sample, timed)
    if timed.deaths:
        deaths = text.count(timed.deaths, "competing death")
        caption = f"Fine-Gray regression{cells.adjustment(sample.population)}, with {deaths}."
        inner = section.details("Regression of the cumulative incidence")
        show_models(inner, sample, timed.tables["fine_gray"], "Subhazard ratio", caption, "fine_gray")


def _concordance(section: Section, sample: Sample, timed: FollowUp) -> None:
    columns: dict[str, cells.Cell] = {
        "Predictor": lambda r: " minus ".join(map(sample.label, filter(None, (r.predictor, r.against)))),
        "Events/n": cells.counts,
        "C-index (95% CI)": cells.estimate,
        "p": lambda row: text.p_value(row.p) if row.against else "",
        "p (Holm)": lambda row: text.p_value(row.p_holm) if row.against else "",
    }
    caption = f"Harrell's C-index{cells.within(sample)}, and paired differences."
    table = timed.tables["concordance"]
    cells.show(
        section,
        table[table["end"] == ""],
        columns,
        caption,
        "concordance",
        "Concordance with the time to the event",
    )
    if len(ends := table[table["end"].isin(["high", "determined"])]):
        caption = "With each stage that is known only as a range at its high end, or left out."
        cells.show(
            section.details("C-indices at the ends of the stage ranges"),
            ends,
            columns,
            caption,
            "concordance",
        )
