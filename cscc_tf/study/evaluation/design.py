"""Who is in a study, and on which side: the flow of patients and each fold's balance."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from cohorts.split_files import ROLES
from cohorts.splits import Fold
from cscc_tf.methods.base import Inputs
from cscc_tf.study.study import Frozen, Study

CENTRES_NAMED = 6


@dataclass(frozen=True)
class FlowStep:
    """The cohort's rows that remain at one step of the flow, and why the others have left."""

    label: str
    slides: pd.DataFrame
    reason: str = ""


def flow_table(steps: Sequence[FlowStep]) -> pd.DataFrame:
    """Counts at each step. A step that loses no slide is dropped, unless it is the last."""
    rows = [
        (step.label, step.slides.patient_id.nunique(), step.slides.tumour_id.nunique(), len(step.slides))
        for step in steps
    ]
    table = pd.DataFrame(rows, columns=["step", "patients", "tumours", "slides"])
    table["reason_for_loss"] = [step.reason for step in steps]
    changed = table.slides.diff() != 0
    table.loc[~changed, "reason_for_loss"] = ""
    return table[changed | (table.index == len(table) - 1)].reset_index(drop=True)


def balance_table(study: Study, inputs: Inputs, learnt: pd.DataFrame, tested: pd.DataFrame) -> pd.DataFrame:
    """For each fold and role: its centres, its patients and how many of their cases have each outcome."""
    outcome, rows = study.cohort.outcome, []
    for fold in study.folds:
        if not isinstance(study.method, Frozen) and not study.method.settled(inputs).chooses_epoch:
            fold = Fold(fold.name, fold.learning, (), fold.test)
        for role in (role for role in ROLES if getattr(fold, role)):
            cases = tested if role == "test" else learnt
            own = cases[cases.patient_id.isin(getattr(fold, role))]
            counts = {
                label.replace(" ", "_"): int((own.code == c).sum()) for c, label in outcome.labels.items()
            }
            centres = sorted(own.centre.dropna().unique())
            named = ", ".join(centres) if len(centres) <= CENTRES_NAMED else f"{len(centres)} centres"
            rows.append(
                {"fold": fold.name, "role": role, "centres": named, "patients": own.patient_id.nunique()}
                | counts
            )
    return pd.DataFrame(rows)
