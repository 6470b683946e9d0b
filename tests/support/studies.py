"""Changed copies of a cohort table, and the shell of an evaluation."""

import pandas as pd

from cohorts.cases import Cohort
from cohorts.outcome import METASTASIS
from cscc_tf import Settings
from cscc_tf.methods.cscc_net.data import TileInputs, tile_spec
from cscc_tf.methods.cscc_net.method import CsccNet
from cscc_tf.study.evaluation.base import Evaluation
from cscc_tf.study.study import Study


def editable(table):
    """The table as text, with paths that hold wherever a copy is saved."""
    frame = pd.read_csv(table, dtype=str)
    for column in ("slide", "annotation"):
        frame[column] = [str(table.parent / path) for path in frame[column]]
    return frame


def saved(frame, folder, columns=("slide", "annotation", "patient_id", "tumour_id", "centre", "metastasis")):
    """Without the clinical columns by default, whose statistics take most of a small study's time."""
    path = folder / "cohort.csv"
    (frame[list(columns)] if columns else frame).to_csv(path, index=False)
    return path


def evaluation_of(tumours, settings=None, outcome=METASTASIS):
    """An empty `Evaluation` of cSCCNet on these tumours, to which a test adds the tables that it needs."""
    cohort, settings = Cohort(tumours, outcome), settings or Settings()
    inputs = TileInputs(cohort=cohort, excluded={}, slides=[], spec=tile_spec(settings))
    return Evaluation(Study(cohort, [], CsccNet(outcome, settings)), inputs, "holding out A", pd.DataFrame())


def cohort_of(outcome=METASTASIS, **columns):
    """A cohort with one slide for each tumour, from lists of cells."""
    rows = pd.DataFrame(columns)
    return Cohort(rows.assign(slide=rows.tumour_id, patient_id=rows.tumour_id), outcome)
