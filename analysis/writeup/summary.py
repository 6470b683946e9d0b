"""The first screen: the answer in plain sentences, and what could make it wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from analysis import text
from analysis.comparison import Comparison
from analysis.report import Report
from analysis.writeup import cells
from analysis.writeup.verdicts import (
    FEWEST_FOR_A_CLAIM,
    adding_verdict,
    beside,
    fit_finding,
    points_down,
    ranking_verdict,
)

FEW_EVENTS = 20
_RANKING = {
    "up": "ranked {units} better than {names}",
    "down": "ranked {units} worse than {names}",
    "unclear": "was not shown to rank {units} better or worse than {names}",
    "mixed": "has no settled result against {names}, as it changes with the stages known only as a range",
    "open": "could not be judged against {names}, as most stages are known only as a range",
    "reversed": "could not be judged against {names}, in which higher values went with fewer events",
    "few": "could not be judged against {names}, as one outcome is too rare",
    "untested": "could not be tested against {names}",
}
_ADDING = {
    "up": "added information to {names}",
    "down": "pointed the wrong way beside {names}",
    "unclear": "was not shown to add information to {names}",
    "mixed": "has no settled result beside {names}, as it changes with the stages known only as a range",
    "open": "could not be judged beside {names}, as most stages are known only as a range",
    "few": "could not be judged beside {names}, as one outcome is too rare",
    "untested": "could not be modelled beside {names}",
}


def _clauses(comparison: Comparison, verdicts: dict[str, str], phrases: dict[str, str]) -> str:
    sample, clauses = comparison.sample, []
    for kind, phrase in phrases.items():
        if names := [sample.label(name) for name, own in verdicts.items() if own == kind]:
            joined = text.listing(names, "and" if kind in ("up", "down") else "or")
            clauses.append(phrase.format(units=f"{sample.plan.unit}s", names=joined))
    return "; it ".join(clauses)


def _subject(comparison: Comparison) -> str:
    score = comparison.sample.plan.score
    return "the score" if score == "score" else comparison.sample.label(score)


def _auc_sentence(comparison: Comparison) -> str:
    sample, own = comparison.sample, comparison.headline
    size = f"{text.count(own.n, sample.plan.unit)} with {text.count(own.events, 'event')}"
    opening = f"The AUC of {_subject(comparison)} for {sample.label(sample.plan.outcome)}"
    if math.isnan(own.auc):
        sentence = f"{opening} is undefined in {size}: {own.note.removeprefix('Undefined: ')}"
    else:
        limits = text.limits(own.low, own.high)
        basis = ", compared within folds" if sample.plan.fold else ""
        sentence = f"{opening} is {own.auc:.2f} ({limits}) in {size}{basis}. {own.note}".strip()
    row = comparison.tables["auc"].iloc[0]
    if sample.plan.fold and not math.isnan(row["pooled_auc"]):
        pooled = text.interval(row["pooled_auc"], row["pooled_low"], row["pooled_high"])
        sentence += f" Pooled over the folds, whose models are not on one scale, it is {pooled}."
    return sentence


def _adding_sentence(comparison: Comparison) -> str:
    sample = comparison.sample
    verdicts = {p.name: adding_verdict(comparison, p.name) for p in sample.primaries}
    sentence = f"In logistic regression{cells.adjustment(sample)}, {_subject(comparison)} "
    sentence += f"{_clauses(comparison, verdicts, _ADDING)}."
    added = [name for name, own in verdicts.items() if own == "up"]
    if sample.size and added:
        lost = [sample.label(name) for name in added if adding_verdict(comparison, name, sample.size) != "up"]
        sentence += (
            f" With the tile count in the model too, that was no longer shown for {text.listing(lost)}."
            if lost
            else " That held with the tile count in the model too."
        )
    return sentence


def _call(comparison: Comparison) -> Any:
    table = comparison.tables["performance"]
    return next(table[table["predictor"] == comparison.sample.call].itertuples())


def _call_sentence(comparison: Comparison) -> str:
    call, unit = _call(comparison), comparison.sample.plan.unit
    sentence = (
        f"The high-risk call caught {call.tp:,} of {text.count(call.events, 'event')} and wrongly flagged "
        f"{call.fp:,} of {text.count(call.n - call.events, f'other {unit}')}."
    )
    if "predictive_values" in comparison.tables and call.tp + call.fp:
        stated = comparison.tables["predictive_values"].iloc[0]
        sentence += (
            f" Its positive predictive value is {text.percent(call.ppv)} here, where "
            f"{text.percent(call.events / call.n)} had the event, and would be {text.percent(stated['ppv'])} "
            f"at a prevalence of {100 * stated['prevalence']:g}% "
            f"({text.limits(stated['ppv_low'], stated['ppv_high'], text.percent, 0)})."
        )
    return sentence


def _centre_sentence(comparison: Comparison) -> str | None:
    if (table := comparison.tables.get("by_centre")) is None:
        return None
    fewest = table["auc_events"].clip(upper=table["auc_n"] - table["auc_events"])
    centres = table[fewest >= FEWEST_FOR_A_CLAIM].dropna(subset="auc")
    if len(centres) < 2:
        return None
    low, high = (centres.loc[index] for index in (centres["auc"].idxmin(), centres["auc"].idxmax()))
    which = f"{len(centres)} centres" + " with enough events" * (len(centres) < len(table))
    if f"{low['auc']:.2f}" == f"{high['auc']:.2f}":
        return f"The AUC was {low['auc']:.2f} in each of the {which}."
    return (
        f"Over the {which}, the AUC ran from {low['auc']:.2f} (centre {low['level']}) "
        f"to {high['auc']:.2f} (centre {high['level']})."
    )


def _ranking(comparison: Comparison, *, primary: bool) -> str:
    names = [p.name for p in comparison.sample.comparators if p.primary == primary]
    clauses = _clauses(comparison, {name: ranking_verdict(comparison, name) for name in names}, _RANKING)
    return clauses and f"{_subject(comparison)} {clauses}."


def _adjusted_sentence(comparison: Comparison) -> str:
    fit = beside(comparison, *comparison.sample.plan.adjust)
    finding = _ADDING[fit_finding(comparison, fit)].format(names=text.listing(comparison.sample.plan.adjust))
    detail = f". {fit.note}" if fit.method == "not fitted" else f" ({text.p_phrase(fit.p_likelihood_ratio)})."
    return f"In one model with all the named columns, {_subject(comparison)} {finding}{detail}"


def answers(comparison: Comparison) -> list[str]:
    """The headline first."""
    sample, sentences = comparison.sample, [_auc_sentence(comparison)]
    if not math.isnan(comparison.headline.auc):
        if primary := _ranking(comparison, primary=True):
            sentences = [f"For {sample.label(sample.plan.outcome)}, {primary}", *sentences]
            sentences.append(_adding_sentence(comparison))
        if secondary := _ranking(comparison, primary=False):
            sentences.append(f"In secondary tests, {secondary}")
    if sample.plan.adjust:
        sentences.append(_adjusted_sentence(comparison))
    if sample.call and 0 < _call(comparison).events < _call(comparison).n:
        sentences.append(_call_sentence(comparison))
    return [*sentences, *filter(None, [_centre_sentence(comparison)])]


def _unscored_warning(comparison: Comparison) -> str:
    sample, bounds = comparison.sample, comparison.tables["unscored_bounds"]
    total = comparison.tables["unscored"].iloc[-1]
    worst, best = bounds[bounds["measure"] == "auc"].itertuples()
    words = (
        f"{total['unscored']:,} of {text.count(total['n'], sample.plan.unit)} had no score, "
        f"{total['unscored_events']:,} of them with the event."
    )
    if math.isnan(worst.estimate):
        return f"{words} The AUC with them is undefined: {worst.note.removeprefix('Undefined: ')}"
    words += f" With them, the AUC would lie between {worst.estimate:.2f} (all ranked wrongly)"
    words += f" and {best.estimate:.2f} (all rightly)."
    tests = bounds[(bounds["case"] == "worst") & (bounds["measure"] == "difference")]
    shaky = tests["against"][~(tests["ci_low"] > 0)]
    if lost := [sample.label(name) for name in shaky if ranking_verdict(comparison, name) == "up"]:
        words += f" In the worst case the lead over {text.listing(lost)} is no longer shown."
    return words


def _sample_warnings(comparison: Comparison) -> Iterator[str]:
    sample, own = comparison.sample, comparison.headline
    if len(sample.dropped):
        tally = sample.dropped["reason"].value_counts()
        reasons = text.listing(f"{reason} ({n:,})" for reason, n in tally.items())
        yield f"Left out of everything: {text.count(tally.sum(), sample.plan.unit)}. Reasons: {reasons}."
    if "unscored" in comparison.tables:
        yield _unscored_warning(comparison)
    with_event, without = sample.patients_by_outcome
    # Several slides of one patient are one event, however many rows they fill.
    fewest, which = min(
        (own.events, text.count(own.events, "event")),
        (own.n - own.events, text.count(own.n - own.events, "non-event")),
        (with_event, f"{text.count(with_event, 'patient')} with the event"),
        (without, f"{text.count(without, 'patient')} without the event"),
        key=lambda pair: pair[0],
    )
    if 0 < fewest < FEW_EVENTS:
        yield f"With only {which}, intervals and p-values are rough, and may be too confident."


def _fold_warnings(comparison: Comparison) -> Iterator[str]:
    plan, scored, used = comparison.sample.plan, comparison.sample.scored, comparison.headline.n
    if plan.fold and 2 * used < len(scored):
        yield (
            f"Most folds hold one outcome only, so the within-fold results rest on {used:,} of the "
            f"{len(scored):,} scored {plan.unit}s. Use fewer, larger folds."
        )
    if plan.fold and plan.patient:
        folds = scored.groupby(plan.patient, observed=True)[plan.fold].nunique()
        if spread := (folds > 1).sum():
            yield (
                f"{text.count(spread, 'patient')} had rows in more than one fold. Unless those folds' models "
                "never trained on that patient, the results are too good."
            )


def _direction_warnings(comparison: Comparison) -> Iterator[str]:
    if comparison.headline.high < 0.5:
        yield "Higher scores went with fewer events. Scores are never flipped: check the outcome's coding."
    if names := [p.name for p in comparison.sample.comparators if points_down(comparison, p.name)]:
        yield (
            f"Higher values of {text.listing(map(comparison.sample.label, names))} went with fewer events. "
            "A comparator is never flipped: give it so that higher means higher risk."
        )


def warnings(comparison: Comparison) -> list[str]:
    kinds = (_sample_warnings, _fold_warnings, _direction_warnings)
    return [*(words for kind in kinds for words in kind(comparison)), *comparison.sample.plan.warnings]


def _facts(report: Report, comparison: Comparison) -> None:
    sample, own = comparison.sample, comparison.headline
    report.fact(f"AUC{cells.within_folds(sample)}", text.number(own.auc), text.limits(own.low, own.high))
    for name in ("sensitivity", "specificity") if sample.call else ():
        value, low, high = (getattr(_call(comparison), name + part) for part in ("", "_low", "_high"))
        report.fact(name.capitalize(), text.percent(value), text.limits(low, high, text.percent, 0))
    scored, events = sample.scored, text.count(int(sample.scored[sample.plan.outcome].sum()), "event")
    patients = (
        f"; {text.count(scored[sample.plan.patient].nunique(), 'patient')}" if sample.plan.patient else ""
    )
    report.fact(f"{sample.plan.unit.capitalize()}s scored", f"{len(scored):,}", events + patients)


def add_summary(report: Report, comparison: Comparison) -> None:
    sample = comparison.sample
    for sentence in answers(comparison):
        report.answer(sentence)
    for warning in warnings(comparison):
        report.warning(warning)
    _facts(report, comparison)
    if sample.primaries:
        table = comparison.tables["delong"]
        columns: dict[str, cells.Cell] = {
            "Against": cells.labelled(sample, "against"),
            "Events/n": cells.counts,
            "Its AUC": lambda row: text.number(row.auc_against),
            "Score's AUC": lambda row: text.number(row.auc),
            "Difference (95% CI)": cells.difference,
            "p (Holm)": cells.p("p_holm"),
            "p for adding the score": lambda row: text.p_value(
                beside(comparison, row.against).p_likelihood_ratio
            ),
        }
        main = table[(table["family"] == "primary") & (table["end"] == "")]
        caption = f"The primary comparisons, each on the {sample.plan.unit}s that have both values."
        caption += "".join(f" {sample.label(name)} does not apply to them all." for name in sample.regional)
        cells.show(report.summary, main, columns, caption, "delong")
