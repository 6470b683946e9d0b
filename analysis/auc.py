"""The area under the ROC curve and DeLong's tests, in O(n log n).

A higher score always means that the event is more likely. Rows with a missing value are left out.

The keywords are those of `strata.Grouping`. With ``cluster``, the variance follows Obuchowski (Biometrics
1997). With ``fold`` or ``centre``, the strata's AUCs are averaged with weights m n / (m + n) for m events and
n others. The weights do not depend on the scores, since inverse-variance weights would favour the strata that
happened to do best. With ``sets``, every pair within a matched set counts alike, as in R's concordance.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy import special

from analysis import text
from analysis.rows import NAN, Column, Z, binary, floats, present, two_sided
from analysis.strata import Grouping, Strata, strata_of

_ROUNDING = 1e-12
_TOO_FEW = "No interval: it takes two independent events and two non-events."
RANKED_ALIKE = "No interval: the two rank these rows alike, which does not show that they always would."
_ONE_PERFECT = "One AUC is 0 or 1, which DeLong's method takes as certain: the interval may be too narrow."


@dataclass(frozen=True)
class Auc:
    """``ci_*`` is DeLong's interval, as pROC gives it. ``low`` and ``high`` are the ones to report.

    They are the ``logit_*`` limits, which cover better near 1, or Newcombe's score limits at an AUC of
    exactly 0 or 1. Whenever a value is NaN, ``note`` says why.
    """

    n: int
    events: int
    auc: float = NAN
    variance: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    logit_low: float = NAN
    logit_high: float = NAN
    low: float = NAN
    high: float = NAN
    note: str = ""

    def __str__(self) -> str:
        summary = f"AUC {text.interval(self.auc, self.low, self.high)}; n = {self.n}, events = {self.events}"
        return f"{summary}. {self.note}".strip()


@dataclass(frozen=True)
class AucDifference:
    """The first AUC minus the second. ``df`` is set for the unpaired test, which uses Welch's t.

    For two predictors that rank alike the limits are pROC's, 0 and 0, which `text.interval` does not show.
    """

    n: int
    events: int
    first: float = NAN
    second: float = NAN
    difference: float = NAN
    variance: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    z: float = NAN
    p: float = NAN
    df: float = NAN
    note: str = ""

    def __str__(self) -> str:
        shown = text.interval(self.difference, self.ci_low, self.ci_high, 3, signed=True)
        return f"AUC difference {shown}, {text.p_phrase(self.p)}; n = {self.n}. {self.note}".strip()


@dataclass(frozen=True)
class _Ranked:
    """The complete rows of the strata that hold both outcomes.

    A ``cell`` is one outcome of one stratum. ``mass`` and ``units`` have a row per stratum and a column per
    outcome: the total weight, and the number of patients. ``share`` is each stratum's part in the mean.
    """

    event: np.ndarray
    scores: list[np.ndarray]
    strata: Strata
    cell: np.ndarray
    mass: np.ndarray
    units: np.ndarray
    share: np.ndarray
    n: int
    events: int
    note: str

    def means(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.cell, values * self.strata.weight).reshape(-1, 2) / self.mass

    def mean(self, values: np.ndarray) -> float:
        return float(np.average(self.means(values)[:, 1], weights=self.share))


def _sample(outcome: Column, scores: list[Column], grouping: Grouping) -> _Ranked:
    y, columns = binary(outcome), [floats(score) for score in scores]
    keep = present(y, *columns)
    everyone, strata = y[keep] == 1, strata_of(keep, **grouping)
    mass = np.bincount(2 * strata.number + everyone, strata.weight, 2 * strata.count).reshape(-1, 2)
    mixed = mass.min(axis=1) > 0
    used, note = mixed[strata.number], ""
    if not mixed.any():
        note = _why_undefined(everyone, strata.noun)
    elif not mixed.all():
        note = f"Leaves out {text.count(int((~used).sum()), 'row')} whose {strata.noun} has one outcome only."
    event, mass, strata = everyone[used], mass[mixed], strata if mixed.all() else strata.among(used)
    cell, counted = 2 * strata.number + event, event if mixed.any() else everyone
    sizes = mass.prod(axis=1) / (mass.sum(axis=1) if grouping.get("sets") is None else 1)
    units, share = strata.patients_in(cell, mass.size).reshape(-1, 2), sizes / sizes.sum()
    columns = [column[keep][used] for column in columns]
    return _Ranked(event, columns, strata, cell, mass, units, share, len(counted), int(counted.sum()), note)


def _why_undefined(event: np.ndarray, stratum: str) -> str:
    if not len(event):
        return "Undefined: no row has all the values needed."
    if event.all() or not event.any():
        return f"Undefined: {'every' if event.all() else 'no'} row has the event."
    return f"Undefined: no {stratum} holds both outcomes."


def _tie_counts(sample: _Ranked, which: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's rank among the distinct scores, and the weight of non-events and of events at each."""
    rank = sample.strata.ranks(sample.scores[which])
    return rank, np.bincount(2 * rank + sample.event, sample.strata.weight, 2 * rank.max() + 2).reshape(-1, 2)


def _placements(sample: _Ranked, which: int) -> np.ndarray:
    rank, counts = _tie_counts(sample, which)
    below = (counts.cumsum(axis=0) - counts / 2).ravel()[2 * rank + ~sample.event]
    earlier, other = (sample.mass.cumsum(axis=0) - sample.mass).ravel(), sample.cell ^ 1
    share = (below - earlier[other]) / sample.mass.ravel()[other]
    return np.where(sample.event, share, 1 - share)


def placements(event: np.ndarray, score: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class against which it is ranked correctly; ties count half."""
    return _placements(_sample(event, [score], {}), 0)


def _variance(sample: _Ranked, values: np.ndarray) -> float:
    """Of the weighted mean of placements, or of their differences. NaN with under two of either class."""
    strata, k, means, overall = sample.strata, sample.units, sample.means(values), sample.mean(values)
    if k.sum(axis=0).min() < 2:
        return NAN
    small = strata.small(np.ones(strata.count, bool))
    # A stratum's only event has no spread of its own: measure it from the overall mean instead.
    middle = np.where((k > 1) & ~small[:, None], means, overall)
    influence = (values - middle.ravel()[sample.cell]) * strata.weight
    influence *= (sample.share[:, None] / sample.mass).ravel()[sample.cell]
    variance = 0.0
    if small.any():
        whole = (small / np.sqrt(1 - sample.share))[strata.number] * sample.event
        variance = float(np.square(np.bincount(strata.units(small), influence * whole)).sum())
        influence *= ~small[strata.number]
    own_class = influence * np.sqrt(k / np.maximum(k - 1, 1)).ravel()[sample.cell]
    if strata.patient is None:
        variance += float(own_class @ own_class)
    else:
        everyone = strata.patients_in(strata.number, strata.count)
        cross = influence * np.sqrt(everyone / np.maximum(everyone - 1, 1))[strata.number]
        sides = (sample.event, ~sample.event)
        a, b, c, d = (np.bincount(strata.patient, row * side) for row in (own_class, cross) for side in sides)
        variance += float(a @ a + b @ b + 2 * c @ d)
    return variance if variance > _ROUNDING**2 else 0.0


def _newcombe_limit(sample: _Ranked) -> float:
    """The lowest AUC that is compatible with a perfect ranking (Newcombe, Stat Med 2006, method 5)."""
    from scipy.optimize import brentq

    def excess(area: float) -> float:
        shape = (1 - area) / (2 - area) + area / (1 + area)
        spread = sample.share**2 @ ((1 + (sample.units.mean(axis=1) - 1) * shape) / sample.units.prod(axis=1))
        return (1 - area) - Z**2 * area * spread

    return float(brentq(excess, 0, 1))


def _perfect(area: float) -> bool:
    return min(area, 1 - area) <= _ROUNDING


def auc(outcome: Column, score: Column, **grouping: Unpack[Grouping]) -> Auc:
    sample = _sample(outcome, [score], grouping)
    counts = (sample.n, sample.events)
    if not sample.strata.count:
        return Auc(*counts, note=sample.note)
    values = _placements(sample, 0)
    area, variance = sample.mean(values), _variance(sample, values)
    if math.isnan(variance):
        return Auc(*counts, area, note=text.sentences(sample.note, _TOO_FEW))
    if variance == 0:
        return _without_spread(sample, area)
    margin = Z * math.sqrt(variance)
    low, high = special.expit(special.logit(area) + np.array([-1, 1]) * margin / (area * (1 - area))).tolist()
    delong = max(area - margin, 0.0), min(area + margin, 1.0)
    return Auc(*counts, area, variance, *delong, low, high, low, high, sample.note)


def _without_spread(sample: _Ranked, area: float) -> Auc:
    if not _perfect(area):
        low, high, why = NAN, NAN, "No interval: the predictor does not vary between or within the outcomes."
    else:
        area, limit = float(round(area)), _newcombe_limit(sample)
        low, high = (limit, 1.0) if area else (0.0, 1 - limit)
        why = "The outcomes do not overlap, so DeLong's interval has no width; Newcombe's is shown."
    return Auc(
        sample.n, sample.events, area, 0.0, area, area, NAN, NAN, low, high, text.sentences(sample.note, why)
    )


def paired_difference(
    outcome: Column, first: Column, second: Column, **grouping: Unpack[Grouping]
) -> AucDifference:
    """DeLong's two-sided test of two predictors, on the rows that both cover."""
    sample = _sample(outcome, [first, second], grouping)
    if not sample.strata.count:
        return AucDifference(sample.n, sample.events, note=sample.note)
    ones, twos = _placements(sample, 0), _placements(sample, 1)
    a, b = sample.mean(ones), sample.mean(twos)
    variance = _variance(sample, ones - twos)
    known = (sample.n, sample.events, a, b, a - b, variance)
    if math.isnan(variance):
        return AucDifference(*known, note=text.sentences(sample.note, _TOO_FEW))
    if variance == 0 and abs(a - b) < _ROUNDING:
        return AucDifference(*known, 0.0, 0.0, 0.0, 1.0, note=text.sentences(sample.note, RANKED_ALIKE))
    if variance == 0:
        return AucDifference(
            *known, note=text.sentences(sample.note, "No test: the difference has no variance.")
        )
    error = math.sqrt(variance)
    z, note = (a - b) / error, text.sentences(sample.note, _ONE_PERFECT if _perfect(a) or _perfect(b) else "")
    return AucDifference(*known, a - b - Z * error, a - b + Z * error, z, two_sided(z), note=note)


def unpaired_difference(first: Auc, second: Auc) -> AucDifference:
    """DeLong's test of two AUCs from different patients, with Welch's degrees of freedom as in pROC."""
    difference, variance = first.auc - second.auc, first.variance + second.variance
    known = (first.n + second.n, first.events + second.events, first.auc, second.auc, difference, variance)
    # A small group often ranks perfectly by luck. Taking its AUC as certain would make a finding of that.
    if not (first.variance > 0 and second.variance > 0):
        return AucDifference(*known, note="No test: one group's AUC has no variance.")
    df = variance**2 / (first.variance**2 / (first.n - 1) + second.variance**2 / (second.n - 1))
    t = difference / math.sqrt(variance)
    margin = float(special.stdtrit(df, special.ndtr(Z))) * math.sqrt(variance)
    p = float(2 * special.stdtr(df, -abs(t)))
    return AucDifference(*known, difference - margin, difference + margin, t, p, df)


def roc_points(outcome: Column, score: Column, **grouping: Unpack[Grouping]) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates. The strata's curves are averaged upright, so the area is `auc`'s."""
    sample = _sample(outcome, [score], grouping)
    if not sample.strata.count:
        return np.empty(0), np.empty(0)
    rank, counts = _tie_counts(sample, 0)
    stratum = np.zeros(len(counts), int)
    stratum[rank] = sample.strata.number
    parts = np.split(counts, np.flatnonzero(np.diff(stratum)) + 1)
    totals = [np.r_[[[0, 0]], part[::-1].cumsum(axis=0)] for part in parts]
    curves = [(total / total[-1]).T for total in totals]
    grid = np.unique(np.concatenate([false for false, _ in curves]))
    heights = np.zeros((len(grid), 2))
    for share, (false, true) in zip(sample.share, curves, strict=True):
        # A curve can rise straight up, so take its height on arriving at each point and on leaving it.
        leaving = np.interp(grid, false, true)
        first = np.searchsorted(false, grid)
        arriving = np.where(false[first] == grid, true[first], leaving)
        heights += share * np.column_stack([arriving, leaving])
    return np.repeat(grid, 2), heights.ravel()
