"""Withholding a low call that tissue without a score could overturn."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cscc_tf.methods.base import Inputs

NOT_ASSESSABLE = "not_assessable"
OVERTURN = "Tissue that was not scored could make it high risk."


def unread_slides(cohort: Cohort, inputs: Inputs) -> defaultdict[str, list[str]]:
    """By tumour, a sentence for each slide that could not be used and may hold any amount of it."""
    rows, notes = cohort.rows[cohort.eligible], defaultdict(list)
    unread = rows[~rows.slide.isin(inputs.usable | set(inputs.without_tissue))]
    for tumour, slide in zip(unread.tumour_id, unread.slide, strict=True):
        notes[tumour].append(f"{slide} was not used: mend it as excluded.csv says, or rescan it.")
    return notes


def without_low_calls(tumours: pd.DataFrame, notes: Mapping[str, Sequence[str]]) -> pd.DataFrame:
    """The tumours, of which those that have `notes` on what to rescan are high risk or not assessable."""
    said = tumours.tumour_id.map(lambda tumour: " ".join(notes.get(tumour, ()))).astype(object)
    withheld, unscored = ((said != "") & (tumours.call == call) for call in ("low", NOT_ASSESSABLE))
    tumours = tumours.copy()
    tumours.loc[unscored, "note"] += " " + said[unscored]
    tumours.loc[withheld, "note"] = f"{OVERTURN} " + said[withheld]
    tumours.loc[withheld, "call"] = NOT_ASSESSABLE
    tumours.loc[withheld, tumours.columns.intersection(["score", "score_low", "score_high"])] = np.nan
    tumours.loc[withheld, tumours.columns.intersection(["spans_cutoff", "low_confidence"])] = False
    return tumours
