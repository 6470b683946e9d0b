"""What a frozen model's calls would be with a cut-off fitted at the new site."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.splits import inner_folds
from cscc_tf.methods.calls import call_of, fit_risk_cutoff


@dataclass(frozen=True)
class LocalCutoff:
    """`calls` has each scored tumour's `local_cutoff`, fitted without its patient, and `local_call`."""

    calls: pd.DataFrame
    folds: int
    overall: float
    """The cut-off fitted on every tumour: the one to use, and not the one that was tested."""


def cross_validate_cutoff(
    tumours: Cohort, *, folds: int, seed: int, sensitivity: float | None = None
) -> LocalCutoff | None:
    """None unless at least two patients had each outcome, so that every fit sees both."""
    scored, name = tumours.rows, tumours.outcome.name
    patients = scored.groupby("patient_id")[name].max()
    k = int(min(folds, (patients == 1).sum(), (patients == 0).sum()))
    if k < 2:
        return None

    def fitted(rows: pd.DataFrame) -> float:
        return fit_risk_cutoff(rows.score.to_numpy(float), rows[name].to_numpy(int), sensitivity)

    cutoff = pd.Series(np.nan, scored.index)
    for fold in inner_folds(tumours, k=k, seed=seed):
        hidden = scored.patient_id.isin(fold.test)
        if scored[name][~hidden].nunique() < 2:
            return None
        cutoff[hidden] = fitted(scored[~hidden])
    calls = scored[["tumour_id", "patient_id", name, "score", "call"]].assign(
        local_cutoff=cutoff, local_call=list(map(call_of, scored.score, cutoff))
    )
    return LocalCutoff(calls, k, fitted(scored))
