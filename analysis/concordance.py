"""Harrell's C-index with its infinitesimal-jackknife variance, in O(n log n).

A higher score means an earlier event. The keywords are those of `strata.Grouping`. Pairs are formed within
each stratum, and every pair counts alike.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Unpack

import numpy as np
from scipy import special

from analysis import text
from analysis.auc import RANKED_ALIKE
from analysis.rows import NAN, Column, Z, binary, floats, present, two_sided
from analysis.strata import Grouping, Strata, strata_of
from analysis.survival import durations

_NO_PAIRS = "Undefined: no event comes before the time of a row that it can be compared with."
_NO_SPREAD = "No interval: the predictor does not vary, or ranks every pair one way."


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


@dataclass(frozen=True)
class Pairs:
    """Each row paired with every row of a later ``order``, at the product of ``first`` and ``second``.

    ``first`` is a row's weight as the earlier of a pair, which should score higher.
    """

    order: np.ndarray
    first: np.ndarray
    second: np.ndarray


def _later_and_lower(order: np.ndarray, rank: np.ndarray, bits: int, counted: np.ndarray) -> np.ndarray:
    """For each row, the sum of ``counted`` later in ``order`` with a lower ``rank``; a tie counts half.

    Above its last ``bits``, ``rank`` holds the stratum. No two strata interleave in ``order``.
    """
    place = (order << bits) | (rank & ((1 << bits) - 1))
    # Latest first, and from the top within one time: a row that stands ahead with a lower rank is later.
    rows = np.argsort(-place)
    rank, counted, total = rank[rows], counted[rows], np.zeros(len(rows))
    for bit in reversed(range(bits)):
        # A lower rank has the same leading bits, then a 0 where this row's has a 1.
        one = rank & (1 << bit) > 0
        total += one * _ahead(counted * ~one, rank >> (bit + 1))
        moved = np.argsort(one, kind="stable")  # keeps equal leading bits together, and in order
        rows, rank, counted, total = rows[moved], rank[moved], counted[moved], total[moved]
    # Rows of one rank are now together. Those at the same time make no pair.
    total[rows] = total + (_ahead(counted, rank) - _ahead(counted, place[rows])) / 2
    return total


def _ahead(values: np.ndarray, run: np.ndarray) -> np.ndarray:
    """The sum of the values that stand before each row, within its run of equal ``run``."""
    before = values.cumsum() - values
    starts = before.copy()
    starts[1:] *= run[1:] != run[:-1]
    return before - np.maximum.accumulate(starts)


def _concordant(pairs: Pairs, order: np.ndarray, rank: np.ndarray, strata: Strata) -> np.ndarray:
    """The weight of the concordant pairs that each row is part of; a tied score counts half.

    ``order`` and ``rank`` are from `Strata.ranks`.
    """
    lowest = np.full(strata.count, len(rank))
    np.minimum.at(lowest, strata.number, rank)
    rank = rank - lowest[strata.number]
    bits = int(rank.max()).bit_length()
    rank |= strata.number << bits
    as_first = pairs.first * _later_and_lower(order, rank, bits, pairs.second)
    return as_first + pairs.second * _later_and_lower(-order, ~rank, bits, pairs.first)


def pair_weights(
    kinds: Sequence[Pairs], scores: Sequence[np.ndarray], strata: Strata
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight of concordant pairs (the first score's less the second's), and of all its pairs."""
    right, every = np.zeros((2, len(strata.number)))
    for pairs in kinds if len(right) else ():
        order = strata.ranks(pairs.order)
        every += 2 * _concordant(pairs, order, strata.number, strata)
        for sign, score in zip((1, -1), scores, strict=False):
            right += sign * _concordant(pairs, order, strata.ranks(score), strata)
    return right, every


def share_concordant(
    kinds: Sequence[Pairs], scores: Sequence[np.ndarray], strata: Strata
) -> tuple[float, np.ndarray, np.ndarray]:
    """The first score's share of concordant pairs, less the second's; each row's influence, and its unit."""
    right, every = pair_weights(kinds, scores, strata)
    if not every.sum() > 1e-9:
        return NAN, right, strata.number
    estimate, share = float(right.sum() / every.sum()), strata.total(every) / every.sum()
    small = strata.small(share > 1e-12)
    # A stratum as a whole holds each of its pairs once, where its rows hold them twice.
    scale = np.where(small, 0.5 / np.sqrt(1 - share * small), 1)[strata.number]
    return estimate, scale * (right - estimate * every) / (every.sum() / 2), strata.units(small)


def with_limits(n: int, events: int, estimate: float, se: float, *, difference: bool) -> Concordance:
    if math.isnan(estimate):
        return Concordance(n, events, note=_NO_PAIRS)
    if not se > 1e-12:
        alike = difference and abs(estimate) < 1e-12
        return Concordance(
            n, events, estimate, se, p=1.0 if alike else NAN, note=RANKED_ALIKE if alike else _NO_SPREAD
        )
    margin = np.array([-Z, Z]) * se
    if difference:
        return Concordance(
            n, events, estimate, se, estimate + margin[0], estimate + margin[1], two_sided(estimate / se)
        )
    low, high = special.expit(special.logit(estimate) + margin / (estimate * (1 - estimate))).tolist()
    return Concordance(n, events, estimate, se, low, high)


def event_order(time: np.ndarray, event: np.ndarray) -> np.ndarray:
    """A row censored at the time of an event outlived it."""
    return 2 * np.unique(time, return_inverse=True)[1] + ~event


def _contrast(time: Column, event: Column, scores: list[Column], grouping: Grouping) -> Concordance:
    t, e, columns = durations(time), binary(event), [floats(score) for score in scores]
    keep = present(t, e, *columns)
    t, e, strata = t[keep], e[keep] == 1, strata_of(keep, **grouping)
    pairs = Pairs(event_order(t, e), e * strata.weight, strata.weight)
    estimate, influence, unit = share_concordant([pairs], [column[keep] for column in columns], strata)
    se = float(np.linalg.norm(np.bincount(unit, influence)))
    return with_limits(len(t), int(e.sum()), estimate, se, difference=len(scores) > 1)


def concordance(time: Column, event: Column, score: Column, **grouping: Unpack[Grouping]) -> Concordance:
    return _contrast(time, event, [score], grouping)


def concordance_difference(
    time: Column, event: Column, first: Column, second: Column, **grouping: Unpack[Grouping]
) -> Concordance:
    """The first C-index minus the second, on the rows that both cover."""
    return _contrast(time, event, [first, second], grouping)
