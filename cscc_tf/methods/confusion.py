"""Counts of true against predicted levels, and their macro means."""

import numpy as np


def confusion_counts(truth: np.ndarray, predicted: np.ndarray, levels: int) -> np.ndarray:
    """Counts by (true, predicted) level. Leading axes of `predicted` are kept."""
    one_hot = np.eye(levels, dtype=int)
    return one_hot[truth].T @ one_hot[predicted]


def hits(counts: np.ndarray) -> np.ndarray:
    return np.diagonal(counts, axis1=-2, axis2=-1)


def macro_mean(counts: np.ndarray, numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """Mean of a ratio over the levels that truly occur. One of them that is never predicted counts as 0."""
    return np.mean(numerator / np.maximum(denominator, 1e-12), axis=-1, where=counts.sum(-1) > 0)


def macro_f1(counts: np.ndarray) -> np.ndarray:
    return macro_mean(counts, 2 * hits(counts), counts.sum(-1) + counts.sum(-2))
