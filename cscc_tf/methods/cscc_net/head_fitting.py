"""Fitting heads on frozen features: ridge logistic regression, for all inner folds at once."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from cscc_tf.core.executor import available_threads
from cscc_tf.methods.calls import sigmoid
from cscc_tf.methods.cscc_net.heads import Head

CHUNK = 256  # rows that stay in the CPU's cache between the forward and the backward product
CHUNKS_PER_TASK = 4
MAX_STEPS = 500
MAIN_AXES = 128
TYPICAL_CURVATURE = 0.1  # p(1 - p) of a tile

Curve = list[tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Shifts:
    """Changes of features that should not move a logit: half their mean squared effect, times `weight`."""

    rows: np.ndarray
    used: np.ndarray
    weight: float


def fit_heads(
    features: np.ndarray, labels: np.ndarray, used: np.ndarray, l2: float, shifts: Shifts | None = None
) -> tuple[list[Head], Curve]:
    """Ridge logistic regressions on standardised features, one for each column of row weights in `used`.

    They are solved together, since one pass over the features then serves every fold. `features`
    (float32) is standardised in place. Also returns, for each step, the first column's loss on its own
    rows and the others' mean loss on the rows that they leave out.
    """
    # Fixed blocks on our own threads, summed in order: the fit is the same on any number of cores.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(available_threads()) as pool:
        mean, scale = _standardise(features)
        shifts = shifts or Shifts(features[:0], used[:0], 0.0)
        problem = _Problem(features, labels, used, l2, replace(shifts, rows=shifts.rows / scale), pool)
        options = {"maxiter": MAX_STEPS, "ftol": 1e-6, "gtol": 1e-5}
        start = np.zeros((features.shape[1] + 1) * used.shape[1])
        best = minimize(
            problem.loss, start, jac=True, method="L-BFGS-B", callback=problem.record, options=options
        )
        weights, biases = problem.unpack(best.x)
    pairs = zip(weights.T / scale, biases, strict=True)
    return [Head(w.copy(), float(bias - (mean * w).sum(dtype=float))) for w, bias in pairs], problem.curve


class _Problem:
    """The summed loss of all columns, over preconditioned weights."""

    def __init__(
        self,
        features: np.ndarray,
        labels: np.ndarray,
        used: np.ndarray,
        l2: float,
        shifts: Shifts,
        pool: ThreadPoolExecutor,
    ) -> None:
        self.features, self.used, self.l2, self.pool = features, used, l2, pool
        self.labels = labels.astype(np.float32)[:, None]
        self.share = (used / used.sum(axis=0)).astype(np.float32)
        self.shifts = shifts.rows
        self.shift_share = (shifts.weight * shifts.used / np.maximum(shifts.used.sum(axis=0), 1)).astype(
            np.float32
        )
        self.stretch, self.bias_stretch = _preconditioner(features, shifts, l2), TYPICAL_CURVATURE**-0.5
        self.losses = np.zeros(used.shape, np.float32)
        self.curve: Curve = []

    def unpack(self, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = point.reshape(-1, self.used.shape[1]).astype(np.float32)
        return self.stretch(matrix[:-1]), matrix[-1] * self.bias_stretch

    def loss(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, biases = self.unpack(point)
        starts = range(0, len(self.features), CHUNK * CHUNKS_PER_TASK)
        slope = np.sum(list(self.pool.map(partial(self._slope, weights, biases), starts)), axis=0)
        penalty_slope = self.l2 * weights + self.shifts.T @ (self.shifts @ weights * self.shift_share)
        loss = (self.losses * self.share).sum(dtype=float) + (weights * penalty_slope).sum(dtype=float) / 2
        gradient = np.vstack([self.stretch(slope[:-1] + penalty_slope), slope[-1] * self.bias_stretch])
        return loss, gradient.ravel().astype(float)

    def record(self, _: np.ndarray) -> None:
        own, others = (self.losses * self.share)[:, 0].sum(), self.losses[:, 1:][self.used[:, 1:] == 0]
        self.curve.append((float(own), float(others.mean()) if others.size else np.nan))

    def _slope(self, weights: np.ndarray, biases: np.ndarray, start: int) -> np.ndarray:
        """One block's part of the gradient, with the biases' in the last row."""
        slope = np.zeros((len(weights) + 1, len(biases)), np.float32)
        for at in range(start, min(start + CHUNK * CHUNKS_PER_TASK, len(self.features)), CHUNK):
            rows = slice(at, at + CHUNK)
            logits = self.features[rows] @ weights + biases
            self.losses[rows] = np.logaddexp(0, logits) - self.labels[rows] * logits
            error = (sigmoid(logits) - self.labels[rows]) * self.share[rows]
            slope[:-1] += self.features[rows].T @ error
            slope[-1] += error.sum(axis=0)
        return slope


def _standardise(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = features.mean(axis=0, dtype=float).astype(np.float32)
    features -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    # A feature that hardly varies in training must not be magnified: elsewhere it may vary a lot.
    scale = np.maximum(spread, max(0.1 * spread.mean(), 1e-6)).astype(np.float32)
    features /= scale
    return mean, scale


def _preconditioner(features: np.ndarray, shifts: Shifts, l2: float) -> Callable[[np.ndarray], np.ndarray]:
    """A symmetric map that evens out the loss's curvature along the features' main axes.

    It changes the number of steps, not the optimum.
    """
    tiles, moves = (rows[:: max(1, len(rows) // 1000)] for rows in (features, shifts.rows))
    parts = ((tiles, TYPICAL_CURVATURE), (moves, shifts.weight))
    sample = np.vstack([rows * (weight / max(len(rows), 1)) ** 0.5 for rows, weight in parts])
    basis = sample.T @ np.random.default_rng(0).standard_normal((len(sample), MAIN_AXES), np.float32)
    basis = np.linalg.qr(sample.T @ (sample @ np.linalg.qr(basis).Q)).Q
    projected = sample @ basis
    curvatures, rotation = np.linalg.eigh(projected.T @ projected)
    axes = basis @ rotation
    gain = (np.maximum(curvatures, 0) + l2) ** -0.5
    return lambda vectors: gain.max() * vectors + axes @ ((gain - gain.max())[:, None] * (axes.T @ vectors))
