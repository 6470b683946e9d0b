"""Choosing the epoch to keep, from the validation slides' probabilities as (epoch, slide, level)."""

import numpy as np

from cscc_tf.methods.confusion import confusion_counts, macro_f1


def epoch_scores(probabilities: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each epoch's macro F1 and cross-entropy."""
    true = probabilities[:, np.arange(len(labels)), labels]
    loss = -np.log(np.maximum(true, np.finfo(np.float32).tiny)).mean(axis=1)
    return macro_f1(confusion_counts(labels, probabilities.argmax(axis=-1), probabilities.shape[-1])), loss


def best_epoch(probabilities: np.ndarray, labels: np.ndarray) -> int:
    """The highest macro F1, then the lowest loss. Without validation slides, the last epoch."""
    if not len(labels):
        return len(probabilities) - 1
    f1, loss = epoch_scores(probabilities, labels)
    return int(np.lexsort((loss, -f1.round(12)))[0])


def epochs_without_gain(probabilities: np.ndarray, labels: np.ndarray) -> int:
    """Epochs since either the macro F1 or the loss was at its best."""
    if not len(labels):
        return 0
    f1, loss = epoch_scores(probabilities, labels)
    return len(probabilities) - 1 - int(max(f1.argmax(), loss.argmin()))


def held_out_probabilities(probabilities: np.ndarray, labels: np.ndarray, patients: np.ndarray) -> np.ndarray:
    """Each patient's probabilities at the epoch that the other patients would choose.

    The kept epoch flatters the slides that chose it, so calibrating on it would make the sets too small.
    """
    chosen = np.empty(probabilities.shape[1:])
    for patient in np.unique(patients):
        own = patients == patient
        chosen[own] = probabilities[best_epoch(probabilities[:, ~own], labels[~own]), own]
    return chosen
