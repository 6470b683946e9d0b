"""What `validate risk` and `ablate risk` share: checks of the folds, their slides, and a row per tumour."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from cohorts.cohort import tumour_table
from cohorts.errors import InputError
from cohorts.splits import Fold
from cscc_tf.commands.common.inputs import content_hashes
from cscc_tf.commands.common.study import Design
from cscc_tf.core.executor import Executor
from cscc_tf.core.hashes import digest
from cscc_tf.core.settings import Settings
from cscc_tf.risk.aggregate import note_lost_slides
from cscc_tf.risk.data import RiskData, eligible_outcomes, prepare
from cscc_tf.risk.training import check_trainable

FIRST_COLUMNS = ["tumour_id", "patient_id", "centre", "fold", "metastasis", "score", "call"]


@dataclass(frozen=True, eq=False)
class StudyData:
    """A cohort made ready for its folds.

    A slide whose outline does not fit it teaches nothing, as in `cscc train`. But no score needs an outline,
    and a test that dropped its tumour would be biased, so `testing` has the slide, without labels.
    """

    table: pd.DataFrame
    learning: RiskData
    testing: RiskData
    excluded: dict[str, str]
    notes: list[str]

    @property
    def key(self) -> str:
        """What folds depend on that no input shows: a slide may fail only once, and the CPU may change."""
        store = self.learning.store
        return digest(
            sorted(self.learning.excluded), sorted(self.testing.excluded), store and store.precision
        )


def prepare_study(
    cohort: pd.DataFrame, folds: Sequence[Fold], settings: Settings, executor: Executor
) -> StudyData:
    rows = in_study(cohort, folds)
    learning = testing = prepare(rows, settings, executor)
    check_training(learning.cohort, folds, settings)
    tested = rows.patient_id.isin({patient for fold in folds for patient in fold.test})
    doubtful = tested & rows.slide.isin(learning.excluded) & rows.annotation_path.notna()
    if doubtful.any():
        outlines = [None if drop else path for drop, path in zip(doubtful, rows.annotation_path, strict=True)]
        testing = prepare(rows.assign(annotation_path=outlines), settings, executor)
    unplaced = {
        slide: f"Scored when held out, but not learnt from, and not in the area model's results. {reason}"
        for slide, reason in learning.excluded.items()
        if slide not in testing.excluded
    }
    learners = set(rows.slide[rows.patient_id.isin({patient for fold in folds for patient in fold.learning})])
    excluded = testing.excluded | {slide: why for slide, why in unplaced.items() if slide in learners}
    return StudyData(
        cohort, learning, testing, excluded, [f"{slide}: {why}" for slide, why in unplaced.items()]
    )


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


def outcomes_of(cohort: pd.DataFrame, patients: Sequence[str]) -> pd.Series:
    """Metastasis by tumour id for those of these patients' tumours that count, with a usable slide or not."""
    return eligible_outcomes(cohort[cohort.patient_id.isin(patients)])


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
