"""What a comparison found, in the sentences of a paper."""

from __future__ import annotations

import math
from typing import Any

from analysis import text
from analysis.comparison import Comparison
from analysis.regression import ratios
from analysis.tables.calls import event_rate
from analysis.tables.claims import (
    FEWEST_FOR_A_CLAIM,
    adding_verdict,
    claims_table,
    fit_finding,
    follows_follow_up,
    matched_on,
)
from analysis.tables.estimates import ranking, standing
from analysis.tables.models import UNIVARIATE, score_test
from analysis.writeup import cells

HELD_WITH_SIZE = "That held with the tile count in the model too."
_RANKING = {
    "up": "ranked {units} better than {names}",
    "down": "ranked {units} worse than {names}",
    "unclear": "was not shown to differ from {names} in ranking {units}",
    "matched": "could not be judged against {names}, as the {units} {matched}",
    "follow_up": "could not be judged against {names}, as it goes with the length of follow-up",
    "mixed": "has no settled result against {names}, as it changes with the stages known only as a range",
    "open": "could not be judged against {names}, as most stages are known only as a range",
    "reversed": "could not be judged against {names}, in which higher values went with fewer events",
    "few": "could not be judged against {names}, as one outcome is too rare",
    "untested": "could not be tested against {names}",
}
_ADDING = {
    "up": "added information to {names}",
    "matched": "told apart {units} that were alike in {names}",
    "follow_up": "could not be judged beside {names}, as it goes with the length of follow-up",
    "down": "pointed the wrong way beside {names}",
    "unclear": "was not shown to add information to {names}",
    "mixed": "has no settled result beside {names}, as it changes with the stages known only as a range",
    "open": "could not be judged beside {names}, as most stages are known only as a range",
    "few": "could not be judged beside {names}, as one outcome is too rare",
    "untested": "could not be modelled beside {names}",
}


def _clauses(comparison: Comparison, verdicts: dict[str, str], phrases: dict[str, str]) -> str:
    sample, clauses = comparison.sample, []
    basis = text.listing(map(sample.label, matched_on(sample)))
    matched = f"{'were' if sample.plan.matched else 'seem to be'} matched on {basis}"
    for kind, phrase in phrases.items():
        if names := [sample.label(name) for name, own in verdicts.items() if own == kind]:
            joined = text.listing(names, "and" if kind in ("up", "down") else "or")
            clauses.append(phrase.format(units=f"{sample.plan.unit}s", names=joined, matched=matched))
    return "; it ".join(clauses)


def subject(comparison: Comparison) -> str:
    score = comparison.sample.plan.score
    return "the score" if score == "score" else comparison.sample.label(score)


def _discrimination_sentence(comparison: Comparison) -> str:
    sample, own = comparison.sample, comparison.discrimination
    size = f"{text.count(own.n, sample.plan.unit)} with {text.count(own.events, 'event')}"
    weighted = "weighted " * bool(sample.plan.weights and not sample.plan.matched)
    opening = f"The {weighted}{own.measure} of {subject(comparison)} for {sample.label(sample.plan.outcome)}"
    if math.isnan(own.estimate):
        sentence = f"{opening} is undefined in {size}: {own.note.removeprefix('Undefined: ')}"
    else:
        basis = f", compared{cells.within(sample)}" if sample.strata else ""
        sentence = f"{opening} is {own.estimate:.2f} ({text.limits(own.low, own.high)}) in {size}{basis}."
        why = "" if own.low <= 0.5 <= own.high else ", once the folds' overlap in training is allowed for"
        at_chance = f"That cannot be told from chance{why}." * (standing(sample) == "at")
        sentence = text.sentences(sentence, at_chance, own.note)
    if sample.strata and (sample.plan.weights or not sample.plan.matched):
        everyone = sample.grouping(sample.rows, pooled=True)
        pooled = ranking(sample, sample.rows, sample.pooled(sample.plan.score), None, everyone)
        if not math.isnan(pooled.estimate):
            how = (
                "Weighted to the population"
                if sample.plan.matched
                else "Pooled, which also credits differences between them"
            )
            sentence += f" {how}, it is {text.interval(pooled.estimate, pooled.low, pooled.high)}."
    return sentence


def _in_model(comparison: Comparison) -> str:
    return f"In {cells.model(comparison.sample, comparison.sample.timed)}"


def adding_verdict_words(comparison: Comparison) -> tuple[str, str]:
    """Whether the score adds to the primary comparators, to follow a subject; and whether size undoes it."""
    sample, matched = comparison.sample, matched_on(comparison.sample)
    verdicts = {
        row.against: row.adding for row in claims_table(sample).itertuples() if row.family == "primary"
    }
    added = [name for name, own in verdicts.items() if own == "up"]
    verdicts |= {name: "matched" for name in added if name in matched}
    clauses = _clauses(comparison, verdicts, _ADDING)
    if not (sample.size and added):
        return clauses, ""
    lost = [sample.label(name) for name in added if adding_verdict(sample, name, sample.size) != "up"]
    return clauses, (
        f"With the tile count in the model too, that was no longer shown for {text.listing(lost)}."
        if lost
        else HELD_WITH_SIZE
    )


def _adding_sentence(comparison: Comparison) -> str:
    clauses, with_size = adding_verdict_words(comparison)
    return text.sentences(f"{_in_model(comparison)}, {subject(comparison)} {clauses}.", with_size)


def hazard_ratio(comparison: Comparison) -> tuple[str, str, str] | None:
    """What it is a ratio of, its value and its limits. Of the call, if there is one: that reads best."""
    sample, table = comparison.sample, comparison.tables["cox"]
    name = sample.call or sample.plan.score
    row = next(table[(table["model"] == UNIVARIATE) & (table["term"] == name)].itertuples())
    if math.isnan(row.log_ratio):
        return None
    value, low, high = ratios([row.step * log for log in (row.log_ratio, row.log_low, row.log_high)])
    what = (
        "of high against low risk"
        if sample.call
        else f"per {row.step:g} of {subject(comparison)}{cells.scale(sample)}"
    )
    return what, text.significant(value), text.limits(low, high, text.significant, 3)


def _hazard_sentence(comparison: Comparison) -> str | None:
    ratio = hazard_ratio(comparison)
    return ratio and "{}, the hazard ratio {} is {} ({}).".format(_in_model(comparison), *ratio)


def call_row(comparison: Comparison) -> Any:
    table = comparison.tables["performance"]
    return next(table[table["predictor"] == comparison.sample.call].itertuples())


def _call_sentence(comparison: Comparison) -> str:
    call, unit = call_row(comparison), comparison.sample.plan.unit
    rate = event_rate(comparison.sample, comparison.sample.rows.dropna(subset=call.predictor))
    where = "in the weighted population" if comparison.sample.plan.weights else "here"
    sentence = (
        f"The high-risk call caught {call.tp:,} of {text.count(call.events, 'event')} and wrongly flagged "
        f"{call.fp:,} of {text.count(call.n - call.events, f'other {unit}')}."
    )
    if "predictive_values" in comparison.tables and call.tp + call.fp:
        stated = comparison.tables["predictive_values"].iloc[0]
        sentence += (
            f" Its positive predictive value is {text.percent(call.ppv)} {where}, where "
            f"{text.percent(rate)} had the event, and would be {text.percent(stated['ppv'])} "
            f"at a prevalence of {100 * stated['prevalence']:g}% "
            f"({text.limits(stated['ppv_low'], stated['ppv_high'], text.percent, 0)})."
        )
    return sentence


def _centre_sentence(comparison: Comparison) -> str | None:
    if (table := comparison.tables.get("by_centre")) is None:
        return None
    table, measure = cells.by_measure(comparison.sample, table), comparison.discrimination.measure
    fewest = table["auc_events"].clip(
        upper=None if comparison.sample.timed else table["auc_n"] - table["auc_events"]
    )
    centres = table[fewest >= FEWEST_FOR_A_CLAIM].dropna(subset="auc")
    if len(centres) < 2:
        return None
    low, high = (centres.loc[index] for index in (centres["auc"].idxmin(), centres["auc"].idxmax()))
    which = f"{len(centres)} centres" + " with enough events" * (len(centres) < len(table))
    if f"{low['auc']:.2f}" == f"{high['auc']:.2f}":
        return f"The {measure} was {low['auc']:.2f} in each of the {which}."
    return (
        f"Over the {which}, the {measure} ran from {low['auc']:.2f} (centre {low['level']}) "
        f"to {high['auc']:.2f} (centre {high['level']})."
    )


def _fold_sentence(comparison: Comparison) -> str | None:
    """The figure that papers give for splits whose test sets overlap."""
    if not comparison.sample.plan.retested or "fold_means" not in comparison.tables:
        return None
    row = comparison.tables["fold_means"].iloc[0]
    return (
        f"Taking each fold as a whole, the mean {comparison.discrimination.measure} of "
        f"{text.count(row['folds'], 'fold')} is {text.number(row['mean'], 3)} "
        f"(SD {text.number(row['sd'], 3)})."
    )


def ranking_verdict(comparison: Comparison, family: str) -> str:
    claims = claims_table(comparison.sample).itertuples()
    clauses = _clauses(
        comparison, {row.against: row.ranking for row in claims if row.family == family}, _RANKING
    )
    return clauses and f"{subject(comparison)} {clauses}."


def _adjusted_sentence(comparison: Comparison) -> str:
    sample = comparison.sample
    test = score_test(sample, sample.timed, *sample.plan.adjust)
    verdict = fit_finding(sample, test, test["p"])
    if verdict == "up" and follows_follow_up(sample):
        longer = score_test(sample, False, *sample.plan.adjust, str(sample.plan.exposure))
        verdict = "up" if fit_finding(sample, longer, longer["p"]) == "up" else "follow_up"
    finding = _ADDING[verdict].format(names=text.listing(sample.plan.adjust))
    detail = f". {test['note']}" if test["method"] == "not fitted" else f" ({text.p_phrase(test['p'])})."
    return f"In one model with all the named columns, {subject(comparison)} {finding}{detail}"


def findings(comparison: Comparison) -> list[str]:
    """The main one first."""
    sample = comparison.sample
    sentences: list[str | None] = [_discrimination_sentence(comparison)]
    if not math.isnan(comparison.discrimination.estimate):
        if primary := ranking_verdict(comparison, "primary"):
            design = [cells.within(sample).strip(), "allowing for censoring" * sample.timed]
            opening = ", ".join(filter(None, [sample.label(sample.plan.outcome), *design]))
            sentences = [f"For {opening}, {primary}", *sentences, _adding_sentence(comparison)]
        if secondary := ranking_verdict(comparison, "secondary"):
            sentences.append(f"In secondary tests, {secondary}")
    if sample.plan.adjust:
        sentences.append(_adjusted_sentence(comparison))
    if sample.timed:
        sentences.append(_hazard_sentence(comparison))
    elif sample.call and 0 < call_row(comparison).events < call_row(comparison).n:
        sentences.append(_call_sentence(comparison))
    return list(filter(None, [*sentences, _fold_sentence(comparison), _centre_sentence(comparison)]))
