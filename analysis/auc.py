"""The area under the ROC curve and DeLong's tests, in O(n log n).

A higher score always means that the event is more likely. Rows with a missing value are left out.

``cluster`` names each row's patient; the variance then follows Obuchowski (Biometrics 1997).
``fold`` names the model that scored each row; rows are then compared only within a fold, and the folds'
AUCs are averaged with weights m n / (m + n) for m events and n others. The weights do not depend on the
scores, since inverse-variance weights would favour the folds that happened to do best.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis import text
from analysis.rows import NAN, Column, Z, binary, clusters, codes, floats, members, present, two_sided

_ROUNDING = 1e-12
_TOO_FEW = "No interval: it takes two independent events and two non-events."
_ALIKE = "No interval: the two rank these rows alike, which does not show that they always would."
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
class _Stratum:
    rows: np.ndarray
    event: np.ndarray
    weight: float


@dataclass(frozen=True)
class _Ranked:
    """The complete rows, and those folds of them that hold both outcomes."""

    scores: list[np.ndarray]
    cluster: np.ndarray | None
    strata: list[_Stratum]
    n: int
    events: int
    note: str

    def units(self, rows: np.ndarray) -> int:
        """How many independent observations these rows amount to."""
        return len(rows) if self.cluster is None else int((np.bincount(self.cluster[rows]) > 0).sum())


def _sample(outcome: Column, scores: list[Column], cluster: Column | None, fold: Column | None) -> _Ranked:
    y, columns = binary(outcome), [floats(score) for score in scores]
    keep = present(y, *columns)
    event = y[keep] == 1
    parts = [(rows, event[rows]) for rows in members(codes(fold, keep, "fold"), len(event))]
    parts = [(rows, own) for rows, own in parts if own.any() and not own.all()]
    sizes = np.array([own.sum() * (1 - own.mean()) for _, own in parts])
    strata = [_Stratum(*part, size / sizes.sum()) for part, size in zip(parts, sizes, strict=True)]
    used = [own for _, own in parts] or [event]
    n, events = sum(map(len, used)), int(sum(own.sum() for own in used))
    note = _why_undefined(event) if not strata else ""
    if n < len(event):
        note = f"Leaves out {text.count(len(event) - n, 'row')} in folds with one outcome only."
    return _Ranked([column[keep] for column in columns], clusters(cluster, keep), strata, n, events, note)


def _why_undefined(event: np.ndarray) -> str:
    if not len(event):
        return "Undefined: no row has all the values needed."
    if event.all() or not event.any():
        return f"Undefined: {'every' if event.all() else 'no'} row has the event."
    return "Undefined: no fold holds both outcomes."


def _tie_counts(event: np.ndarray, score: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each row's rank among the distinct scores, and the events and non-events at each of them."""
    distinct, rank = np.unique(score, return_inverse=True)
    events = np.bincount(rank[event], minlength=len(distinct))
    return rank, events, np.bincount(rank) - events


def placements(event: np.ndarray, score: np.ndarray) -> np.ndarray:
    """For each row, the share of the other class against which it is ranked correctly; ties count half."""
    rank, events, others = _tie_counts(event, score)
    of_event = (others.cumsum() - others / 2) / others.sum()
    of_other = 1 - (events.cumsum() - events / 2) / events.sum()
    return np.where(event, of_event[rank], of_other[rank])


def _placements(sample: _Ranked, which: int) -> list[np.ndarray]:
    return [placements(part.event, sample.scores[which][part.rows]) for part in sample.strata]


def _mean(sample: _Ranked, values: list[np.ndarray]) -> float:
    means = [own[part.event].mean() for part, own in zip(sample.strata, values, strict=True)]
    return float(np.average(means, weights=[part.weight for part in sample.strata]))


def _variance(sample: _Ranked, values: list[np.ndarray]) -> float:
    """Of the weighted mean of placements, or of their differences. NaN with under two of either class."""
    overall = _mean(sample, values)
    size = len(sample.scores[0])
    # Row 0 is for non-events and row 1 for events; `cross` carries the correction of the covariance term.
    own_class, cross, units = np.zeros((2, size)), np.zeros((2, size)), [0, 0]
    for part, own in zip(sample.strata, values, strict=True):
        everyone = sample.units(part.rows)
        for side, mask in enumerate((~part.event, part.event)):
            rows, chosen = part.rows[mask], own[mask]
            k = sample.units(rows)
            units[side] += k
            # A fold's only event has no spread of its own: measure it from the overall mean instead.
            influence = (chosen - (chosen.mean() if k > 1 else overall)) * (part.weight / len(rows))
            own_class[side, rows] = influence * math.sqrt(k / max(k - 1, 1))
            if sample.cluster is not None:
                cross[side, rows] = influence * math.sqrt(everyone / max(everyone - 1, 1))
    if min(units) < 2:
        return NAN
    if sample.cluster is None:
        variance = float(np.square(own_class).sum())
    else:
        a, b, c, d = (np.bincount(sample.cluster, row) for row in (*own_class, *cross))
        variance = float(a @ a + b @ b + 2 * c @ d)
    return variance if variance > _ROUNDING**2 else 0.0


def _newcombe_limit(sample: _Ranked) -> float:
    """The lowest AUC that is compatible with a perfect ranking (Newcombe, Stat Med 2006, method 5)."""
    from scipy.optimize import brentq

    sizes = [(p.weight, sample.units(p.rows[p.event]), sample.units(p.rows[~p.event])) for p in sample.strata]

    def excess(area: float) -> float:
        shape = (1 - area) / (2 - area) + area / (1 + area)
        spread = sum(w**2 * (1 + ((m + n) / 2 - 1) * shape) / (m * n) for w, m, n in sizes)
        return (1 - area) - Z**2 * area * spread

    return float(brentq(excess, 0, 1))


def _perfect(area: float) -> bool:
    return min(area, 1 - area) <= _ROUNDING


def auc(outcome: Column, score: Column, *, cluster: Column | None = None, fold: Column | None = None) -> Auc:
    sample = _sample(outcome, [score], cluster, fold)
    counts = (sample.n, sample.events)
    if not sample.strata:
        return Auc(*counts, note=sample.note)
    values = _placements(sample, 0)
    area, variance = _mean(sample, values), _variance(sample, values)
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
    outcome: Column,
    first: Column,
    second: Column,
    *,
    cluster: Column | None = None,
    fold: Column | None = None,
) -> AucDifference:
    """DeLong's two-sided test of two predictors, on the rows that both cover."""
    sample = _sample(outcome, [first, second], cluster, fold)
    if not sample.strata:
        return AucDifference(sample.n, sample.events, note=sample.note)
    ones, twos = _placements(sample, 0), _placements(sample, 1)
    a, b = _mean(sample, ones), _mean(sample, twos)
    variance = _variance(sample, [one - two for one, two in zip(ones, twos, strict=True)])
    known = (sample.n, sample.events, a, b, a - b, variance)
    if math.isnan(variance):
        return AucDifference(*known, note=text.sentences(sample.note, _TOO_FEW))
    if variance == 0 and abs(a - b) < _ROUNDING:
        return AucDifference(*known, 0.0, 0.0, 0.0, 1.0, note=text.sentences(sample.note, _ALIKE))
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


def roc_points(
    outcome: Column, score: Column, *, fold: Column | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates. Folds' curves are averaged upright, so the area is `auc`'s."""
    sample = _sample(outcome, [score], None, fold)
    curves = []
    for part in sample.strata:
        _, events, others = _tie_counts(part.event, sample.scores[0][part.rows])
        curves.append([np.r_[0, count[::-1].cumsum()] / count.sum() for count in (others, events)])
    if not curves:
        return np.empty(0), np.empty(0)
    grid = np.unique(np.concatenate([false for false, _ in curves]))
    heights = np.zeros((len(grid), 2))
    for part, (false, true) in zip(sample.strata, curves, strict=True):
        # A curve can rise straight up, so take its height on arriving at each point and on leaving it.
        leaving = np.interp(grid, false, true)
        first = np.searchsorted(false, grid)
        arriving = np.where(false[first] == grid, true[first], leaving)
        heights += part.weight * np.column_stack([arriving, leaving])
    return np.repeat(grid, 2), heights.ravel()
