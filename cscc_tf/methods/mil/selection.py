"""Choosing the epoch to keep, from the validation slides' probabilities as (epoch, slide, level)."""

from dataclasses import dataclass

import numpy as np

from cscc_tf.methods.confusion import confusion_counts, macro_f1


@dataclass(frozen=True)
class Judge:
    """The validation examples. With `shares` of the loss, as for risk, the loss alone decides."""

    labels: np.ndarray
    shares: np.ndarray | None = None
    warm_up: int = 0
    """Epochs that run without the ranking losses. They are another model's, so they are never kept."""

    def scores(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each epoch's macro F1 and cross-entropy."""
        true = probabilities[:, np.arange(len(self.labels)), self.labels]
        loss = np.average(-np.log(np.maximum(true, np.finfo(np.float32).tiny)), axis=1, weights=self.shares)
        return macro_f1(
            confusion_counts(self.labels, probabilities.argmax(axis=-1), probabilities.shape[-1])
        ), loss

    def _merits(self, probabilities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the epochs after the warm-up."""
        f1, loss = self.scores(probabilities[self.warm_up :])
        return f1 if self.shares is None else -loss, loss

    def best_epoch(self, probabilities: np.ndarray) -> int:
        """The highest macro F1, then the lowest loss. With nothing to compare, the last epoch."""
        if not len(self.labels) or len(probabilities) <= self.warm_up:
            return len(probabilities) - 1
        merit, loss = self._merits(probabilities)
        return self.warm_up + int(np.lexsort((loss, -merit.round(12)))[0])

    def epochs_without_gain(self, probabilities: np.ndarray) -> int:
        """Epochs since either the macro F1 or the loss was at its best."""
        if not len(self.labels) or len(probabilities) <= self.warm_up:
            return 0
        merit, loss = self._merits(probabilities)
        return len(merit) - 1 - int(max(merit.argmax(), loss.argmin()))

    def held_out(self, probabilities: np.ndarray, patients: np.ndarray) -> np.ndarray:
        """Each patient's probabilities at the epoch that the other patients would choose.

        The kept epoch flatters the slides that chose it, so calibrating on it would make the sets too small.
        """
        chosen = np.empty(probabilities.shape[1:])
        for patient in np.unique(patients):
            own = patients == patient
            others = Judge(
                self.labels[~own], None if self.shares is None else self.shares[~own], self.warm_up
            )
            chosen[own] = probabilities[others.best_epoch(probabilities[:, ~own]), own]
        return chosen
