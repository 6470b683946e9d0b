"""Cox regression with Grambsch and Therneau's score test of proportional hazards.

The test and the clustered variance need the partial likelihood's terms event by event, with Efron's
handling of ties. Neither lifelines nor statsmodels exposes those, so the likelihood is written out here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from analysis import text
from analysis.regression import (
    UNBOUNDED_SE,
    ModelMatrix,
    NotEstimable,
    Regression,
    build_design,
    design_effect,
    maximise,
    patients_of,
    require_patients,
    sandwich,
    shortfall,
    sparse_note,
)
from analysis.rows import NAN, binary, members
from analysis.survival import durations, survival_before

Transform = Literal["km", "rank", "identity"]
TOLERANCE = 1e-9


@dataclass(frozen=True)
class Cox(Regression):
    """``proportional_hazards``: term, df, chi_squared, p; the last row, "(all)", is the global test."""

    proportional_hazards: pd.DataFrame = field(default_factory=pd.DataFrame)


def tail_sums(values: np.ndarray) -> np.ndarray:
    return values[::-1].cumsum(axis=0)[::-1]


def head_sums(values: np.ndarray) -> np.ndarray:
    """Row k is the sum of the first k rows."""
    return np.concatenate([np.zeros((1, *values.shape[1:])), values.cumsum(axis=0)])


class _RiskSets:
    """One stratum, sorted by time. Methods take or return a row per row, or a row per event."""

    def __init__(self, rows: np.ndarray, time: np.ndarray, event: np.ndarray, efron: bool) -> None:
        self.rows = rows[np.argsort(time[rows], kind="stable")]
        time, self.event = time[self.rows], event[self.rows]
        when = time[self.event]
        self.entry, self.passed = np.searchsorted(time, when), np.searchsorted(when, time, "right")
        _, self.first, self.tie, self.size = np.unique(
            when, return_index=True, return_inverse=True, return_counts=True
        )
        # Efron: the k-th of d tied events finds k / d of each of them already gone.
        self.gone = (efron * (np.arange(len(when)) - self.first[self.tie]) / self.size[self.tie])[:, None]

    def tied(self, per_event: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_event, self.first)[self.tie]

    def among_at_risk(self, per_row: np.ndarray) -> np.ndarray:
        return tail_sums(per_row)[self.entry] - self.gone * self.tied(per_row[self.event])

    def while_at_risk(self, per_event: np.ndarray) -> np.ndarray:
        total = head_sums(per_event)[self.passed]
        total[self.event] -= self.tied(self.gone * per_event)
        return total

    def state(self, x: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, ...]:
        """Covariates and relative risk per row; hazard and the risk set's mean covariates per event."""
        x = x[self.rows]
        eta = x @ beta
        risk = np.exp(eta - eta.max())[:, None]
        hazard = 1 / self.among_at_risk(risk)
        return x, risk, hazard, self.among_at_risk(risk * x) * hazard


def _terms(
    strata: list[_RiskSets], design: np.ndarray, beta: np.ndarray, weight: np.ndarray | None = None
) -> tuple[float, np.ndarray, np.ndarray]:
    """The log partial likelihood; and its gradient and information with each event times ``weight``."""
    value, gradient, information = 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    with np.errstate(all="ignore"):
        for sets in strata:
            x, risk, hazard, mean = sets.state(design, beta)
            w = np.ones_like(hazard) if weight is None else weight[sets.rows][sets.event, None]
            value += float(np.log(risk[sets.event] * hazard).sum())
            gradient += (w * (x[sets.event] - mean)).sum(axis=0)
            information += (x * risk * sets.while_at_risk(w * hazard)).T @ x - (w * mean).T @ mean
    return value if np.isfinite(information).all() else -np.inf, gradient, information


def _score_residuals(strata: list[_RiskSets], design: np.ndarray, beta: np.ndarray) -> np.ndarray:
    residuals = np.zeros_like(design)
    for sets in strata:
        x, risk, hazard, mean = sets.state(design, beta)
        own = -risk * (x * sets.while_at_risk(hazard) - sets.while_at_risk(hazard * mean))
        own[sets.event] += x[sets.event] - sets.tied(mean) / sets.size[sets.tie, None]
        residuals[sets.rows] = own
    return residuals


def _time_scale(time: np.ndarray, event: np.ndarray, transform: Transform) -> np.ndarray:
    if transform == "km":
        scale = 1 - survival_before(time, event)
    else:
        scale = pd.Series(time).rank().to_numpy() if transform == "rank" else time
    return (scale - scale[event].mean()) / (scale[event].std() or 1)


def _proportional_hazards(
    strata: list[_RiskSets], design: ModelMatrix, beta: np.ndarray, scale: np.ndarray, bounded: np.ndarray
) -> pd.DataFrame:
    """The score test for adding each term's product with time."""
    (_, _, plain), (_, score, mixed), (_, _, squared) = (
        _terms(strata, design.x, beta, scale**k) for k in range(3)
    )
    remaining = squared - mixed @ np.linalg.solve(plain, mixed)
    rows = []
    for term, own in (design.terms | {"(all)": list(range(len(beta)))}).items():
        block = remaining[np.ix_(own, own)]
        testable = bounded[own].all() and np.linalg.eigvalsh(block)[0] > 1e-8
        statistic = score[own] @ np.linalg.solve(block, score[own]) if testable else NAN
        rows.append((term, len(own), statistic, special.chdtrc(len(own), statistic)))
    return pd.DataFrame(rows, columns=["term", "df", "chi_squared", "p"])


def hazard_design(
    rows: pd.DataFrame, event: np.ndarray, terms: Sequence[str], strata: Sequence[str]
) -> ModelMatrix:
    """The terms' columns alone, centred: a baseline hazard stands in for every intercept."""
    if not event.any():
        raise NotEstimable("The complete rows hold no event.")
    full = build_design(rows, event, terms, strata)
    start = min(own[0] for own in full.terms.values())
    x = full.x[:, start:]
    own = {term: [column - start for column in columns] for term, columns in full.terms.items()}
    labels = {column - start: label for column, label in full.labels.items() if column}
    return ModelMatrix(x - x.mean(axis=0), full.scale[start:], own, labels)


def invert(information: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance, and which coefficients have a finite estimate."""
    if np.linalg.eigvalsh(information)[0] <= 0:
        raise NotEstimable("The data are too sparse for this model.")
    covariance = np.linalg.inv(information)
    return covariance, covariance.diagonal() < UNBOUNDED_SE**2


def unbounded_note(design: ModelMatrix, bounded: np.ndarray) -> str:
    names = [term for term, own in design.terms.items() if not bounded[own].all()]
    return (
        f"No finite ratio for {', '.join(names)}: a level has no events, or all come first." if names else ""
    )


def cox(
    frame: pd.DataFrame,
    time: str,
    event: str,
    terms: Sequence[str],
    *,
    strata: Sequence[str] = (),
    cluster: str | None = None,
    ties: Literal["efron", "breslow"] = "efron",
    transform: Transform = "km",
) -> Cox:
    """Fit the rows that have every column. Each combination of ``strata`` has its own baseline hazard."""
    rows = frame.dropna(subset=[time, event, *terms, *strata])
    t, e = durations(rows[time]), binary(rows[event]) == 1
    group = rows.groupby(list(strata), observed=True).ngroup().to_numpy() if strata and len(rows) else None
    sets = [_RiskSets(own, t, e, ties == "efron") for own in members(group, len(t)) if e[own].any()]
    patient = patients_of(rows, cluster)
    try:
        design = hazard_design(rows, e, terms, strata)
        require_patients(patient, design)
        zero = np.zeros(design.x.shape[1])

        def fit(free: np.ndarray | None = None) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
            return maximise(lambda beta: _terms(sets, design.x, beta), zero, free, TOLERANCE)

        beta, value, _, information = fit()
        covariance, bounded = invert(information)
        ratios = {term: 2 * (value - fit(design.without(own))[1]) for term, own in design.terms.items()}
    except NotEstimable as reason:
        return Cox(len(t), int(e.sum()), note=str(reason))
    raised = ""
    if patient is not None:
        influence = _score_residuals(sets, design.x, beta) @ covariance
        extra, raised = shortfall(design, influence, covariance)
        covariance = sandwich(influence, patient) + extra
        for term, own in design.terms.items():
            ratios[term] /= design_effect(influence[:, own], patient)
    check = _proportional_hazards(sets, design, beta, _time_scale(t, e, transform), bounded)
    beta = np.where(bounded, beta, np.nan)
    coefficients = pd.DataFrame([design.coefficient(column, beta, covariance) for column in design.labels])
    tests = pd.DataFrame([design.test(term, beta, covariance, ratio) for term, ratio in ratios.items()])
    note = text.sentences(unbounded_note(design, bounded), raised, sparse_note(int(e.sum()), len(beta)))
    method = "cox" if patient is None else "cox, clustered"
    return Cox(len(t), int(e.sum()), method, coefficients, tests, value, note, check)
