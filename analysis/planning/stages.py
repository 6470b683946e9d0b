"""The comparators that follow from a table's pathology: the staging systems and the Erasmus MC model."""

import numpy as np
import pandas as pd

from cohorts import erasmus
from cohorts.stages import SYSTEMS, stage_ranks
from cohorts.staging import Variants

COMPUTED = {name: system.label for name, system in SYSTEMS.items()} | {erasmus.NAME: erasmus.LABEL}


def scale_ends(staged: pd.DataFrame, name: str, variants: Variants) -> pd.DataFrame:
    """Columns `low` and `high`: the ranks of a stage, or the model's log cumulative hazard at five years.

    The model is linear on that scale. Beside its risk, a score could add only the missing curve.
    """
    if name in SYSTEMS:
        return stage_ranks(staged[name], name)
    return np.log(-np.log1p(-erasmus.erasmus_risk(staged, variants)[["low", "high"]].clip(upper=1 - 1e-16)))


def as_stages(ranks: pd.Series, name: str) -> pd.Series:
    if name not in SYSTEMS:
        return ranks
    codes = ranks.fillna(-1).astype(int)
    return pd.Series(pd.Categorical.from_codes(codes, SYSTEMS[name].levels, ordered=True), ranks.index)
