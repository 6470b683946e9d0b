"""Withholding a bag model's call when the slide's worst region may be in tissue that was not scored."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from cohorts.cases import Cohort
from cohorts.outcome import Outcome
from cscc_tf.methods.base import Inputs
from cscc_tf.methods.unseen import NOT_ASSESSABLE, unread_slides, without_low_calls

if TYPE_CHECKING:
    from cscc_tf.methods.bags.bag import Bag

COUNTS = ["n_rejected", "n_lost"]


def with_unseen(slides: pd.DataFrame, bags: Sequence["Bag"]) -> pd.DataFrame:
    """The bags' rows with `n_rejected`, `n_lost` and, where those could hide a region, a `note`."""
    lost = np.array([len(bag.unseen.tiles.get("lost", ())) for bag in bags], int)
    rejected = np.array([len(bag.unseen) for bag in bags], int) - lost
    return slides.assign(n_rejected=rejected, n_lost=lost, note=pd.Series(map(_note, bags), dtype=object))


def account_for_unseen(
    tumours: pd.DataFrame, slides: pd.DataFrame, cohort: Cohort, inputs: Inputs
) -> pd.DataFrame:
    """The tumours with their `slides`' counts, and with no low call where one is noted or was not read."""
    owners, notes = cohort.tumours_of(slides.slide), unread_slides(cohort, inputs)
    for tumour, note in zip(owners, slides.note, strict=True):
        notes[tumour] += [note] if note else []
    counts = slides[COUNTS].groupby(owners).sum().reindex(tumours.tumour_id, fill_value=0)
    return without_low_calls(tumours, notes).join(counts, on="tumour_id")


def without_doubtful_levels(slides: pd.DataFrame, outcome: Outcome) -> pd.DataFrame:
    """The slides, of which those with a `note` have the worst level or are not assessable.

    Unordered classes have no worst, so any of them could be overturned.
    """
    stands = slides.predicted == outcome.levels[-1] if outcome.kind == "levels" else False
    withheld, slides = (slides.note != "") & ~np.asarray(stands), slides.copy()
    slides.loc[withheld, ["predicted", "grade_set", "set_size"]] = NOT_ASSESSABLE, "", 0
    estimates = slides.columns.intersection([*outcome.probability_columns, "predicted_thickness_mm"])
    slides.loc[withheld, estimates] = np.nan
    return slides


def _note(bag: "Bag") -> str:
    doubtful = bag.unseen and bag.xy is not None and bag.unseen.could_hide_a_region(bag.xy)
    return bag.unseen.what_to_rescan(bag.slide) if doubtful else ""
