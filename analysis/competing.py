"""Competing risks. ``cause`` is 0 for censored, 1 for the event of interest and 2 for what prevents it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.likelihood import TOLERANCE, invert, unbounded_note, within_strata
from analysis.regression import (
    NotEstimable,
    Regression,
    maximise,
    require_patients,
    sandwich,
    shortfall,
    sparse_note,
)
from analysis.rows import NAN, Column, Z, binary, floats, present, sampling_weights
from analysis.strata import strata_of
from analysis.survival import (
    NO_CONTRAST,
    Curve,
    GroupTest,
    before,
    comparable,
    durations,
    head_sums,
    quotient,
    survival_before,
    tail_sums,
)
from cohorts.errors import InputError


def causes(cause: Column) -> np.ndarray:
    values = floats(cause)
    if not np.isin(values[present(values)], (0, 1, 2)).all():
        raise InputError("A cause must be 0 (censored), 1 (the event) or 2 (a competing event).")
    return values


def life_table(index: np.ndarray, cause: np.ndarray, weight: np.ndarray, count: int) -> np.ndarray:
    """At each of ``count`` times: at risk, events, competing events, the share free of both, the incidence.

    ``index`` numbers each row's time.
    """
    ending = np.bincount(3 * index + cause.astype(int), weight, 3 * count).reshape(-1, 3)
    n, (_, events, others) = tail_sums(ending.sum(axis=1)), ending.T
    free = np.cumprod(1 - quotient(events + others, n))
    return np.array([n, events, others, free, np.cumsum(before(free, 1) * quotient(events, n))])


def cumulative_incidence(time: Column, cause: Column, *, weights: Column | None = None) -> Curve:
    """Aalen and Johansen's estimate, with the infinitesimal-jackknife standard error and log-log limits.

    statsmodels' CumIncidenceRight agrees, but has no error once the last row at risk has had an event.
    """
    t, c = durations(time), causes(cause)
    keep = present(t, c)
    t, c, w = t[keep], c[keep], sampling_weights(weights, keep)
    grid = np.unique(np.r_[0, t])
    index = np.searchsorted(grid, t)
    n, events, others, free, f = life_table(index, c, w, len(grid))
    # A row moves the incidence f by its weight times a - f b. Both stop changing once the row has ended.
    own, through = quotient(before(free, 1), n), quotient(np.ones(len(n)), (n - events - others).round(9))
    waiting_b = -np.cumsum(through * quotient(events + others, n))
    waiting_a = -np.cumsum(quotient(own * events + f * through * (events + others), n))
    b = waiting_b[index] + (c > 0) * through[index]
    a = waiting_a[index] + (c > 0) * (f * through)[index] + (c == 1) * own[index]
    aa, ab, bb, ended = (np.bincount(index, w**2 * x, len(grid)).cumsum() for x in (a * a, a * b, b * b, 1))
    variance = aa - 2 * f * ab + f**2 * bb + (ended[-1] - ended) * (waiting_a - f * waiting_b) ** 2
    se, f = np.sqrt(variance.clip(0)), f.clip(0, 1)
    steps = {"time": grid, "estimate": f, "se": se} | _log_log_limits(f, se)
    return Curve(pd.DataFrame(steps), t, int((c == 1).sum()))


def _log_log_limits(estimate: np.ndarray, se: np.ndarray) -> dict[str, np.ndarray]:
    power = np.exp(
        np.minimum(Z * quotient(se, -special.xlogy(estimate, estimate) * (estimate < 1 - 1e-12)), 700)
    )
    return {"ci_low": estimate**power, "ci_high": estimate ** (1 / power)}


def weighted_survival(time: Column, event: Column, weights: Column) -> Curve:
    """Kaplan-Meier with sampling weights. lifelines' limits would take the weights for counts."""
    curve = cumulative_incidence(time, binary(event), weights=weights).complement()
    limits = _log_log_limits(curve.steps["estimate"].to_numpy(), curve.steps["se"].to_numpy())
    return replace(curve, steps=curve.steps.assign(**limits))


def gray(time: Column, cause: Column, group: Column) -> GroupTest:
    """Gray's test that the groups share one cumulative incidence (Ann Stat 1988, with rho = 0)."""
    t, c, g = comparable(time, causes(cause), group)
    known = ("Gray", len(t), int((c == 1).sum()))
    if not (c == 1).any() or not g.any():
        return GroupTest(*known, note=NO_CONTRAST)
    (grid, index), k = np.unique(t, return_inverse=True), int(g.max()) + 1
    # Each of these has a row per time and a column per group.
    n, events, others, free, f = np.stack(
        [life_table(index, c, 1.0 * (g == j), len(grid)) for j in range(k)], axis=2
    )
    earlier, total = before(free, 1), events.sum(axis=1, keepdims=True)
    size = quotient(n, earlier)  # the group's size, as thinned by censoring alone
    exposed, everyone = size * (1 - before(f, 0)), size.sum(axis=1, keepdims=True)
    score = (events - total * quotient(exposed, exposed.sum(axis=1, keepdims=True))).sum(axis=0)
    step = total / everyone
    common = step.cumsum(axis=0)
    direct = size[:, :, None] * (np.eye(k) - (size / everyone)[:, None, :])
    gathered = (direct * quotient(step, 1 - before(common, 0))[:, :, None]).cumsum(axis=0)
    later, lever = gathered[-1] - gathered, quotient(1 - common, free)
    of_event = direct + np.where(free > 0, 1 - lever, 1)[:, None, :] * later
    of_other = lever[:, None, :] * later
    event_variance = quotient(earlier * step, n) * (1 - quotient((total - 1).clip(0), everyone * earlier - 1))
    other_variance = quotient(earlier**2 * others, n**2) * (1 - quotient((others - 1).clip(0), n - 1))
    variance = sum(
        np.einsum("tik,tjk,tk->ij", effect, effect, weight)
        for effect, weight in ((of_event, event_variance), (of_other, other_variance))
    )
    block = np.asarray(variance)[1:, 1:]
    if np.linalg.eigvalsh(block)[0] < 1e-10:
        return GroupTest(*known, note=NO_CONTRAST)
    statistic = float(score[1:] @ np.linalg.solve(block, score[1:]))
    return GroupTest(*known, statistic, k - 1, float(special.chdtrc(k - 1, statistic)))


class _Subdistribution:
    """Fine and Gray's risk sets, sorted by time. A row with a competing event stays on, with less weight."""

    def __init__(self, time: np.ndarray, cause: np.ndarray, x: np.ndarray, weight: np.ndarray) -> None:
        self.x, self.event, self.competing, self.censored = x, cause == 1, (cause == 2)[:, None], cause == 0
        self.first, self.after = np.searchsorted(time, time), np.searchsorted(time, time, "right")
        self.followed = survival_before(time, self.censored, weight)[:, None]
        self.weight, self.counted = weight[:, None], (weight * self.event)[:, None]

    def _lingering(self, values: np.ndarray) -> np.ndarray:
        return head_sums(values * self.competing / self.followed)[self.first]

    def _among_at_risk(self, values: np.ndarray) -> np.ndarray:
        return tail_sums(values)[self.first] + self.followed * self._lingering(values)

    def _while_at_risk(self, values: np.ndarray) -> np.ndarray:
        discounted = head_sums(values * self.followed)
        lingering = self.competing * (discounted[-1] - discounted[self.after]) / self.followed
        return head_sums(values)[self.after] + lingering

    def _state(self, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        eta = self.x @ beta
        risk = np.exp(eta - eta.max())[:, None] * self.weight
        total = self._among_at_risk(risk)
        return risk, self.counted / total, self._among_at_risk(risk * self.x) / total

    def likelihood(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            risk, hazard, mean = self._state(beta)
            own, counted = mean[self.event], self.counted[self.event]
            information = (self.x * risk * self._while_at_risk(hazard)).T @ self.x - (counted * own).T @ own
            value = (counted * np.log((risk * hazard)[self.event] / counted**2)).sum()
            gradient = (counted * (self.x[self.event] - own)).sum(axis=0)
            return float(value) if np.isfinite(information).all() else -np.inf, gradient, information

    def residuals(self, beta: np.ndarray) -> np.ndarray:
        """Each row's share of the score, with its effect on the estimated censoring weights."""
        x, (risk, hazard, mean) = self.x, self._state(beta)
        expected = risk * (x * self._while_at_risk(hazard) - self._while_at_risk(hazard * mean))
        ahead, mean_ahead = (tail_sums(hazard * self.followed * factor)[self.first] for factor in (1, mean))
        left = tail_sums(self.weight)[self.first]
        pull = (
            self.censored[:, None]
            * (self._lingering(risk * x) * ahead - self._lingering(risk) * mean_ahead)
            / left
        )
        censoring = pull - head_sums(self.weight * pull / left)[self.after]
        return self.counted * (x - mean) - expected + self.weight * censoring


def fine_gray(
    frame: pd.DataFrame,
    time: str,
    cause: str,
    terms: Sequence[str],
    *,
    adjust: Sequence[str] = (),
    cluster: str | None = None,
    weights: str | None = None,
) -> Regression:
    """Subdistribution hazard ratios (Fine and Gray, JASA 1999). The ``adjust`` terms are not reported."""
    rows = frame.dropna(subset=[time, cause, *terms, *adjust]).sort_values(time, kind="stable")
    t, c = durations(rows[time]), causes(rows[cause])
    counts = (len(t), int((c == 1).sum()))
    groups = strata_of(np.ones(len(t), bool), cluster=rows.get(cluster), weights=rows.get(weights))
    patient = groups.patient
    try:
        varying = [name for name in adjust if rows[name].nunique() > 1]
        design, _ = within_strata(rows, c == 1, [*varying, *terms], groups)
        require_patients(patient, design)
        model = _Subdistribution(t, c, design.x, groups.weight)
        beta, value, _, information = maximise(model.likelihood, np.zeros(design.x.shape[1]), None, TOLERANCE)
        bread, bounded = invert(information)
    except NotEstimable as reason:
        return Regression(*counts, note=str(reason))
    influence = model.residuals(beta) @ bread
    extra, raised = (0, "") if weights else shortfall(design, influence, bread)
    covariance, beta = sandwich(influence, patient) + extra, np.where(bounded, beta, np.nan)
    shown = [design.coefficient(column, beta, covariance) for term in terms for column in design.terms[term]]
    tests = [design.test(term, beta, covariance, NAN) for term in terms]
    note = text.sentences(unbounded_note(design, bounded), raised, sparse_note(counts[1], len(beta)))
    method = "fine-gray" + ", weighted" * bool(weights) + ", clustered" * (patient is not None)
    return Regression(*counts, method, pd.DataFrame(shown), pd.DataFrame(tests), value, note)
