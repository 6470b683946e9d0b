"""The estimates that follow a sample's design: its strata, patients, weights and times."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from analysis import text
from analysis.auc import Auc, auc, paired_difference
from analysis.chance import Standing, against_chance
from analysis.concordance import concordance, concordance_difference
from analysis.conditional import conditional_logistic
from analysis.cox import cox
from analysis.groups import holm
from analysis.logistic import logistic
from analysis.regression import Regression
from analysis.rows import NAN
from analysis.sample import Predictor, Sample, remembered
from analysis.strata import Grouping

_GROUP = "(group)"


@dataclass(frozen=True)
class Ranking:
    """An AUC or a C-index, as ``measure`` says; or the difference of two, with ``p``."""

    measure: str
    n: int
    events: int
    estimate: float
    se: float
    low: float
    high: float
    p: float
    note: str


def area(sample: Sample, rows: pd.DataFrame, name: str, *, pooled: bool = False) -> Auc:
    column = sample.pooled(name) if pooled else name
    return auc(rows[sample.plan.outcome], rows[column], **sample.grouping(rows, pooled=pooled))


def ranking(
    sample: Sample, rows: pd.DataFrame, name: str, minus: str | None = None, grouping: Grouping | None = None
) -> Ranking:
    """How well a column ranks the outcomes, or how much better than ``minus``: with times, by the C-index."""
    y, score, by = rows[sample.plan.outcome], rows[name], grouping or sample.grouping(rows)
    if sample.timed:
        time = rows[sample.plan.time]
        c = (
            concordance_difference(time, y, score, rows[minus], **by)
            if minus
            else concordance(time, y, score, **by)
        )
        return Ranking("C-index", c.n, c.events, c.estimate, c.se, c.ci_low, c.ci_high, c.p, c.note)
    if minus:
        d = paired_difference(y, score, rows[minus], **by)
        return Ranking(
            "AUC", d.n, d.events, d.difference, math.sqrt(d.variance), d.ci_low, d.ci_high, d.p, d.note
        )
    a = auc(y, score, **by)
    return Ranking("AUC", a.n, a.events, a.auc, math.sqrt(a.variance), a.low, a.high, NAN, a.note)


@remembered
def headline(sample: Sample) -> Ranking:
    return ranking(sample, sample.rows, sample.plan.score)


def standing(sample: Sample) -> Standing:
    """Of the score against chance."""
    own = headline(sample)
    return against_chance(own.estimate, own.low, own.high, folded=bool(sample.plan.fold))


def fit(
    sample: Sample, rows: pd.DataFrame, terms: Sequence[str], timed: bool, *, tests: bool = True
) -> Regression:
    """Cox's regression, or the logistic one: conditional, if the strata are matched sets or small."""
    plan, strata = sample.plan, sample.strata_beside(terms)
    weights = None if plan.matched else plan.weights
    if timed:
        time = str(plan.time)
        return cox(
            rows, time, plan.outcome, terms, strata=strata, cluster=plan.patient, weights=weights, tests=tests
        )
    if sample.sets not in strata:
        return logistic(
            rows, plan.outcome, terms, strata=strata, cluster=plan.patient, weights=weights, tests=tests
        )
    others = [name for name in strata if name != sample.sets]
    found = conditional_logistic(
        rows, plan.outcome, terms, str(sample.sets), strata=others, cluster=plan.patient, tests=tests
    )
    return replace(
        found, note=text.sentences(found.note, "A conditional model takes no weights." * bool(weights))
    )


@remembered
def fitted(sample: Sample, terms: tuple[str, ...], timed: bool) -> Regression:
    return fit(sample, sample.rows, terms, timed)


def group_fit(sample: Sample, groups: pd.Series) -> Regression:
    """The outcome's regression on some groups of the rows."""
    return fit(sample, sample.rows.assign(**{_GROUP: groups}), [_GROUP], sample.timed)


def family(other: Predictor) -> str:
    """Of the score's test against this predictor."""
    return "primary" if other.primary and other.kind == "comparator" else "secondary"


def holm_by_family(tests: pd.DataFrame) -> np.ndarray:
    """Holm's adjustment of ``p`` within each ``family``.

    An analysis at one ``end`` of the stage ranges is adjusted as if it replaced the main one: with the other
    comparators at that end, or as they are if they have no ranges.
    """
    p, families, ends = (tests[name].to_numpy() for name in ("p", "family", "end"))
    # Each predictor's ends directly follow it, so counting the others numbers the tests.
    number, adjusted = (ends == "").cumsum(), np.full(len(p), NAN)
    for name, end in set(zip(families, ends, strict=True)):
        own = (families == name) & (ends == end)
        rivals = (families == name) & (ends == "") & ~np.isin(number, number[own])
        adjusted[own] = holm(np.r_[p[own], p[rivals]])[: own.sum()]
    return adjusted
