"""Cox regression with Grambsch and Therneau's score test of proportional hazards.

The test and the clustered variance need the partial likelihood's terms event by event, with Efron's
handling of ties. Neither lifelines nor statsmodels exposes those, so the likelihood is written out here.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from analysis.likelihood import find_maximum, within_strata
from analysis.regression import ModelMatrix, NotEstimable, Regression
from analysis.rows import NAN, binary
from analysis.strata import Runs, Strata, strata_of
from analysis.survival import durations, survival_before

Transform = Literal["km", "rank", "identity"]


@dataclass(frozen=True)
class Cox(Regression):
    """``proportional_hazards``: term, df, chi_squared, p; the last row, "(all)", is the global test."""

    proportional_hazards: pd.DataFrame = field(default_factory=pd.DataFrame)


class _RiskSets:
    """Rows sorted by stratum and time. Methods take or return a row per row, or a row per event."""

    def __init__(
        self, x: np.ndarray, time: np.ndarray, event: np.ndarray, strata: Strata, efron: bool
    ) -> None:
        moment = strata.ranks(time)
        self.rows = np.argsort(moment, kind="stable")
        moment, self.stratum = moment[self.rows], strata.number[self.rows]
        self.x, self.weight, self.runs = x[self.rows], strata.weight[self.rows, None], Runs(self.stratum)
        self.event = np.flatnonzero(event[self.rows])
        when = moment[self.event]
        self.entry, self.exit = np.searchsorted(moment, when), np.searchsorted(moment, moment, "right") - 1
        _, self.first, self.tie, self.size = np.unique(
            when, return_index=True, return_inverse=True, return_counts=True
        )
        # Efron: the k-th of d tied events finds k / d of each of them already gone.
        self.gone = (efron * (np.arange(len(when)) - self.first[self.tie]) / self.size[self.tie])[:, None]
        self.counted = self.tied(self.weight[self.event]) / self.size[self.tie, None]

    def tied(self, per_event: np.ndarray) -> np.ndarray:
        return np.add.reduceat(per_event, self.first)[self.tie]

    def among_at_risk(self, per_row: np.ndarray) -> np.ndarray:
        return self.runs.backwards(per_row)[self.entry] - self.gone * self.tied(per_row[self.event])

    def while_at_risk(self, per_event: np.ndarray) -> np.ndarray:
        per_row = np.zeros((len(self.x), per_event.shape[1]))
        per_row[self.event] = per_event
        total = self.runs.forwards(per_row)[self.exit]
        total[self.event] -= self.tied(self.gone * per_event)
        return total

    def state(self, beta: np.ndarray) -> tuple[np.ndarray, ...]:
        """Per row, the log relative risk and the weighted risk; per event, their total and the mean of x."""
        eta = self.x @ beta
        eta = (eta - np.maximum.reduceat(eta, self.runs.starts)[self.stratum])[:, None]
        risk = np.exp(eta) * self.weight
        total = self.among_at_risk(risk)
        return eta, risk, total, self.among_at_risk(risk * self.x) / total

    def likelihood(
        self, beta: np.ndarray, scale: np.ndarray | None = None
    ) -> tuple[float, np.ndarray, np.ndarray]:
        """The log partial likelihood; and its gradient and information with each event times ``scale``."""
        with np.errstate(all="ignore"):
            (eta, risk, total, mean), x, weight = self.state(beta), self.x, self.weight[self.event]
            value = float((weight * eta[self.event] - self.counted * np.log(total)).sum())
            by = 1 if scale is None else scale[self.rows][self.event, None]
            gradient = (by * (weight * x[self.event] - self.counted * mean)).sum(axis=0)
            counted = by * self.counted
            information = (x * risk * self.while_at_risk(counted / total)).T @ x - (counted * mean).T @ mean
        return value if np.isfinite(information).all() else -np.inf, gradient, information

    def residuals(self, beta: np.ndarray) -> np.ndarray:
        """Each row's share of the gradient, in the rows' first order."""
        (_, risk, total, mean), x = self.state(beta), self.x
        hazard = self.counted / total
        own = -risk * (x * self.while_at_risk(hazard) - self.while_at_risk(hazard * mean))
        own[self.event] += self.weight[self.event] * (
            x[self.event] - self.tied(mean) / self.size[self.tie, None]
        )
        return own[np.argsort(self.rows)]


def _time_scale(time: np.ndarray, event: np.ndarray, transform: Transform) -> np.ndarray:
    if transform == "km":
        scale = 1 - survival_before(time, event)
    else:
        scale = pd.Series(time).rank().to_numpy() if transform == "rank" else time
    return (scale - scale[event].mean()) / (scale[event].std() or 1)


def _proportional_hazards(
    sets: _RiskSets, design: ModelMatrix, beta: np.ndarray, scale: np.ndarray, bounded: np.ndarray
) -> pd.DataFrame:
    """The score test for adding each term's product with time."""
    (_, _, plain), (_, score, mixed), (_, _, squared) = (sets.likelihood(beta, scale**k) for k in range(3))
    remaining = squared - mixed @ np.linalg.solve(plain, mixed)
    rows = []
    for term, own in (design.terms | {"(all)": list(range(len(beta)))}).items():
        block = remaining[np.ix_(own, own)]
        testable = bounded[own].all() and np.linalg.eigvalsh(block)[0] > 1e-8
        statistic = score[own] @ np.linalg.solve(block, score[own]) if testable else NAN
        rows.append((term, len(own), statistic, special.chdtrc(len(own), statistic)))
    return pd.DataFrame(rows, columns=["term", "df", "chi_squared", "p"])


def cox(
    frame: pd.DataFrame,
    time: str,
    event: str,
    terms: Sequence[str],
    *,
    strata: Sequence[str] = (),
    cluster: str | None = None,
    weights: str | None = None,
    ties: Literal["efron", "breslow"] = "efron",
    transform: Transform = "km",
    tests: bool = True,
) -> Cox:
    """Fit the rows that have every column. Each combination of ``strata`` has its own baseline hazard.

    The test of proportional hazards takes rows to be equally weighted, so it is not made with ``weights``.
    """
    used = dict.fromkeys(filter(None, [time, event, *terms, *strata, cluster, weights]))
    rows = frame[list(used)].dropna(subset=[time, event, *terms, *strata])
    t, e = durations(rows[time]), binary(rows[event]) == 1
    group = rows.groupby(list(strata), observed=True).ngroup() if strata and len(rows) else None
    groups = strata_of(
        np.ones(len(t), bool), fold=group, cluster=rows.get(cluster), weights=rows.get(weights)
    )
    try:
        design, settled = within_strata(rows, e, terms, replace(groups, noun="stratum"))
        sets = _RiskSets(design.x, t, e, groups, ties == "efron")
        found = find_maximum(
            design, sets.likelihood, sets.residuals, groups, weighted=bool(weights), tests=tests
        )
    except NotEstimable as reason:
        return Cox(len(t), int(e.sum()), note=str(reason))
    method = "cox" + ", weighted" * bool(weights) + ", clustered" * (groups.patient is not None)
    fit = Cox(**vars(found.regression(e, method, settled)))
    if weights or not tests:
        return fit
    check = _proportional_hazards(sets, design, found.beta, _time_scale(t, e, transform), found.bounded)
    return replace(fit, proportional_hazards=check)
