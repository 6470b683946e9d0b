"""Whether a score ranks outcomes only by telling groups apart, such as organs or hospitals.

The score is judged twice: on all pairs of rows, and on the pairs that share a group. A score that only
recognises the group does well on the first and no better than chance on the second.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from analysis.auc import auc
from analysis.concordance import Concordance, Pairs, concordance, event_order, pair_weights, with_limits
from analysis.rows import ALPHA, NAN
from analysis.strata import Grouping, strata_of

# Of the score's lead over chance: the share that must go for the groups to explain it, or a part of it.
MOST, PART = 0.5, 0.25


@dataclass(frozen=True)
class Target:
    """Which rows have an event, and the score that should put them first. A grade has one for each level."""

    event: np.ndarray
    score: np.ndarray
    time: np.ndarray | None = None


@dataclass(frozen=True)
class Ranked:
    """The mean AUC or C-index of the targets, and each patient's influence on it."""

    result: Concordance
    influence: np.ndarray

    def minus(self, other: Ranked) -> Concordance:
        """The paired difference from the same rows in other strata."""
        se, own = float(np.linalg.norm(self.influence - other.influence)), self.result
        return with_limits(own.n, own.events, own.estimate - other.result.estimate, se, difference=True)


def ranked(targets: Sequence[Target], grouping: Grouping) -> Ranked:
    """No value may be missing. A target that has no pair within the strata is left out of the mean."""
    strata = strata_of(np.ones(len(targets[0].event), bool), **grouping)
    patient = np.arange(len(strata.number)) if strata.patient is None else strata.patient
    estimates, influences = [], []
    for target in targets:
        first = target.event * strata.weight
        if target.time is None and grouping.get("sets") is None:
            first = first / strata.total(strata.weight)[strata.number]  # the weights of `auc`
        order = ~target.event if target.time is None else event_order(target.time, target.event)
        right, every = pair_weights([Pairs(order, first, strata.weight)], [target.score], strata)
        if every.sum() > 1e-9:
            estimates.append(estimate := right.sum() / every.sum())
            influences.append(np.bincount(patient, right - estimate * every) / (every.sum() / 2))
    counts = len(patient), int(np.any([target.event for target in targets], axis=0).sum())
    if not estimates:
        return Ranked(with_limits(*counts, NAN, NAN, difference=False), np.zeros(patient.max() + 1))
    influence = np.mean(influences, axis=0)
    if len(targets) == 1:
        return Ranked(_of_one(targets[0], grouping), influence)
    se = float(np.linalg.norm(influence))
    return Ranked(with_limits(*counts, float(np.mean(estimates)), se, difference=False), influence)


def _of_one(target: Target, grouping: Grouping) -> Concordance:
    """With the interval that the other tables give."""
    if target.time is not None:
        return concordance(target.time, target.event, target.score, **grouping)
    area = auc(target.event, target.score, **grouping)
    return Concordance(area.n, area.events, area.auc, area.variance**0.5, area.low, area.high)


def verdicts(table: pd.DataFrame) -> np.ndarray:
    """Each row: `only`, `part` or nothing, from the estimates `across` and `within` groups and their `drop`.

    A `column` is not the only signal if any of its rows beats chance within the groups.
    """
    shown = _beats_chance(table, "across") & (table["drop"] > 0) & (table["p_holm"] < ALPHA)
    lost = (table["drop"] / (table["across"] - 0.5)).where(shown)
    remains = _beats_chance(table, "within").groupby(table["column"]).transform("any")
    return np.select([(lost >= MOST) & ~remains, lost >= PART], ["only", "part"], "")


def _beats_chance(table: pd.DataFrame, name: str) -> pd.Series:
    """A perfect C-index has no interval."""
    return table[f"{name}_low"].fillna(table[name].eq(1).astype(float)) > 0.5
