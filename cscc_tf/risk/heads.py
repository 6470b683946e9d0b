"""The sigmoid unit on top of an encoder, and fitting it on frozen features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

CHUNK = 512  # rows that stay in the CPU's cache between the forward and the backward product
MAX_STEPS = 500
PRECONDITIONED = 128


def sigmoid(logits: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -logits, where=~np.isnan(logits), out=np.full_like(logits, np.nan)))


@dataclass(frozen=True, eq=False)
class Head:
    """A linear map from features to a logit."""

    weights: np.ndarray
    bias: float

    def logits(self, features: np.ndarray) -> np.ndarray:
        """One logit per row. Float16 rows are widened a few at a time; a NaN row gives NaN."""
        rows = (np.asarray(features[at : at + CHUNK], np.float32) for at in range(0, len(features), CHUNK))
        return np.concatenate([np.empty(0), *(chunk @ self.weights for chunk in rows)]) + self.bias


def fit_heads(
    features: np.ndarray, labels: np.ndarray, used: np.ndarray, l2: float
) -> tuple[list[Head], list[tuple[float, float]]]:
    """Ridge logistic regressions on standardised features, one for each column of the row mask `used`.

    They are solved together, since one pass over the features then serves every fold. `features`
    (float32) is standardised in place. Also returns, for each step, the first column's loss on its own
    rows and the others' mean loss on the rows that they leave out.
    """
    from scipy.optimize import minimize

    mean, scale = _standardise(features)
    width, count = features.shape[1], used.shape[1]
    share = (used / used.sum(axis=0)).astype(np.float32)
    stretch = _preconditioner(features, l2)
    losses = np.zeros(used.shape, np.float32)
    target = labels.astype(np.float32)[:, None]

    def unpack(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        matrix = point.reshape(width + 1, count).astype(np.float32)
        return stretch(matrix[:-1]), matrix[-1] * 3

    def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, bias = unpack(point)
        slope, bias_slope = l2 * weights, np.zeros(count)
        for at in range(0, len(features), CHUNK):
            rows = slice(at, at + CHUNK)
            logits = features[rows] @ weights + bias
            softplus = np.logaddexp(0, logits)
            losses[rows] = softplus - target[rows] * logits
            error = (np.exp(logits - softplus) - target[rows]) * share[rows]
            slope += (error.T @ features[rows]).T
            bias_slope += error.sum(axis=0)
        loss = (losses * share).sum(dtype=float) + l2 / 2 * np.square(weights).sum(dtype=float)
        return loss, np.vstack([stretch(slope), bias_slope * 3]).ravel()

    curve: list[tuple[float, float]] = []

    def record(_: np.ndarray) -> None:
        held_out = losses[:, 1:][~used[:, 1:]]
        curve.append((float(losses[:, 0] @ share[:, 0]), float(held_out.mean()) if held_out.size else np.nan))

    options = {"maxiter": MAX_STEPS, "ftol": 1e-7, "gtol": 1e-5}
    start = np.zeros((width + 1) * count)
    weights, bias = unpack(
        minimize(objective, start, jac=True, method="L-BFGS-B", callback=record, options=options).x
    )
    weights = weights / scale[:, None]
    return [
        Head(w.copy(), float(b - mean.astype(float) @ w)) for w, b in zip(weights.T, bias, strict=True)
    ], curve


def _standardise(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean = features.mean(axis=0, dtype=float).astype(np.float32)
    features -= mean
    spread = np.sqrt(np.einsum("ij,ij->j", features, features) / len(features))
    # A feature that hardly varies in training must not be magnified: elsewhere it may vary a lot.
    scale = np.maximum(spread, max(0.1 * spread.mean(), 1e-6)).astype(np.float32)
    features /= scale
    return mean, scale


def _preconditioner(features: np.ndarray, l2: float) -> Callable[[np.ndarray], np.ndarray]:
    """A symmetric map that evens out the loss's curvature along the features' main axes.

    It changes the number of steps, not the optimum.
    """
    sample = features[:: max(1, len(features) // 2000)]
    sketch = np.random.default_rng(0).standard_normal((len(sample), PRECONDITIONED), np.float32)
    basis = np.linalg.qr(sample.T @ sketch).Q
    projected = sample @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected / len(sample))
    axes = basis @ rotation
    gain = (0.1 * np.maximum(variances, 0) + l2) ** -0.5  # 0.1: a typical p(1 - p)
    return lambda vectors: gain.max() * vectors + axes @ ((gain - gain.max())[:, None] * (axes.T @ vectors))
