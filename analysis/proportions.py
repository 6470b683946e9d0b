"""Proportions, two-by-two tables, McNemar's test and predictive values at a stated prevalence."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis import text
from analysis.rows import ALPHA, NAN, Column, Z, binary, clusters, present

RATES = ("accuracy", "sensitivity", "specificity", "ppv", "npv")


@dataclass(frozen=True)
class Proportion:
    """``x`` of ``n``. With ``n`` = 0 the rest is NaN. ``effective_n`` is smaller if rows are clustered."""

    x: int
    n: int
    estimate: float = NAN
    low: float = NAN
    high: float = NAN
    effective_n: float = 0

    def __str__(self) -> str:
        return f"{self.x}/{self.n}, {text.percent_interval(self.estimate, self.low, self.high)}"


def proportion(x: int, n: int, *, design_effect: float = 1) -> Proportion:
    """With Clopper and Pearson's interval; a design effect shrinks the sample, as in Korn and Graubard's."""
    if n == 0:
        return Proportion(0, 0)
    hits, misses = x / design_effect, (n - x) / design_effect
    low = special.betaincinv(hits, misses + 1, ALPHA / 2) if x else 0
    high = special.betaincinv(hits + 1, misses, 1 - ALPHA / 2) if x < n else 1
    return Proportion(int(x), int(n), float(x / n), float(low), float(high), n / design_effect)


def share(hits: Column, *, cluster: Column | None = None) -> Proportion:
    """The share of rows that are 1, with a wider interval where rows share a patient."""
    values = binary(hits, "A proportion's column")
    keep = present(values)
    values, patient = values[keep], clusters(cluster, keep)
    effect = 1.0 if patient is None else _design_effect(values, patient)
    return proportion(int(values.sum()), len(values), design_effect=effect)


def _design_effect(values: np.ndarray, cluster: np.ndarray) -> float:
    residual = values - values.mean()
    sizes = np.bincount(cluster)
    if not residual.any() or len(sizes) == 1:
        # Nothing shows how alike a patient's rows are, so take them to be copies.
        return float(sizes @ sizes / len(values))
    sums = np.bincount(cluster, residual)
    return max(1.0, float(sums @ sums / (residual @ residual)))


@dataclass(frozen=True)
class Confusion:
    tp: int
    fp: int
    tn: int
    fn: int
    accuracy: Proportion
    sensitivity: Proportion
    specificity: Proportion
    ppv: Proportion
    npv: Proportion

    def row(self) -> dict[str, float]:
        """Flat, for a table: the counts, then each rate with its ``_low`` and ``_high``."""
        row: dict[str, float] = {"n": self.accuracy.n, "events": self.sensitivity.n}
        row |= {"tp": self.tp, "fp": self.fp, "tn": self.tn, "fn": self.fn}
        for name in RATES:
            rate = getattr(self, name)
            row |= {name: rate.estimate, f"{name}_low": rate.low, f"{name}_high": rate.high}
        return row

    def __str__(self) -> str:
        return "\n".join(f"{name:<12}{getattr(self, name)}" for name in RATES)


def confusion(outcome: Column, call: Column, *, cluster: Column | None = None) -> Confusion:
    y, positive = binary(outcome), binary(call, "A call")
    keep = present(y, positive)
    right = (y == positive).astype(float)
    accuracy, sensitivity, specificity, ppv, npv = (
        share(np.where(keep & among, right, np.nan), cluster=cluster)
        for among in (keep, y == 1, y == 0, positive == 1, positive == 0)
    )
    counts = (ppv.x, ppv.n - ppv.x, npv.x, npv.n - npv.x)
    return Confusion(*counts, accuracy, sensitivity, specificity, ppv, npv)


@dataclass(frozen=True)
class McNemar:
    n: int
    only_first: int
    only_second: int
    p: float

    def __str__(self) -> str:
        return f"McNemar: {self.only_first} against {self.only_second} of {self.n}, {text.p_phrase(self.p)}"


def mcnemar(first: Column, second: Column, *, cluster: Column | None = None) -> McNemar:
    """The exact two-sided test of two calls on the same rows; clustered counts are deflated first."""
    a, b = binary(first, "A call"), binary(second, "A call")
    keep = present(a, b)
    change, patient = (a - b)[keep], clusters(cluster, keep)
    more, fewer = int((change > 0).sum()), int((change < 0).sum())
    if more == fewer:
        return McNemar(len(change), more, fewer, 1.0 if len(change) else NAN)
    effect = (
        1.0 if patient is None else max(1, np.square(np.bincount(patient, change)).sum() / (more + fewer))
    )
    tail = special.betainc(max(more, fewer) / effect, min(more, fewer) / effect + 1, 0.5)
    return McNemar(len(change), more, fewer, min(1.0, float(2 * tail)))


@dataclass(frozen=True)
class PredictiveValues:
    prevalence: float
    ppv: float = NAN
    ppv_low: float = NAN
    ppv_high: float = NAN
    npv: float = NAN
    npv_low: float = NAN
    npv_high: float = NAN

    def __str__(self) -> str:
        ppv = text.percent_interval(self.ppv, self.ppv_low, self.ppv_high, 1)
        npv = text.percent_interval(self.npv, self.npv_low, self.npv_high, 1)
        return f"At a prevalence of {text.percent(self.prevalence, 1)}: PPV {ppv}, NPV {npv}"


def predictive_values(table: Confusion, prevalence: float) -> PredictiveValues:
    """By Bayes' rule, with the logit intervals of Mercaldo et al. (Stat Med 2007)."""
    se, sp = table.sensitivity, table.specificity
    if not se.n or not sp.n:
        return PredictiveValues(prevalence)
    ppv = _posterior(prevalence, se.estimate, se.effective_n, 1 - sp.estimate, sp.effective_n)
    npv = _posterior(1 - prevalence, sp.estimate, sp.effective_n, 1 - se.estimate, se.effective_n)
    return PredictiveValues(prevalence, *ppv, *npv)


def _posterior(prior: float, true: float, m: float, false: float, n: float) -> tuple[float, float, float]:
    """The chance that a call is right, given its rate among the m it should catch and the n it should not."""
    if true == false == 0:
        return NAN, NAN, NAN
    value = prior * true / (prior * true + (1 - prior) * false)
    if {true, false} & {0, 1}:
        # An empty cell leaves the logit without a variance: Mercaldo's adjustment adds z^2 / 2 to each cell.
        true, false = (true * m + Z**2 / 2) / (m + Z**2), (false * n + Z**2 / 2) / (n + Z**2)
        m, n = m + Z**2, n + Z**2
    centre = special.logit(prior) + math.log(true / false)
    margin = Z * math.sqrt((1 - true) / (true * m) + (1 - false) / (false * n))
    low, high = special.expit([centre - margin, centre + margin]).tolist()
    return value, min(low, value), max(high, value)
