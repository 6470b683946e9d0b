"""A trial of RACR-MIL or a baseline: train on inner folds, and grade the slides left out."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from cohorts.splits import Fold
from cscc_tf.commands.search.memo import remember
from cscc_tf.commands.search.scores import CLIP, auc_within_folds
from cscc_tf.commands.search.space import Setup, tiling
from cscc_tf.core.executor import Executor
from cscc_tf.grading.bags import PROBABILITIES
from cscc_tf.grading.data import GradeData, prepare_training
from cscc_tf.grading.metrics import CLASSES, FIRST_HIGH_RISK, codes, confusion, macro_f1
from cscc_tf.grading.training import check_trainable, fit
from tuning.search import trial_settings
from tuning.trials import Score, Trial


@dataclass(frozen=True)
class GradeTrials:
    """The objective of `tune grade`. `cohort` holds the training patients' graded slides and no others."""

    setup: Setup
    cohort: pd.DataFrame
    folds: Sequence[Fold]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __call__(self, trial: Trial) -> Score:
        settings = self.setup.settings.updated(trial_settings(self.setup.space, trial))
        key = self.token, tiling(settings)
        data = remember(key, lambda: prepare_training(self.cohort, settings, Executor()))
        graded = [
            fit(data, fold, settings).grader.predict(data.of(fold.test, settings.grade))
            for fold in self.folds
        ]
        fold_of = {patient: number for number, fold in enumerate(self.folds) for patient in fold.test}
        rows = self.cohort[self.cohort.patient_id.isin(fold_of)]
        probabilities = pd.concat(graded).set_index("slide")[PROBABILITIES].reindex(rows.slide).to_numpy()
        metrics = slide_metrics(codes(rows.grade), probabilities, rows.patient_id.map(fold_of).to_numpy())
        return Score(metrics[self.setup.objective], metrics)

    def check(self) -> None:
        """Refuse a search in which no trial could be trained."""
        for fold in self.folds:
            check_trainable(
                self.cohort[self.cohort.patient_id.isin(fold.learning)], self.setup.settings.grade
            )

    def adopt(self, reference: GradeData) -> None:
        """Spare this process from preparing the reference settings' data a second time."""
        remember((self.token, tiling(self.setup.reference_settings())), lambda: reference)


def slide_metrics(truth: np.ndarray, probabilities: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    """A NaN row is a slide that this trial's tiles could not grade. It counts as a mistake."""
    ungraded = np.isnan(probabilities[:, 0])
    predicted = np.where(ungraded, (truth + 1) % CLASSES, np.nan_to_num(probabilities).argmax(axis=1))
    of_truth = np.where(ungraded, 1 / CLASSES, probabilities[np.arange(len(truth)), truth])
    high = {"truth": truth >= FIRST_HIGH_RISK, "score": probabilities[:, FIRST_HIGH_RISK:].sum(axis=1)}
    return {
        "f1": float(macro_f1(confusion(truth, predicted))),
        "auc": auc_within_folds(pd.DataFrame({"fold": folds, **high})),
        "log_loss": float(-np.log(np.maximum(of_truth, CLIP)).mean()),
    }
