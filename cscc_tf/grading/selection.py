"""Choosing the epoch to keep, from the validation slides' probabilities as (epoch, slide, grade)."""

import numpy as np

from cscc_tf.grading.metrics import confusion, macro_f1


def epoch_scores(probabilities: np.ndarray, grades: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each epoch's macro F1 and cross-entropy."""
    true = probabilities[:, np.arange(len(grades)), grades]
    loss = -np.log(np.maximum(true, np.finfo(np.float32).tiny)).mean(axis=1)
    return macro_f1(confusion(grades, probabilities.argmax(axis=-1))), loss


def best_epoch(probabilities: np.ndarray, grades: np.ndarray) -> int:
    """The highest macro F1, then the lowest loss. Without validation slides, the last epoch."""
    if not len(grades):
        return len(probabilities) - 1
    f1, loss = epoch_scores(probabilities, grades)
    return int(np.lexsort((loss, -f1.round(12)))[0])


def epochs_without_gain(probabilities: np.ndarray, grades: np.ndarray) -> int:
    """Epochs since either the macro F1 or the loss was at its best."""
    if not len(grades):
        return 0
    f1, loss = epoch_scores(probabilities, grades)
    return len(probabilities) - 1 - int(max(f1.argmax(), loss.argmin()))


def held_out_probabilities(probabilities: np.ndarray, grades: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Each patient's probabilities at the epoch that the other patients would choose.

    The kept epoch flatters the slides that chose it, so calibrating on it would make the sets too small.
    """
    chosen = np.empty(probabilities.shape[1:])
    for patient in np.unique(patients):
        own = patients == patient
        chosen[own] = probabilities[best_epoch(probabilities[:, ~own], grades[~own]), own]
    return chosen
