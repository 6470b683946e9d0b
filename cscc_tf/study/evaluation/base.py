"""The results of a study, finished before any report is drawn."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cohorts.outcome import Outcome
from cscc_tf.core.settings import Settings
from cscc_tf.methods.base import Inputs, Tables
from cscc_tf.study.study import Study

Named = tuple[str, pd.DataFrame]


@dataclass(frozen=True, eq=False)
class Evaluation:
    study: Study
    inputs: Inputs
    design: str
    """How patients were held out, as a phrase that can follow "tested by"."""
    excluded: pd.DataFrame
    trials: int = 0
    """Of the search inside each fold."""
    tables: Tables = field(default_factory=dict)
    """Each is saved as a CSV file of that name."""
    findings: dict[str, Any] = field(default_factory=dict)
    """Results that sentences and figures quote, and that have no file of their own."""

    @property
    def settings(self) -> Settings:
        return self.study.settings

    @property
    def notes(self) -> list[str]:
        """Doubts about the input files."""
        return [*self.study.notes, *self.inputs.notes]

    @property
    def outcome(self) -> Outcome:
        return self.study.cohort.outcome

    @property
    def retests(self) -> bool:
        """Whether several folds test one patient."""
        return len(self.study.tested) < sum(len(fold.test) for fold in self.study.folds)

    @property
    def unit(self) -> str:
        """What a row of the predictions is called in a count."""
        return "test case" if self.retests else "tumour" if self.outcome.task == "risk" else "slide"

    def first_tests(self, table: pd.DataFrame) -> pd.DataFrame:
        """Of a table with `fold`, and `tumour_id` or `slide`: the rows of each patient's first fold."""
        if not self.retests:
            return table
        first = {patient: fold.name for fold in reversed(self.study.folds) for patient in fold.test}
        key = "slide" if "slide" in table else "tumour_id"
        patients = self.study.cohort.rows.groupby(key).patient_id.first()
        return table[table.fold == table[key].map(patients.map(first))]
