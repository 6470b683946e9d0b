"""The first screen of a comparison: the answer in a clinician's words, with one figure."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from analysis import plots, text
from analysis.comparison import Comparison
from analysis.report import Report
from analysis.summary_plots import ranking_plot
from analysis.tables.calls import event_rate
from analysis.tables.claims import FEWEST_FOR_A_CLAIM
from analysis.tables.estimates import standing
from analysis.writeup import cells
from analysis.writeup.cautions import warnings
from analysis.writeup.findings import (
    HELD_WITH_SIZE,
    adding_verdict_words,
    call_row,
    hazard_ratio,
    ranking_verdict,
    subject,
)
from cohorts.outcome import METASTASIS

_MOST_COMPARATORS = 6


def add_first_screen(report: Report, comparison: Comparison, yardsticks: Sequence[plots.ForestRow]) -> None:
    for sentence in plain_answers(comparison):
        report.answer(sentence)
    for warning in warnings(comparison):
        report.warning(warning, paper=warning not in comparison.sample.plan.warnings)  # those may quote a row
    if comparison.sample.plan.score == "score":
        report.term(
            "Score", f"The model's rating of each {comparison.sample.plan.unit}. Higher means riskier."
        )
    _add_facts(report, comparison)
    _add_figure(report, comparison, yardsticks)


def plain_answers(comparison: Comparison) -> Iterator[str]:
    """The headline first. It is the verdict on the comparators only if the score is above chance."""
    sample, own, score = comparison.sample, comparison.discrimination, subject(comparison)
    outcome = sample.label(sample.plan.outcome)
    outcome = outcome if outcome == METASTASIS.name else f"“{outcome}”"
    if math.isnan(own.estimate):
        yield f"It cannot be said whether {score} predicts {outcome}: {own.note.removeprefix('Undefined: ')}"
        return
    with_event, without = sample.patients_by_outcome
    rarest = min(own.events, with_event, *(() if sample.timed else (own.n - own.events, without)))
    stands = "few" if rarest < FEWEST_FOR_A_CLAIM else standing(sample)
    verdict = ranking_verdict(comparison, "primary")
    if stands == "above" and verdict:
        yield f"For {outcome}, {verdict}"
    else:
        yield {
            "above": f"For {outcome}, {score} ranked {sample.plan.unit}s above chance: it put "
            f"{text.percent(own.estimate)} of pairs in the right order, where a coin toss gives 50%.",
            "at": f"In this study {score} was not shown to predict {outcome}: it cannot be told from chance.",
            "below": f"For {outcome}, {score} points the wrong way: it did worse than chance.",
            "few": f"One outcome is too rare to tell {score} from chance as a predictor of {outcome}.",
            "unknown": f"These data cannot tell {score} from chance for {outcome}. {own.note}".strip(),
        }[stands]
        if verdict and stands != "few":
            yield verdict[0].upper() + verdict[1:] if score == "the score" else verdict
    if verdict and stands != "few":
        clauses, with_size = adding_verdict_words(comparison)
        yield text.sentences(f"It {clauses}.", with_size * (with_size != HELD_WITH_SIZE))
    # These count all centres together, so they would flatter a score that is at chance within each.
    if stands == "above" and sample.call:
        yield from _incidence(comparison) if sample.timed else _predictive_value(comparison)


def _incidence(comparison: Comparison) -> Iterator[str]:
    """At the latest tabulated time to which enough of both groups were followed."""
    sample, table = comparison.sample, comparison.tables.get("survival")
    if table is None:
        return
    followed = table[(table["variable"] == sample.call) & (table["n_risk"] >= FEWEST_FOR_A_CLAIM)]
    both = followed[followed.duplicated("time", keep=False)]
    if len(both):
        low, high = both[both["time"] == both["time"].max()].itertuples()  # groups are in order of risk
        when = (
            f"{high.time:g} months"
            if sample.label(str(sample.plan.time)) == "Months"
            else f"time {high.time:g}"
        )
        yield (
            f"By {when}, {text.percent(high.incidence)} of {sample.plan.unit}s called high risk had the "
            f"event, against {text.percent(low.incidence)} of those called low risk."
        )


def _predictive_value(comparison: Comparison) -> Iterator[str]:
    if "predictive_values" not in comparison.tables:
        return
    sample, call, stated = (
        comparison.sample,
        call_row(comparison),
        comparison.tables["predictive_values"].iloc[0],
    )
    if call.tp + call.fp:
        rate = event_rate(sample, sample.rows.dropna(subset=call.predictor))
        yield (
            f"Of {sample.plan.unit}s called high risk, {text.percent(call.ppv)} had the event, against "
            f"{text.percent(rate)} of all{', as weighted' * bool(sample.plan.weights)}. In a clinic where "
            f"{100 * stated['prevalence']:g}% have it, that would be about {text.percent(stated['ppv'])}."
        )


def _add_facts(report: Report, comparison: Comparison) -> None:
    sample, own = comparison.sample, comparison.discrimination
    report.fact(own.measure, text.number(own.estimate), text.limits(own.low, own.high))
    for name in ("sensitivity", "specificity") if sample.call and not sample.timed else ():
        value, low, high = (getattr(call_row(comparison), name + part) for part in ("", "_low", "_high"))
        report.fact(name.capitalize(), text.percent(value), text.limits(low, high, text.percent, 0))
    if sample.timed and sample.call and (ratio := hazard_ratio(comparison)):
        report.fact("Hazard ratio, high to low risk", *ratio[1:])
    scored, patient = sample.scored, sample.plan.patient
    events = text.count(int(scored[sample.plan.outcome].sum()), "event")
    patients = f"; {text.count(scored[patient].nunique(), 'patient')}" if patient else ""
    report.fact(f"{sample.plan.unit.capitalize()}s scored", f"{len(scored):,}", events + patients)


def ranked_row(label: str, estimate: float, low: float, high: float, main: bool = False) -> plots.ForestRow:
    """A row of the first screen's figure."""
    return plots.ForestRow(label, "", text.number(estimate), estimate, low, high, main)


def _add_figure(report: Report, comparison: Comparison, yardsticks: Sequence[plots.ForestRow]) -> None:
    sample, own = comparison.sample, comparison.discrimination
    if math.isnan(own.estimate):
        return
    if sample.timed:
        table = comparison.tables["concordance"].query("against == ''")
        table = table.set_index("predictor")[["estimate", "ci_low", "ci_high"]]
    else:
        table = comparison.tables["auc"].set_index("predictor")[["auc", "low", "high"]]
    names = [p.name for p in sorted(sample.comparators, key=lambda p: not p.primary)]
    others = table.reindex(names).dropna(how="all").head(_MOST_COMPARATORS)
    rows = [ranked_row(sample.label(sample.plan.score), own.estimate, own.low, own.high, True), *yardsticks]
    rows += [ranked_row(sample.label(name), *values) for name, *values in others.itertuples()]
    caption = (
        f"The {own.measure} of each predictor, on the {sample.plan.unit}s that have it, with its 95% CI."
        + f" {sample.plan.unit.capitalize()}s are compared{cells.within(sample)}." * bool(sample.strata)
    )
    report.summary.figure(
        ranking_plot(rows, own.measure), "ranking", caption, paper="Discrimination of each predictor"
    )
