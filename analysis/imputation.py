"""Multiple imputation by chained equations with predictive mean matching, and Rubin's rules.

The method is that of R's mice. statsmodels' MICEData parses a formula at every step, which is slow,
and scikit-learn's imputer draws values that no category has.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis.rows import ALPHA, NAN, Column, floats

DONORS, SWEEPS = 5, 5
_RIDGE = 1e-5


def impute(values: np.ndarray, known: np.ndarray, count: int, seed: int = 0) -> np.ndarray:
    """``count`` copies of ``values``, each NaN replaced by a value seen in its column.

    ``known`` holds complete columns that help to predict them, such as the outcome.
    """
    rng, missing = np.random.default_rng(seed), np.isnan(values)
    gaps = np.flatnonzero(missing.any(axis=0))
    everything = np.c_[values, known]
    middle, spread = np.nanmean(everything, axis=0), np.nanstd(everything, axis=0)
    spread[spread == 0] = 1
    start = np.c_[(everything - middle) / spread, np.ones(len(values))]
    copies = np.repeat(values[None], count, axis=0)
    for copy in copies:
        x = start.copy()
        for column in gaps:
            x[missing[:, column], column] = rng.choice(
                x[~missing[:, column], column], missing[:, column].sum()
            )
        # One incomplete column has nothing to converge to.
        for column in np.tile(gaps, SWEEPS if len(gaps) > 1 else 1):
            lacking = missing[:, column]
            donors = _donors(x, column, lacking, rng)
            x[lacking, column], copy[lacking, column] = x[donors, column], values[donors, column]
    return copies


def _donors(x: np.ndarray, column: int, lacking: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each lacking row, one of the rows whose fitted value is nearest to a draw of its own."""
    seen, others = np.flatnonzero(~lacking), np.arange(x.shape[1]) != column
    rows = x[seen]
    products = rows.T @ rows
    inverse = np.linalg.inv(products[others][:, others] + _RIDGE * len(seen) * np.eye(others.sum()))
    beta, drawn = np.zeros((2, x.shape[1]))
    beta[others] = inverse @ products[others, column]
    fitted = rows @ beta
    sigma = math.sqrt(
        np.square(rows[:, column] - fitted).sum() / rng.chisquare(max(len(seen) - len(inverse), 1))
    )
    drawn[others] = beta[others] + sigma * np.linalg.cholesky(inverse) @ rng.standard_normal(len(inverse))
    # Rows often tie, and must then be equally likely to give their value.
    fitted += 1e-9 * rng.random(len(seen))
    order, wanted = np.argsort(fitted), x[lacking] @ drawn
    width = min(2 * DONORS, len(seen))
    left = (np.searchsorted(fitted[order], wanted) - DONORS).clip(0, len(seen) - width)
    near = order[left[:, None] + np.arange(width)]
    nearest = np.argsort(np.abs(fitted[near] - wanted[:, None]), axis=1)
    each = np.arange(len(wanted))
    return seen[near[each, nearest[each, rng.integers(min(DONORS, width), size=len(wanted))]]]


@dataclass(frozen=True)
class Pooled:
    """``missing_information`` is the share of the variance that comes from not knowing the missing values."""

    imputations: int
    estimate: float = NAN
    se: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    p: float = NAN
    df: float = NAN
    missing_information: float = NAN


def rubin(estimates: Column, variances: Column, complete_df: float) -> Pooled:
    """Rubin's rules with Barnard and Rubin's degrees of freedom, as mice's pool.scalar."""
    q, u = floats(estimates), floats(variances)
    m = len(q)
    if m < 2 or not np.isfinite([q, u]).all() or not u.any():
        return Pooled(m)
    between = (1 + 1 / m) * q.var(ddof=1)
    total = u.mean() + between
    share = between / total
    observed = (complete_df + 1) / (complete_df + 3) * complete_df * (1 - share)
    df, se = 1 / (share**2 / (m - 1) + 1 / observed), math.sqrt(total)
    margin, p = special.stdtrit(df, 1 - ALPHA / 2) * se, 2 * special.stdtr(df, -abs(q.mean()) / se)
    lost = share + 2 * (1 - share) / (df + 3)
    return Pooled(m, *map(float, (q.mean(), se, q.mean() - margin, q.mean() + margin, p, df, lost)))
