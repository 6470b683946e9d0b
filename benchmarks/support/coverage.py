"""Samples whose true AUC is known, and how often the reported interval holds it."""

import numpy as np
from scipy.special import ndtri

from analysis.auc import auc

N, EVENTS = 200, 70


def independent(rng, area):
    y = np.arange(N) < EVENTS
    return y, rng.normal(size=N) + y * np.sqrt(2) * ndtri(area), {}


def clustered(rng, area):
    """The same 200 patients, each with 1 to 7 rows that correlate at 0.6."""
    patient = np.repeat(np.arange(N), rng.integers(1, 8, N))
    noise = np.sqrt(0.6) * rng.normal(size=N)[patient] + np.sqrt(0.4) * rng.normal(size=len(patient))
    y = patient < EVENTS
    return y, noise + y * np.sqrt(2) * ndtri(area), {"cluster": patient}


def mixed_clusters(rng, area):
    """Fifty patients with four rows each, which need not share their outcome."""
    y, patient = np.arange(N) < EVENTS, rng.permutation(N) // 4
    noise = np.sqrt(0.6) * rng.normal(size=N)[patient] + np.sqrt(0.4) * rng.normal(size=N)
    return y, noise + y * np.sqrt(2) * ndtri(area), {"cluster": patient}


def in_folds(rng, area):
    """Five folds of uneven size, each with a scale of its own."""
    y, score, _ = independent(rng, area)
    fold = rng.choice(5, N, p=[0.4, 0.25, 0.2, 0.1, 0.05])
    return y, score * (1 + fold) + 3 * fold, {"fold": fold}


CASES = (
    (independent, 0.75),
    (independent, 0.95),
    (clustered, 0.75),
    (mixed_clusters, 0.75),
    (in_folds, 0.75),
    (in_folds, 0.95),
)


def coverage(sample, area, runs=4000, seed=0):
    rng, covered = np.random.default_rng(seed), 0
    for _ in range(runs):
        y, score, design = sample(rng, area)
        result = auc(y, score, **design)
        covered += result.low <= area <= result.high
    return covered / runs
