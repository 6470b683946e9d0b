"""The first screen's warnings: what could make its answer wrong."""

from __future__ import annotations

import math
from collections.abc import Iterator

from analysis import text
from analysis.comparison import Comparison
from analysis.rows import ALPHA
from analysis.tables.claims import claims_table, follows_follow_up, matched_on
from analysis.tables.estimates import standing
from analysis.writeup import cells

FEW_EVENTS = 20


def _unscored_warning(comparison: Comparison) -> str:
    sample, bounds = comparison.sample, comparison.tables["unscored_bounds"]
    total = comparison.tables["unscored"].iloc[-1]
    own, lead = ("c_index", "c_difference") if sample.timed else ("auc", "difference")
    worst, best = bounds[bounds["measure"] == own].itertuples()
    measure = comparison.discrimination.measure
    words = (
        f"{total['unscored']:,} of {text.count(total['n'], sample.plan.unit)} had no score, "
        f"{total['unscored_events']:,} of them with the event."
    )
    if math.isnan(worst.estimate):
        return f"{words} The {measure} with them is undefined: {worst.note.removeprefix('Undefined: ')}"
    words += f" With them, the {measure} would lie between{' about' * sample.timed}"
    words += f" {worst.estimate:.2f} (all ranked wrongly)"
    words += f" and {best.estimate:.2f} (all rightly)."
    tests = bounds[(bounds["case"] == "worst") & (bounds["measure"] == lead)]
    shaky = set(tests["against"][~(tests["ci_low"] > 0)])
    leads = (row.against for row in claims_table(sample).itertuples() if row.ranking == "up")
    if lost := [sample.label(name) for name in leads if name in shaky]:
        words += f" In the worst case the lead over {text.listing(lost)} is no longer shown."
    return words


def _sample_warnings(comparison: Comparison) -> Iterator[str]:
    sample, own = comparison.sample, comparison.discrimination
    if len(sample.dropped):
        tally = sample.dropped["reason"].value_counts()
        reasons = text.listing(f"{reason} ({n:,})" for reason, n in tally.items())
        yield f"Left out of everything: {text.count(tally.sum(), sample.plan.unit)}. Reasons: {reasons}."
    if "unscored" in comparison.tables:
        yield _unscored_warning(comparison)
    with_event, without = sample.patients_by_outcome
    # Several slides of one patient are one event, however many rows they fill.
    counts = [
        (own.events, text.count(own.events, "event")),
        (own.n - own.events, text.count(own.n - own.events, "non-event")),
        (with_event, f"{text.count(with_event, 'patient')} with the event"),
        (without, f"{text.count(without, 'patient')} without the event"),
    ]
    fewest, which = min(counts[::2] if sample.timed else counts, key=lambda pair: pair[0])
    if 0 < fewest < FEW_EVENTS:
        yield f"With only {which}, intervals and p-values are rough, and may be too confident."


def _passes_narrowly(comparison: Comparison) -> bool:
    """Whether an interval or a p-value seems to show what the first screen does not claim."""
    sample, own = comparison.sample, comparison.discrimination
    added = (row.p_added_holm for row in claims_table(sample).itertuples() if row.adding == "unclear")
    return any(p < ALPHA for p in added) or (standing(sample) == "at" and not own.low <= 0.5 <= own.high)


def _fold_warnings(comparison: Comparison) -> Iterator[str]:
    sample, used = comparison.sample, comparison.headline.n
    plan, scored = sample.plan, sample.scored
    if sample.strata and not sample.timed and 2 * used < len(scored):
        yield (
            f"Compared{cells.within(sample)}, the results rest on {used:,} of the {len(scored):,} scored "
            f"{plan.unit}s: the others have none of the other outcome to be compared with."
        )
    if plan.fold and _passes_narrowly(comparison):
        yield (
            "The folds learnt from each other's patients, which makes luck look like signal more often than "
            "intervals and p-values allow. So a narrow pass does not count here."
        )
    if plan.retested:
        yield (
            f"Several folds tested the same patients, so the counts are of {len(sample.rows):,} test cases "
            f"from {text.count(sample.rows[plan.patient or plan.retested].nunique(), 'patient')}. Intervals "
            "and tests count each patient once. They hold if no fold trained on its own test patients."
        )
    elif plan.fold and plan.patient:
        folds = scored.groupby(plan.patient, observed=True)[plan.fold].nunique()
        if spread := (folds > 1).sum():
            yield (
                f"{text.count(spread, 'patient')} had rows in more than one fold. Unless those folds' models "
                "never trained on that patient, the results are too good."
            )


def _design_warnings(comparison: Comparison) -> Iterator[str]:
    sample, plan = comparison.sample, comparison.sample.plan
    if (matched := matched_on(sample)) and not plan.matched:
        yield (
            f"{plan.unit.capitalize()}s with and without the event are alike in "
            f"{text.listing(map(sample.label, matched))}, as if they had been matched. If they were, name "
            "the sets with `--matched`."
        )
    if plan.time and len(lacking := sample.scored[sample.scored[plan.time].isna()]):
        events = text.count(int(lacking[plan.outcome].sum()), "event")
        yield f"{text.count(len(lacking), plan.unit)}, with {events}, had no time. " + (
            "The claims leave them out; `--time none` keeps them, but ignores censoring."
            if sample.timed
            else "So nothing here allows for censoring."
        )
    if follows_follow_up(sample):
        yield (
            "The score goes with the length of follow-up, and longer follow-up finds more events. Give the "
            "time to each event, so that censoring can be allowed for."
        )


def _direction_warnings(comparison: Comparison) -> Iterator[str]:
    sample = comparison.sample
    if standing(sample) == "below":
        yield "Higher scores went with fewer events. Scores are never flipped: check the outcome's coding."
    if names := [row.against for row in claims_table(sample).itertuples() if row.ranking == "reversed"]:
        yield (
            f"Higher values of {text.listing(map(sample.label, names))} went with fewer events. "
            "A comparator is never flipped: give it so that higher means higher risk."
        )


def warnings(comparison: Comparison) -> list[str]:
    kinds = (_sample_warnings, _fold_warnings, _design_warnings, _direction_warnings)
    return [*(words for kind in kinds for words in kind(comparison)), *comparison.sample.plan.warnings]
