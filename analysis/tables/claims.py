"""What a comparison supports, in one word for each comparator. The first screen only puts these into words.

up, down     The score ranked better or worse; or added information, or pointed the wrong way.
unclear      The adjusted test is not significant. With folds, adding is judged at a stricter level.
mixed        The finding changes with the stages that are known only as a range.
open         Most stages are known only as a range.
matched      The rows were matched on the comparator, so it cannot rank them.
reversed     Higher values of the comparator went with fewer events.
follow_up    The finding does not survive allowing for the length of follow-up.
few          One outcome is too rare.
untested     No test could be made.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd
from scipy import special, stats

from analysis.chance import FOLD_ALPHA
from analysis.rows import ALPHA, floats
from analysis.sample import Predictor, Sample, remembered
from analysis.tables.discrimination import concordance_table, delong_tests
from analysis.tables.estimates import family, headline, ranking, standing
from analysis.tables.models import addition_tests, score_test

# With fewer events or non-events than this, a small p-value is as likely to be the approximation's fault.
FEWEST_FOR_A_CLAIM = 5
# Of a column's variance. Without matching, about all of it lies within the sets.
_LEFT_WITHIN_SETS = 0.25
_BANDS = 5


def _finding(sample: Sample, test: Any, effect: float, p: float, alpha: float = ALPHA) -> str:
    if math.isnan(p):
        return "untested"
    # A C-index compares events with each other, so it needs no rows without one.
    counts = (test["events"], sample.patients_by_outcome[0])
    others = () if sample.timed else (test["n"] - test["events"], sample.patients_by_outcome[1])
    if min(*counts, *others) < FEWEST_FOR_A_CLAIM:
        return "few"
    return "unclear" if p >= alpha else "up" if effect > 0 else "down"


def fit_finding(sample: Sample, test: Any, p: float) -> str:
    """Of a `models.score_test`. A score that separates the outcomes has no finite coefficient."""
    effect = headline(sample).estimate - 0.5 if math.isnan(test["coef"]) else test["coef"]
    return _finding(sample, test, effect, p, FOLD_ALPHA if sample.plan.fold else ALPHA)


def _versions(sample: Sample, source: str) -> list[str]:
    """A comparator with its ranges at their low end, at their high end, and left out."""
    return [
        p.name for p in sample.predictors if p.kind == "comparator" and p.source == source and p.end != "low"
    ]


def _over_the_ranges(sample: Sample, findings: dict[str, str]) -> str:
    """A claim stands only if it holds in every version of the comparator.

    The ends are no bounds: true stages can rank better than either. So most stages must be determined.
    """
    rows, (main, *others), names = sample.scored, findings.values(), list(findings)
    if 2 * rows[names[-1]].count() < rows[names[0]].count():
        return "open"
    return "mixed" if main in ("up", "down") and set(others) - {main, "untested"} else main


def _alike_by_outcome(sample: Sample, rows: pd.DataFrame, values: np.ndarray) -> bool:
    """Whether both outcomes share one distribution more closely than chance alone would often allow."""
    event, weight = rows[sample.plan.outcome].to_numpy(int), rows.get(sample.plan.weights)
    if len(np.unique(values)) > 2 * _BANDS:
        values = np.searchsorted(np.quantile(values, np.arange(1, _BANDS) / _BANDS), values)
    level = np.unique(values, return_inverse=True)[1]
    table = np.bincount(2 * level + event, weight, 2 * level.max() + 2).reshape(-1, 2)
    if len(table) < 2 or not table.sum(axis=0).all():
        return False
    test = stats.chi2_contingency(table / table.sum(axis=0) * np.bincount(event), correction=False)
    return bool(special.chdtr(test.dof, test.statistic) < ALPHA)


def _alike_within_sets(sets: pd.Series, values: np.ndarray) -> bool:
    within = pd.Series(values, sets.index).groupby(sets, observed=True).var().mean()
    return bool(within < _LEFT_WITHIN_SETS * values.var())


@remembered
def matched_on(sample: Sample) -> list[str]:
    """The comparators on which the rows seem to have been matched."""
    found, sets, sample = [], sample.plan.matched, sample.distinct
    for name in (p.name for p in sample.comparators):
        rows = sample.rows[sample.rows[name].notna()]
        values = floats(rows[name])
        if len(rows) and (
            _alike_by_outcome(sample, rows, values) or (sets and _alike_within_sets(rows[sets], values))
        ):
            found.append(name)
    return found


def _handicapped(sample: Sample, name: str) -> bool:
    """Staging systems share their inputs, so matching on one weakens them all."""
    systems, matched = {own.column for own in sample.plan.against if own.ends}, set(matched_on(sample))
    return name in matched or bool(name in systems and matched & systems)


@remembered
def follows_follow_up(sample: Sample) -> bool:
    """Whether, among rows without the event, the score goes with how long they were followed."""
    plan = sample.plan
    if not plan.exposure:
        return False
    scored = sample.distinct.scored
    rows = scored.loc[scored[plan.outcome] == 0, [plan.score, plan.exposure]].dropna()
    return bool(
        rows.nunique().min() > 1 and stats.spearmanr(rows[plan.score], rows[plan.exposure]).pvalue < ALPHA
    )


def adding_verdict(sample: Sample, source: str, *more: str) -> str:
    tests = addition_tests(sample, sample.timed, *more).set_index("against")
    own = tests.loc[_versions(sample, source)].to_dict("index")
    return _over_the_ranges(sample, {name: fit_finding(sample, t, t["p_holm"]) for name, t in own.items()})


def _ranking_tests(sample: Sample) -> pd.DataFrame:
    table = concordance_table(sample) if sample.timed else delong_tests(sample)
    table = table[(table["predictor"] == sample.plan.score) & (table["against"] != "")]
    return table.rename(columns={"estimate": "difference"}).set_index("against")


def _claim(sample: Sample, other: Predictor, tests: pd.DataFrame) -> dict[str, Any]:
    name, score, exposure = other.name, sample.plan.score, str(sample.plan.exposure)
    own = tests.loc[_versions(sample, name)].to_dict("index")
    ranks = _over_the_ranges(
        sample, {key: _finding(sample, t, t["difference"], t["p_holm"]) for key, t in own.items()}
    )
    theirs, adds = ranking(sample, sample.scored, name), adding_verdict(sample, name)
    # A coin toss beats a comparator that points the wrong way, so that lead says nothing for the score.
    hollow = ranks == "up" and theirs.estimate < 0.5 and standing(sample) != "above"
    if ranks not in ("few", "untested") and _handicapped(sample, name):
        ranks = "matched"
    elif hollow or (theirs.high < 0.5 and ranks not in ("open", "mixed")):
        ranks = "reversed"
    if "up" in (ranks, adds) and follows_follow_up(sample):
        test = score_test(sample, False, name, exposure)
        if fit_finding(sample, test, test["p"]) != "up" or (
            other.primary and adding_verdict(sample, name, exposure) != "up"
        ):
            ranks, adds = ("follow_up" if verdict == "up" else verdict for verdict in (ranks, adds))
    test, added = own[name], addition_tests(sample, sample.timed).set_index("against").loc[name]
    row: dict[str, Any] = {
        "predictor": score,
        "against": name,
        "family": family(other),
        "measure": theirs.measure,
    }
    row |= {"n": test["n"], "events": test["events"], "estimate": theirs.estimate + test["difference"]}
    row |= {"estimate_against": theirs.estimate}
    row |= {key: test[key] for key in ("difference", "ci_low", "ci_high", "p", "p_holm")} | {"ranking": ranks}
    row |= {"method": added["method"], "p_added": added["p"], "p_added_holm": added["p_holm"], "adding": adds}
    return row | {"note": test["note"]}


@remembered
def claims_table(sample: Sample) -> pd.DataFrame:
    """For each comparator, the two tests on which the first screen rests, and their verdicts."""
    tests = _ranking_tests(sample)
    return pd.DataFrame(_claim(sample, other, tests) for other in sample.comparators)
