"""Sets of plausible grades that hold the true grade at a stated rate."""

from collections.abc import Sequence

import numpy as np


def plausible_from(true_probability: np.ndarray, patients: Sequence[str], coverage: float) -> float:
    """The probability from which a grade is plausible, given what held-out slides gave their true grade.

    A patient's slides are alike, so patients count equally and the small-sample correction counts
    patients (Lee, Barber and Willett 2023). With too few of them the answer is 0: every grade.
    """
    _, patient, slides = np.unique(patients, return_inverse=True, return_counts=True)
    order = np.argsort(-true_probability, kind="stable")
    reached = np.cumsum(1 / slides[patient][order]) >= coverage * (len(slides) + 1) - 1e-9
    return float(true_probability[order][reached.argmax()]) if reached.any() else 0.0


def grade_sets(probabilities: np.ndarray, threshold: float, learnt: np.ndarray) -> np.ndarray:
    """Which of the `learnt` levels (a mask) are plausible for each slide. The likeliest of them always is."""
    possible = np.where(learnt, probabilities, -1)
    return (possible >= threshold) | (possible == possible.max(axis=1, keepdims=True))
