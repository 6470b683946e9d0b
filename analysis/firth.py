"""Firth's penalised logistic regression, with profile limits (Heinze and Schemper, Stat Med 2002)."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special
from scipy.linalg import lapack

from analysis.design import NotEstimable, maximise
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
        _, weight, _, whitened = _state(self.x, self.beta)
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


def _state(x: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, np.ndarray, float, np.ndarray]:
    """The linear predictor, the weights, the penalty, and ``x`` in units where the information is 1."""
    eta = x @ beta
    weight = special.expit(eta) * special.expit(-eta)
    root = np.linalg.cholesky((x.T * weight) @ x)
    return eta, weight, float(np.log(root.diagonal()).sum()), (lapack.dtrtri(root, lower=1)[0] @ x.T).T


def _penalised(x: np.ndarray, y: np.ndarray, beta: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
    try:
        eta, weight, penalty, whitened = _state(x, beta)
    except np.linalg.LinAlgError:
        return -math.inf, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    p, leverage = special.expit(eta), weight * np.square(whitened).sum(axis=1)
    value = float(y @ eta - np.logaddexp(0, eta).sum()) + penalty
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
    beta, value, *_ = maximise(lambda beta: _penalised(x, y, beta), np.zeros(x.shape[1]))
    return Firth(x, y, beta, value)
