"""Conditional logistic regression, exact for any number of events in a set.

A set's likelihood is the chance of its own events, given how many it has. That count is a sum of Bernoulli
variables, so its chance and both derivatives follow from the characteristic function, for all sets at once.
statsmodels' ConditionalLogit agrees, but recurses through each set in Python.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse, special

from analysis import text
from analysis.likelihood import find_maximum, within_strata
from analysis.logistic import informative_rows
from analysis.regression import NotEstimable, Regression
from analysis.strata import strata_of

# Beyond this log odds, Newton's method needs a start between the likeliest cases and the rest.
_STEEP = 8


class _Sets:
    """Rows sorted by set."""

    def __init__(self, x: np.ndarray, y: np.ndarray, number: np.ndarray) -> None:
        self.x, self.y, self.number = x, y, number
        sizes, self.events = np.bincount(number), np.bincount(number, y).astype(int)
        self.starts = sizes.cumsum() - sizes
        members = np.arange(len(y)), np.r_[self.starts, len(y)]
        self.members = sparse.csr_array((np.ones(len(y)), *members))
        self.usual = special.logit(self.events / sizes)
        # Counts a period apart are confused. By Hoeffding's bound, one so far from the mean never occurs.
        period = min(sizes.max() + 1, math.ceil(5 * math.sqrt(sizes.max())) + 4) | 1
        # An odd period avoids a zero factor. The other half of the frequencies are these ones' conjugates.
        self.roots = np.exp(2j * np.pi * np.arange(period // 2 + 1) / period)
        self.waves = self.roots ** -self.events[:, None] * np.where(self.roots == 1, 1, 2) / period

    def _total(self, values: np.ndarray) -> np.ndarray:
        return self.members @ values

    def _tilted(self, eta: np.ndarray) -> np.ndarray:
        """With an intercept for each set that makes its count likely. It cancels, but saves digits."""
        start = self.usual
        if np.abs(eta).max() > _STEEP:
            ranked, edge = eta[np.lexsort((-eta, self.number))], self.starts + self.events
            start = -(ranked[edge - 1] + ranked[edge]) / 2
        eta = eta + start[self.number]
        for _ in range(20):
            p = special.expit(eta)
            excess = self._total(p) - self.events
            if np.abs(excess).max() < 1.5:
                break
            eta = eta - (excess / (self._total(p * (1 - p)) + 0.1)).clip(-2, 2)[self.number]
        return eta

    def _state(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The log likelihood; each frequency's share in each set; each row's chance at each frequency."""
        eta = self._tilted(self.x @ beta)
        p = special.expit(eta)[:, None]
        factor = 1 - p + p * self.roots
        terms = np.multiply.reduceat(factor, self.starts) * self.waves
        chance = terms.sum(axis=1).real
        value = self.y @ eta - (eta.clip(0) + np.log1p(np.exp(-np.abs(eta)))).sum() - np.log(chance).sum()
        return float(value), terms / chance[:, None], p * self.roots / factor

    def likelihood(self, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        value, share, chance = self._state(beta)
        # Sets, frequencies, coefficients: the events' sum of x, less its expectation.
        surprise = self.y[:, None] - chance
        gaps = np.stack([self._total(surprise * own[:, None]) for own in self.x.T], axis=2)
        scores, flat = (share[:, :, None] * gaps).sum(axis=1).real, gaps.reshape(-1, len(beta))
        spread = (share[self.number] * chance * (1 - chance)).sum(axis=1).real
        information = (
            (self.x.T * spread) @ self.x + ((flat.T * share.ravel()) @ flat).real - scores.T @ scores
        )
        return value, scores.sum(axis=0), information

    def residuals(self, beta: np.ndarray) -> np.ndarray:
        _, share, chance = self._state(beta)
        return self.x * (self.y - (share[self.number] * chance).sum(axis=1).real)[:, None]


def conditional_logistic(
    frame: pd.DataFrame,
    outcome: str,
    terms: Sequence[str],
    sets: str,
    *,
    strata: Sequence[str] = (),
    cluster: str | None = None,
    tests: bool = True,
) -> Regression:
    """As `logistic`, comparing rows only within each level of ``sets``. It equals R's exact clogit."""
    rows, note, usable = informative_rows(frame, outcome, terms, [sets, *strata], cluster)
    if not usable:
        return Regression(len(rows), int(rows[outcome].sum()), note=note)
    rows = rows.iloc[np.argsort(pd.factorize(rows[sets])[0], kind="stable")]
    y = rows[outcome].to_numpy()
    groups = strata_of(np.ones(len(y), bool), sets=rows[sets], cluster=rows.get(cluster))
    try:
        design, settled = within_strata(rows, y, terms, groups, strata)
        model = _Sets(design.x, y, groups.number)
        found = find_maximum(design, model.likelihood, model.residuals, groups, weighted=False, tests=tests)
    except NotEstimable as reason:
        return Regression(len(y), int(y.sum()), note=text.sentences(note, str(reason)))
    return found.regression(y, "conditional", note, settled)
