"""One fold of a risk study, and the folds' results as one row per tumour. For `validate` and `ablate`."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.cohort import tumour_table
from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.commands.common.inputs import content_hashes
from cscc_tf.commands.common.study import Design, Tables
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import Cutoffs, call_tumours, note_lost_slides
from cscc_tf.risk.data import RiskData, eligible_outcomes
from cscc_tf.risk.training import Fitted, check_trainable

FIRST_COLUMNS = ["tumour_id", "patient_id", "centre", "fold", "metastasis", "score", "call"]


def in_study(cohort: pd.DataFrame, folds: Sequence[Fold]) -> pd.DataFrame:
    """The rows of patients who have a role in some fold. Nobody else's slides need be read."""
    return cohort[
        cohort.patient_id.isin({patient for fold in folds for patient in fold.learning + fold.test})
    ]


def check_testable(cohort: pd.DataFrame, folds: Sequence[Fold]) -> None:
    tested = cohort[cohort.patient_id.isin({patient for fold in folds for patient in fold.test})]
    if eligible_outcomes(tested).empty:
        raise InputError(
            "No test patient has an eligible tumour with a known outcome, so there is nothing to measure. "
            "Check the `metastasis` and `eligible` columns, or test other patients."
        )


def check_training(cohort: pd.DataFrame, folds: Sequence[Fold], settings: Settings) -> None:
    """Refuse every fold that cannot give a model, before any of them is trained."""
    refusals = []
    for fold in folds:
        try:
            check_trainable(cohort[cohort.patient_id.isin(fold.learning)], settings)
        except InputError as error:
            refusals.append(f"Fold {fold.name}: {error}")
    if refusals:
        raise InputError("\n".join(refusals))


def study_inputs(
    path: Path, cohort: pd.DataFrame, fingerprints: Mapping[str, str], design: Design
) -> dict[str, Any]:
    """For `open_run`: a resumed study must not mix folds from before and after a file changed."""
    return {"cohort": path} | content_hashes(cohort, fingerprints) | design.inputs


def tested_tables(fitted: Fitted, data: RiskData, fold: Fold) -> Tables:
    """The test patients' `tiles`, the `history` of training, and the fold's `cutoffs`."""
    low, high = fitted.cutoffs.band or (float("nan"), float("nan"))
    rule = {
        "area_cutoff": fitted.cutoffs.roi,
        "band_low": low,
        "band_high": high,
        "risk_cutoff": fitted.cutoffs.risk,
        "aggregate": fitted.cutoffs.aggregate,
        "method": fitted.cutoffs.method,
    }
    return {
        "tiles": fitted.score(data, fold.test),
        "history": fitted.history,
        "cutoffs": pd.DataFrame([rule]),
    }


def cutoffs_of(tables: Tables) -> Cutoffs:
    rule = tables["cutoffs"].iloc[0]
    band = None if pd.isna(rule.band_low) else (float(rule.band_low), float(rule.band_high))
    return Cutoffs(float(rule.area_cutoff), band, float(rule.risk_cutoff), rule["aggregate"], rule.method)


def outcomes_of(cohort: pd.DataFrame, patients: Sequence[str]) -> pd.Series:
    """Metastasis by tumour id for those of these patients' tumours that count, with a usable slide or not."""
    return eligible_outcomes(cohort[cohort.patient_id.isin(patients)])


def fold_calls(
    cohort: pd.DataFrame, fold: Fold, tiles: pd.DataFrame, cutoffs: Cutoffs, *, intervals: bool = True
) -> pd.DataFrame:
    """A row for each tumour that the fold tests."""
    tumours = outcomes_of(cohort, fold.test).index
    return call_tumours(tiles, cutoffs, tumours, intervals=intervals).assign(
        fold=fold.name, cutoff=cutoffs.risk
    )


def with_clinical(
    calls: Sequence[pd.DataFrame], cohort: pd.DataFrame, excluded: Collection[str] = ()
) -> pd.DataFrame:
    """The folds' calls beside the table's own columns, which give way where a name is taken."""
    joined = pd.concat([part for part in calls if len(part)], ignore_index=True)
    joined = note_lost_slides(joined, cohort, excluded)
    clinical = tumour_table(cohort).drop(columns="eligible")
    clinical = clinical.loc[:, clinical.notna().any() | clinical.columns.isin(FIRST_COLUMNS)]
    table = joined.merge(clinical, on="tumour_id", suffixes=("", " (cohort table)"), validate="one_to_one")
    return table[[*FIRST_COLUMNS, *table.columns.drop(FIRST_COLUMNS)]]
