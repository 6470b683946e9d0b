"""Harrell's C-index with its infinitesimal-jackknife variance, in O(n log n).

A higher score means an earlier event. With ``fold``, only pairs within a fold are compared.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from analysis import text
from analysis.rows import NAN, Column, Z, binary, clusters, codes, floats, members, present, two_sided
from analysis.survival import durations

_NO_PAIRS = "Undefined: no event comes before another row's time."
_NO_SPREAD = "No interval: the estimate has no variance."


@dataclass(frozen=True)
class Concordance:
    """A C-index with logit limits, or the difference of two with plain limits and ``p``."""

    n: int
    events: int
    estimate: float = NAN
    se: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    p: float = NAN
    note: str = ""

    def __str__(self) -> str:
        shown = text.interval(self.estimate, self.ci_low, self.ci_high)
        return f"{shown}; n = {self.n}, events = {self.events}. {self.note}".strip()


def _later_and_lower(order: np.ndarray, rank: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """For each row, the ``counted`` rows later in ``order`` with a lower ``rank``; a tie counts half."""
    rows = np.lexsort((-rank, -order))
    # Latest first, and from the top within one time: a row that stands ahead with a lower rank is later.
    total = np.zeros(len(rows))
    for bit in reversed(range(int(rank.max()).bit_length())):
        # A lower rank has the same leading bits, then a 0 where this row's has a 1.
        leading, one = rank[rows] >> (bit + 1), (rank[rows] >> bit) & 1 == 1
        total[rows] += one * _ahead(counted[rows] & ~one, leading)
        rows = np.r_[rows[~one], rows[one]]  # keeps equal leading bits together, and in order
    # Rows of one rank are now together. Those at the same time make no pair.
    same_time = rank[rows] * (order.max() + 1) + order[rows]
    total[rows] += (_ahead(counted[rows], rank[rows]) - _ahead(counted[rows], same_time)) / 2
    return total


def _ahead(marked: np.ndarray, run: np.ndarray) -> np.ndarray:
    """How many marked rows stand before each row, within its run of equal values."""
    before = marked.cumsum() - marked
    return before - np.maximum.accumulate(before * (np.diff(run, prepend=-1) != 0))


def _pairs(time: np.ndarray, event: np.ndarray, score: np.ndarray) -> np.ndarray:
    """The concordant pairs that each row is part of; a tied score counts half."""
    # A row censored at the time of an event outlived it.
    order = 2 * np.unique(time, return_inverse=True)[1] + ~event
    rank = np.unique(score, return_inverse=True)[1]
    as_first = event * _later_and_lower(order, rank, np.ones_like(event))
    return as_first + _later_and_lower(order.max() - order, rank.max() - rank, event)


def _contrast(
    time: Column, event: Column, scores: list[Column], cluster: Column | None, fold: Column | None
) -> tuple[int, int, float, float]:
    """n, events, and the first score's C (less the second's, if given) with its standard error."""
    t, e, columns = durations(time), binary(event), [floats(score) for score in scores]
    keep = present(t, e, *columns)
    t, e, columns = t[keep], e[keep] == 1, [column[keep] for column in columns]
    right, every = np.zeros(len(t)), np.zeros(len(t))
    for rows in members(codes(fold, keep, "fold"), len(t)):
        if e[rows].any():
            every[rows] = 2 * _pairs(t[rows], e[rows], np.zeros(len(rows)))
            for sign, column in zip((1, -1), columns, strict=False):
                right[rows] += sign * _pairs(t[rows], e[rows], column[rows])
    if not every.any():
        return len(t), int(e.sum()), NAN, NAN
    estimate = float(right.sum() / every.sum())
    influence, patient = (right - estimate * every) / (every.sum() / 2), clusters(cluster, keep)
    influence = influence if patient is None else np.bincount(patient, influence)
    return len(t), int(e.sum()), estimate, float(np.linalg.norm(influence))


def concordance(
    time: Column, event: Column, score: Column, *, cluster: Column | None = None, fold: Column | None = None
) -> Concordance:
    n, events, c, se = _contrast(time, event, [score], cluster, fold)
    if not se > 1e-12:
        return Concordance(n, events, c, se, note=_NO_PAIRS if math.isnan(c) else _NO_SPREAD)
    low, high = special.expit(special.logit(c) + np.array([-Z, Z]) * se / (c * (1 - c))).tolist()
    return Concordance(n, events, c, se, low, high)


def concordance_difference(
    time: Column,
    event: Column,
    first: Column,
    second: Column,
    *,
    cluster: Column | None = None,
    fold: Column | None = None,
) -> Concordance:
    """The first C-index minus the second, on the rows that both cover."""
    n, events, change, se = _contrast(time, event, [first, second], cluster, fold)
    if not se > 1e-12:
        return Concordance(n, events, change, se, note=_NO_PAIRS if math.isnan(change) else _NO_SPREAD)
    return Concordance(n, events, change, se, change - Z * se, change + Z * se, two_sided(change / se))
