"""Cohen's weighted kappa, with an interval that keeps each patient's cases together.

The interval is a Bayesian bootstrap (Rubin, Annals of Statistics 1981): in each draw every patient gets a
random weight. `PRIOR_CASES` are spread over all pairs of answers, so that perfect agreement on a few cases is
not taken as certain. Kappas that share their `patient_weights` can be averaged and subtracted draw by draw.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import sparse, special

Weighting = Literal["quadratic", "linear", "none"]
DRAWS, PRIOR_CASES = 2000, 1.0


@dataclass(frozen=True, eq=False)
class Kappa:
    """An estimate and its draws. Both are NaN where chance alone would give perfect agreement."""

    value: float
    draws: np.ndarray
    patients: int

    @property
    def limits(self) -> tuple[float, float]:
        """The 95% interval: percentiles of the draws, widened for few patients as Student's t is."""
        freedom = max(1, self.patients - 1)
        tail = special.ndtr(special.stdtrit(freedom, 0.025) * np.sqrt((freedom + 2) / freedom))
        low, high = np.quantile(self.draws, [tail, 1 - tail])
        return float(np.minimum(low, self.value)), float(np.maximum(high, self.value))

    def __sub__(self, other: Kappa) -> Kappa:
        return Kappa(self.value - other.value, self.draws - other.draws, min(self.patients, other.patients))


def mean_kappa(kappas: Sequence[Kappa]) -> Kappa:
    """The mean of several pairs' kappas (Light, Psychological Bulletin 1971)."""
    values, draws, patients = zip(*((own.value, own.draws, own.patients) for own in kappas), strict=True)
    return Kappa(float(np.mean(values)), np.mean(draws, axis=0), min(patients))


def kappa_of(counts: np.ndarray, weighting: Weighting) -> np.ndarray:
    """The kappa of each square table in the last two axes."""
    distance = np.abs(np.subtract.outer(*[np.arange(counts.shape[-1])] * 2))
    cost = {"quadratic": distance**2, "linear": distance, "none": distance > 0}[weighting]
    chance = counts.sum(-1)[..., :, None] * counts.sum(-2)[..., None, :]
    with np.errstate(invalid="ignore", divide="ignore"):
        return 1 - (cost * counts).sum((-2, -1)) * counts.sum((-2, -1)) / (cost * chance).sum((-2, -1))


def patient_weights(patients: int, rng: np.random.Generator) -> np.ndarray:
    """A row for each patient, and a column for each draw."""
    return rng.standard_exponential((patients, DRAWS), np.float32)


def cross_table(first: np.ndarray, second: np.ndarray, levels: int) -> np.ndarray:
    """How often each pair of answers was given. An answer is a number from 0 to `levels` - 1."""
    return np.bincount(first * levels + second, minlength=levels**2).reshape(levels, levels)


def kappa(
    first: np.ndarray,
    second: np.ndarray,
    levels: int,
    weighting: Weighting,
    *,
    patients: np.ndarray,
    weights: np.ndarray,
    rng: np.random.Generator,
) -> Kappa:
    """The agreement of two answers to each case. `patients` gives each case's row of `weights`."""
    value = float(kappa_of(cross_table(first, second, levels), weighting))
    if np.isnan(value):
        return Kappa(value, np.full(DRAWS, np.nan), 0)
    cells = np.ones(len(first), np.float32), (first * levels + second, patients)
    drawn = (sparse.csr_array(cells, (levels**2, len(weights))) @ weights).T
    drawn = drawn + rng.standard_gamma(PRIOR_CASES / levels**2, drawn.shape)
    return Kappa(value, kappa_of(drawn.reshape(DRAWS, levels, levels), weighting), len(set(patients)))
