"""How well a score predicts the event by a fixed time, when some rows are censored before it.

A row whose state at that time is known stands in for those censored, by the inverse of its chance of being
followed so long. ``cause`` is 0 for censored, 1 for the event and 2 for a death, after which it cannot occur.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Unpack

import numpy as np
import pandas as pd

from analysis.competing import causes, life_table
from analysis.concordance import Concordance, Pairs, event_order, share_concordant, with_limits
from analysis.rows import NAN, Column, floats, present
from analysis.strata import Grouping, Strata, strata_of
from analysis.survival import before, durations, quotient, tail_sums

TOO_LATE = "Undefined: no row was followed to this time."
_ROWS_PER_BAND, _MOST_BANDS = 100, 10


@dataclass(frozen=True)
class Followed:
    """Complete rows and a horizon. With ``band``, each band of rows has a censoring curve of its own."""

    time: np.ndarray
    cause: np.ndarray
    horizon: float
    strata: Strata
    band: np.ndarray | None = None

    @cached_property
    def case(self) -> np.ndarray:
        return (self.cause == 1) & (self.time <= self.horizon)

    @cached_property
    def ended(self) -> np.ndarray:
        return (self.cause > 0) & (self.time <= self.horizon)

    @cached_property
    def lasted(self) -> np.ndarray:
        """Free of both at the horizon. If follow-up stops there for all, to reach it is enough."""
        beyond = self.time > self.horizon
        return beyond if beyond.any() else (self.time == self.horizon) & (self.cause == 0)

    @property
    def reached(self) -> bool:
        return bool(self.lasted.any())

    @cached_property
    def index(self) -> np.ndarray:
        return np.unique(self.time, return_inverse=True)[1]

    @cached_property
    def exposure(self) -> np.ndarray:
        """How many of the distinct times each row had to pass uncensored."""
        return np.minimum(self.index, self.index[self.time <= self.horizon].max(initial=-1) + 1)

    @cached_property
    def censoring(self) -> tuple[np.ndarray, np.ndarray]:
        """At each time, the weight that could be censored and the hazard. Events come before censoring."""
        weight, censored = self.strata.weight, self.cause == 0
        exposed = tail_sums(np.bincount(self.index, weight)) - np.bincount(self.index, weight * ~censored)
        return exposed, quotient(np.bincount(self.index, weight * censored), exposed.round(9))

    @cached_property
    def followed(self) -> np.ndarray:
        """Each row's chance of being uncensored just before its end, or at the horizon."""
        if self.band is None:
            return before(np.cumprod(1 - self.censoring[1]), 1)[self.exposure]
        chance = np.empty(len(self.time))
        for own in (self.band == band for band in np.unique(self.band)):
            chance[own] = Followed(
                self.time[own], self.cause[own], self.horizon, self.strata.among(own)
            ).followed
        return chance

    @cached_property
    def weight(self) -> np.ndarray:
        return quotient(self.strata.weight * (self.ended | self.lasted), self.followed)

    def error(self, influence: np.ndarray, leverage: np.ndarray, unit: np.ndarray) -> float:
        """A standard error that allows for the weights being estimated.

        ``leverage`` is how the estimate changes with the log of each row's weight.
        """
        if self.band is None:
            exposed, hazard = self.censoring
            later = np.r_[tail_sums(np.bincount(self.exposure, leverage, len(hazard)))[1:], 0]
            pull, censored = quotient(later, exposed.round(9)), self.cause == 0
            passed = before((pull * hazard).cumsum(), 0)[self.index]
            influence = influence + self.strata.weight * (
                censored * (pull * (1 - hazard))[self.index] - passed
            )
        sums = np.bincount(unit, influence)
        return math.sqrt(sums @ sums * len(sums) / (len(sums) - 1)) if len(sums) > 1 else NAN

    def incidence(self, among: np.ndarray | float = 1.0) -> float:
        """Aalen and Johansen's estimate at the horizon, among some of the rows."""
        last = self.index[self.time <= self.horizon].max(initial=-1)
        table = life_table(self.index, self.cause, self.strata.weight * among, self.index.max() + 1)
        return float(table[-1, last]) if last >= 0 else 0.0


def followed_to(
    time: Column,
    cause: Column,
    horizon: float,
    scores: list[Column],
    censoring: Column | None = None,
    **grouping: Unpack[Grouping],
) -> tuple[Followed, list[np.ndarray]]:
    """The rows that have every score, and those scores."""
    t, c, columns = durations(time), causes(cause), [floats(score) for score in scores]
    keep = present(t, c, *columns, *([] if censoring is None else [floats(censoring)]))
    band = None
    if censoring is not None:
        count = np.clip(keep.sum() // _ROWS_PER_BAND, 2, _MOST_BANDS)
        band = np.ceil(pd.Series(floats(censoring)[keep]).rank().to_numpy() * count / max(keep.sum(), 1))
    rows = Followed(t[keep], c[keep], horizon, strata_of(keep, **grouping), band)
    return rows, [column[keep] for column in columns]


def time_auc(
    time: Column,
    cause: Column,
    score: Column,
    horizon: float,
    *,
    minus: Column | None = None,
    censoring: Column | None = None,
    **grouping: Unpack[Grouping],
) -> Concordance:
    """The AUC for the event by ``horizon``, or its paired difference from that of ``minus``.

    The controls are the rows without the event by then, alive or dead, as in R's riskRegression.
    Censoring is taken to be unrelated to the score; with ``censoring``, only within bands of that column.
    """
    scores = [score] if minus is None else [score, minus]
    rows, scores = followed_to(time, cause, horizon, scores, censoring, **grouping)
    counts = len(rows.time), int(rows.case.sum())
    if not rows.reached:
        return Concordance(*counts, note=TOO_LATE)
    pairs = Pairs(~rows.case, rows.weight * rows.case, rows.weight * ~rows.case)
    estimate, influence, unit = share_concordant([pairs], scores, rows.strata)
    return with_limits(
        *counts, estimate, rows.error(influence, influence, unit), difference=minus is not None
    )


def uno_concordance(
    time: Column,
    cause: Column,
    score: Column,
    horizon: float,
    *,
    minus: Column | None = None,
    **grouping: Unpack[Grouping],
) -> Concordance:
    """Uno's C-index of the events up to ``horizon``, or its paired difference from that of ``minus``.

    A row that died first is also compared with each later event, as in Wolbers's index. The variance takes
    the weights as known, as R's concordance does.
    """
    rows, scores = followed_to(time, cause, horizon, [score] if minus is None else [score, minus], **grouping)
    counts = len(rows.time), int(rows.case.sum())
    if not rows.reached:
        return Concordance(*counts, note=TOO_LATE)
    order, first = event_order(rows.time, rows.cause == 1), rows.weight * rows.case
    kinds = [Pairs(order, quotient(first, rows.followed), rows.strata.weight)]
    if (died := rows.ended & ~rows.case).any():
        kinds.append(Pairs(-order, first, rows.weight * died))
    estimate, influence, unit = share_concordant(kinds, scores, rows.strata)
    se = float(np.linalg.norm(np.bincount(unit, influence)))
    return with_limits(*counts, estimate, se, difference=minus is not None)


def brier(rows: Followed, risk: np.ndarray) -> tuple[float, float]:
    """The mean squared error of a risk at the horizon, and its standard error."""
    parts = rows.weight * (rows.case - risk) ** 2 / len(risk)
    influence = parts - parts.sum() * rows.strata.weight / len(risk)
    return float(parts.sum()), rows.error(influence, parts, rows.strata.units(np.zeros(1, bool)))


def net_benefit_by(rows: Followed, risk: np.ndarray, thresholds: np.ndarray) -> pd.DataFrame:
    """As `calibration.net_benefit`, from the cumulative incidence among the rows that are treated."""
    odds, everyone = thresholds / (1 - thresholds), rows.incidence()
    treated = np.searchsorted(np.unique(risk), thresholds)
    _, first, which = np.unique(treated, return_index=True, return_inverse=True)
    groups = [risk >= threshold for threshold in thresholds[first]]
    share, rate = np.array([(rows.strata.weight @ own / len(own), rows.incidence(own)) for own in groups])[
        which
    ].T
    benefit = {
        "net_benefit": share * (rate - (1 - rate) * odds),
        "treat_all": everyone - (1 - everyone) * odds,
    }
    return pd.DataFrame({"threshold": thresholds} | benefit)
