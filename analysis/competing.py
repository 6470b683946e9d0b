"""Competing risks. ``cause`` is 0 for censored, 1 for the event of interest and 2 for what prevents it."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.cox import TOLERANCE, hazard_design, head_sums, invert, tail_sums, unbounded_note
from analysis.regression import (
    NotEstimable,
    Regression,
    maximise,
    patients_of,
    require_patients,
    sandwich,
    shortfall,
    sparse_note,
)
from analysis.rows import NAN, Column, Z, floats, present
from analysis.survival import (
    NO_CONTRAST,
    Curve,
    GroupTest,
    at_risk,
    before,
    comparable,
    counts_at,
    durations,
    survival_before,
)
from cohorts.errors import InputError


def _causes(cause: Column) -> np.ndarray:
    values = floats(cause)
    if not np.isin(values[present(values)], (0, 1, 2)).all():
        raise InputError("A cause must be 0 (censored), 1 (the event) or 2 (a competing event).")
    return values


def _over(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A quotient that is 0 where nobody is left."""
    return np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0)


def _life_table(time: np.ndarray, cause: np.ndarray, grid: np.ndarray) -> np.ndarray:
    """At each time: at risk, events, competing events, the share free of both, and the incidence."""
    n, events, others = (
        at_risk(time, grid),
        counts_at(time[cause == 1], grid),
        counts_at(time[cause == 2], grid),
    )
    free = np.cumprod(1 - _over(events + others, n))
    return np.array([n, events, others, free, np.cumsum(before(free, 1) * _over(events, n))])


def cumulative_incidence(time: Column, cause: Column) -> Curve:
    """Aalen and Johansen's estimate, with the delta-method standard error and log-log limits.

    statsmodels' CumIncidenceRight agrees, but has no error once the last row at risk has had an event.
    """
    t, c = durations(time), _causes(cause)
    keep = present(t, c)
    t, c = t[keep], c[keep]
    grid = np.unique(np.r_[0, t])
    n, events, others, free, f = _life_table(t, c, grid)
    greenwood = _over(events + others, n * (n - events - others))
    cross = before(free, 1) * _over(events, n**2)
    own = cross * before(free, 1) * _over(n - events, n)
    # The sum over earlier steps j of (f - f_j)^2 greenwood_j - 2 (f - f_j) cross_j + own_j, in powers of f.
    variance = (
        f**2 * greenwood.cumsum()
        - 2 * f * (f * greenwood + cross).cumsum()
        + (f**2 * greenwood + 2 * f * cross + own).cumsum()
    )
    se, f = np.sqrt(variance.clip(0)), f.clip(0, 1)
    power = np.exp(Z * _over(se, -special.xlogy(f, f) * (f < 1 - 1e-12)))
    steps = {"time": grid, "estimate": f, "se": se, "ci_low": f**power, "ci_high": f ** (1 / power)}
    return Curve(pd.DataFrame(steps), t, int((c == 1).sum()))


def gray(time: Column, cause: Column, group: Column) -> GroupTest:
    """Gray's test that the groups share one cumulative incidence (Ann Stat 1988, with rho = 0)."""
    t, c, g = comparable(time, _causes(cause), group)
    known = ("Gray", len(t), int((c == 1).sum()))
    if not (c == 1).any() or not g.any():
        return GroupTest(*known, note=NO_CONTRAST)
    grid, k = np.unique(t), int(g.max()) + 1
    # Each of these has a row per time and a column per group.
    n, events, others, free, f = np.stack([_life_table(t[g == j], c[g == j], grid) for j in range(k)], axis=2)
    earlier, total = before(free, 1), events.sum(axis=1, keepdims=True)
    size = _over(n, earlier)  # the group's size, as thinned by censoring alone
    exposed, everyone = size * (1 - before(f, 0)), size.sum(axis=1, keepdims=True)
    score = (events - total * _over(exposed, exposed.sum(axis=1, keepdims=True))).sum(axis=0)
    step = total / everyone
    common = step.cumsum(axis=0)
    direct = size[:, :, None] * (np.eye(k) - (size / everyone)[:, None, :])
    gathered = (direct * _over(step, 1 - before(common, 0))[:, :, None]).cumsum(axis=0)
    later, lever = gathered[-1] - gathered, _over(1 - common, free)
    of_event = direct + np.where(free > 0, 1 - lever, 1)[:, None, :] * later
    of_other = lever[:, None, :] * later
    event_variance = _over(earlier * step, n) * (1 - _over((total - 1).clip(0), everyone * earlier - 1))
    other_variance = _over(earlier**2 * others, n**2) * (1 - _over((others - 1).clip(0), n - 1))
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

    def __init__(self, time: np.ndarray, cause: np.ndarray, x: np.ndarray) -> None:
        self.x, self.event, self.competing, self.censored = x, cause == 1, (cause == 2)[:, None], cause == 0
        self.first, self.after = np.searchsorted(time, time), np.searchsorted(time, time, "right")
        self.followed = survival_before(time, self.censored)[:, None]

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
        risk = np.exp(eta - eta.max())[:, None]
        total = self._among_at_risk(risk)
        return risk, self.event[:, None] / total, self._among_at_risk(risk * self.x) / total

    def likelihood(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            risk, hazard, mean = self._state(beta)
            own = mean[self.event]
            information = (self.x * risk * self._while_at_risk(hazard)).T @ self.x - own.T @ own
            value = np.log((risk * hazard)[self.event]).sum() if np.isfinite(information).all() else -np.inf
            return float(value), (self.x[self.event] - own).sum(axis=0), information

    def residuals(self, beta: np.ndarray) -> np.ndarray:
        """Each row's share of the score, with its effect on the estimated censoring weights."""
        x, (risk, hazard, mean) = self.x, self._state(beta)
        expected = risk * (x * self._while_at_risk(hazard) - self._while_at_risk(hazard * mean))
        ahead, mean_ahead = (tail_sums(hazard * self.followed * factor)[self.first] for factor in (1, mean))
        left = (len(x) - self.first)[:, None]
        pull = (
            self.censored[:, None]
            * (self._lingering(risk * x) * ahead - self._lingering(risk) * mean_ahead)
            / left
        )
        return self.event[:, None] * (x - mean) - expected + pull - head_sums(pull / left)[self.after]


def fine_gray(
    frame: pd.DataFrame,
    time: str,
    cause: str,
    terms: Sequence[str],
    *,
    adjust: Sequence[str] = (),
    cluster: str | None = None,
) -> Regression:
    """Subdistribution hazard ratios (Fine and Gray, JASA 1999). The ``adjust`` terms are not reported."""
    rows = frame.dropna(subset=[time, cause, *terms, *adjust]).sort_values(time, kind="stable")
    t, c = durations(rows[time]), _causes(rows[cause])
    counts = (len(t), int((c == 1).sum()))
    patient = patients_of(rows, cluster)
    varying = [name for name in adjust if rows[name].nunique() > 1]
    try:
        design = hazard_design(rows, c == 1, [*varying, *terms], ())
        require_patients(patient, design)
        model = _Subdistribution(t, c, design.x)
        beta, value, _, information = maximise(model.likelihood, np.zeros(design.x.shape[1]), None, TOLERANCE)
        bread, bounded = invert(information)
    except NotEstimable as reason:
        return Regression(*counts, note=str(reason))
    influence = model.residuals(beta) @ bread
    extra, raised = shortfall(design, influence, bread)
    covariance, beta = sandwich(influence, patient) + extra, np.where(bounded, beta, np.nan)
    shown = [design.coefficient(column, beta, covariance) for term in terms for column in design.terms[term]]
    tests = [design.test(term, beta, covariance, NAN) for term in terms]
    note = text.sentences(unbounded_note(design, bounded), raised, sparse_note(counts[1], len(beta)))
    method = "fine-gray" if patient is None else "fine-gray, clustered"
    return Regression(*counts, method, pd.DataFrame(shown), pd.DataFrame(tests), value, note)
