"""Proportions, two-by-two tables, McNemar's test and predictive values at a stated prevalence."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

from analysis import text
from analysis.rows import ALPHA, NAN, Column, Z, binary, clusters, present, sampling_weights, two_sided

RATES = ("accuracy", "sensitivity", "specificity", "ppv", "npv")
_GRID = 400


@dataclass(frozen=True)
class Proportion:
    """``x`` of ``n`` rows. With ``n`` = 0 the rest is NaN. Clusters and weights change ``effective_n``."""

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
    return _exact(x, n, x / n, n / design_effect)


def _exact(x: int, n: int, estimate: float, effective_n: float) -> Proportion:
    from statsmodels.stats.proportion import proportion_confint

    low, high = proportion_confint(estimate * effective_n, effective_n, ALPHA, method="beta")
    return Proportion(int(x), int(n), float(estimate), float(low), float(high), float(effective_n))


def share(hits: Column, *, cluster: Column | None = None, weights: Column | None = None) -> Proportion:
    """The share of rows that are 1, with a wider interval where rows share a patient."""
    values = binary(hits, "A proportion's column")
    keep = present(values)
    values, patient = values[keep], clusters(cluster, keep)
    if weights is not None and len(values):
        return _weighted_share(values, patient, sampling_weights(weights, keep))
    effect = 1.0 if patient is None else _design_effect(values, patient)
    return proportion(int(values.sum()), len(values), design_effect=effect)


def _weighted_share(values: np.ndarray, patient: np.ndarray | None, weight: np.ndarray) -> Proportion:
    """With Korn and Graubard's limits, as svyciprop's "beta". Without any spread, on Kish's sample size."""
    unit, n = np.arange(len(values)) if patient is None else patient, len(values)
    estimate, sizes = np.average(values, weights=weight), np.bincount(unit, weight)
    spread, count = np.square(np.bincount(unit, weight * (values - estimate))).sum() / n**2, len(sizes)
    if spread < 1e-24 or count < 2:
        return _exact(int(values.sum()), n, estimate, float(n**2 / (sizes @ sizes)))
    few = (special.stdtrit(n - 1, ALPHA / 2) / special.stdtrit(count - 1, ALPHA / 2)) ** 2
    return _exact(int(values.sum()), n, estimate, few * estimate * (1 - estimate) * (1 - 1 / count) / spread)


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


def confusion(
    outcome: Column, call: Column, *, cluster: Column | None = None, weights: Column | None = None
) -> Confusion:
    y, positive = binary(outcome), binary(call, "A call")
    keep = present(y, positive)
    right = (y == positive).astype(float)
    accuracy, sensitivity, specificity, ppv, npv = (
        share(np.where(keep & among, right, np.nan), cluster=cluster, weights=weights)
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


def mcnemar(
    first: Column, second: Column, *, cluster: Column | None = None, weights: Column | None = None
) -> McNemar:
    """The exact two-sided test of two calls on the same rows; clustered counts are deflated first.

    With weights it is the score test of the weighted difference.
    """
    a, b = binary(first, "A call"), binary(second, "A call")
    keep = present(a, b)
    change, patient = (a - b)[keep], clusters(cluster, keep)
    more, fewer = int((change > 0).sum()), int((change < 0).sum())
    if weights is not None and more + fewer:
        parts = change * sampling_weights(weights, keep)
        spread = max(
            np.linalg.norm(own) for own in (parts, parts if patient is None else np.bincount(patient, parts))
        )
        return McNemar(len(change), more, fewer, two_sided(parts.sum() / spread))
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
    """By Bayes' rule, with Mercaldo's logit limits (Stat Med 2007), or Jeffreys's at an empty cell."""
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
        limits = [_jeffreys_log_ratio(true, m, false, n, tail) for tail in (ALPHA / 2, 1 - ALPHA / 2)]
    else:
        margin = Z * math.sqrt((1 - true) / (true * m) + (1 - false) / (false * n))
        limits = [math.log(true / false) + side * margin for side in (-1, 1)]
    low, high = special.expit(special.logit(prior) + np.array(limits)).tolist()
    return value, min(low, value), max(high, value)


def _jeffreys_log_ratio(true: float, m: float, false: float, n: float, tail: float) -> float:
    """A quantile of the log of the two rates' ratio, under Jeffreys's prior.

    An empty cell leaves the logit without a variance, and adding to each cell drags both limits one way.
    """
    tops = special.betaincinv(true * m + 0.5, (1 - true) * m + 0.5, (np.arange(_GRID) + 0.5) / _GRID)

    def excess(log_ratio: float) -> float:
        bottoms = np.minimum(tops / math.exp(log_ratio), 1)
        return float(1 - special.betainc(false * n + 0.5, (1 - false) * n + 0.5, bottoms).mean() - tail)

    return float(optimize.brentq(excess, -40, 40, xtol=1e-6))
