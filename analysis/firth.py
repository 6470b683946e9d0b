"""Firth's penalised logistic regression, with profile limits (Heinze and Schemper, Stat Med 2002)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from analysis.regression import NotEstimable, maximise
from analysis.rows import Z

_MAX_STEPS = 80
_EXACT_CURVATURE = 1e7  # the most products of two columns that are worth holding in memory


@dataclass(frozen=True)
class Firth:
    x: np.ndarray
    y: np.ndarray
    beta: np.ndarray
    value: float

    @property
    def covariance(self) -> np.ndarray:
        """As R's logistf: the penalty counts as pseudo-observations, each weighing its row's leverage."""
        _, weight, _ = _bernoulli(self.x @ self.beta)
        _, whitened = _whitened(self.x, weight)
        leverage = weight * np.square(whitened).sum(axis=1)
        return np.linalg.inv((self.x.T * (weight * (1 + leverage))) @ self.x)

    def _holding(
        self, columns: list[int], start: np.ndarray
    ) -> tuple[np.ndarray, float, np.ndarray, np.ndarray]:
        free = np.delete(np.arange(len(start)), columns)
        return maximise(lambda beta: _penalised(self.x, self.y, beta), start, free, tolerance=1e-9)

    def likelihood_ratio(self, columns: list[int]) -> float:
        """Against the fit with these coefficients held at 0, under the full model's penalty."""
        return 2 * (self.value - self._holding(columns, np.zeros(len(self.beta)))[1])

    def limit(self, column: int, side: int, inflation: float = 1) -> float:
        """The lower (``side`` -1) or upper (+1) 95% limit of the penalised profile likelihood."""
        target, covariance = Z * math.sqrt(inflation), self.covariance[column]
        beta, along = self.beta, covariance / covariance[column]
        inside, outside, distance = 0.0, math.inf, target * math.sqrt(covariance[column])
        for _ in range(_MAX_STEPS):
            start = beta + along * (self.beta[column] + side * distance - beta[column])
            beta, value, gradient, information = self._holding([column], start)
            depth = math.sqrt(max(2 * (self.value - value), 0))
            if depth < target:
                inside = distance
            else:
                outside = distance
            # The root of the deviance is nearly straight in the coefficient, which suits Newton's method.
            descent = -side * gradient[column]
            step = (target - depth) * depth / descent if descent > 0 else math.inf
            if abs(depth - target) < 1e-4 and descent > 0 or outside - inside < 1e-9 * distance:
                return float(self.beta[column] + side * min(distance + step, outside))
            ceiling = min(outside, 3 * distance)
            distance = distance + step if inside < distance + step < ceiling else (inside + ceiling) / 2
            along = np.linalg.inv(information)[column]
            along = along / along[column]
        raise NotEstimable("Firth's profile limits did not converge: the data are too sparse for this model.")


def _bernoulli(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """p, p(1 - p) and -log(1 - p), from one exponential that cannot overflow."""
    odds = np.exp(-np.abs(eta))
    likelier = 1 / (1 + odds)
    rarer = odds * likelier
    return 0.5 + np.copysign(0.5 - rarer, eta), likelier * rarer, np.maximum(eta, 0) + np.log1p(odds)


def _whitened(x: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """The penalty, and ``x`` in units where the information is 1."""
    root = np.linalg.cholesky((x.T * weight) @ x)
    return float(np.log(root.diagonal()).sum()), (lapack.dtrtri(root, lower=1)[0] @ x.T).T


def _penalised(x: np.ndarray, y: np.ndarray, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    eta = x @ beta
    p, weight, normaliser = _bernoulli(eta)
    try:
        penalty, whitened = _whitened(x, weight)
    except np.linalg.LinAlgError:
        return -math.inf, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    leverage = weight * np.square(whitened).sum(axis=1)
    value = float(y @ eta - normaliser.sum()) + penalty
    gradient = (y - p + leverage * (0.5 - p)) @ x
    if x.size * x.shape[1] <= _EXACT_CURVATURE:
        # Under separation the penalty does much of the bending, and steps that ignore that crawl.
        pairs = (whitened.T[:, None] * whitened.T).reshape(-1, len(x))
        cubic = (x.T * (weight * (1 - 2 * p))) @ pairs.T
        exact = (x.T * (weight - leverage * (1 - 6 * weight) / 2)) @ x + cubic @ cubic.T / 2
        if lapack.dpotrf(exact)[1] == 0:
            return value, gradient, exact
    return value, gradient, (x.T * (weight * (1 + leverage))) @ x


def fit_firth(x: np.ndarray, y: np.ndarray) -> Firth:
    x = np.asfortranarray(x)  # every product runs along the columns
    beta, value, *_ = maximise(lambda beta: _penalised(x, y, beta), np.zeros(x.shape[1]))
    return Firth(x, y, beta, value)
