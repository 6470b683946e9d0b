"""Which rows may be compared with each other, which are independent, and how many each stands for."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd
from scipy import sparse

from analysis import text
from analysis.rows import Column, clusters, codes, sampling_weights

# A stratum of fewer patients than this is small. This many small strata give a variance of their own.
SMALL, MANY = 10, 20


class Grouping(TypedDict, total=False):
    """The keywords that describe how a table was collected. Each is a column.

    Rows are compared only if they share their ``fold``, ``centre`` and matched set (``sets``).
    ``cluster`` names the patient. ``weights`` says how many rows of the population each row stands for.
    """

    cluster: Column | None
    fold: Column | None
    centre: Column | None
    sets: Column | None
    weights: Column | None


@dataclass(frozen=True)
class Strata:
    """``number`` is each row's stratum, from 0 without gaps. ``noun`` is what a stratum is called."""

    number: np.ndarray
    patient: np.ndarray | None
    weight: np.ndarray
    noun: str = "stratum"

    @property
    def count(self) -> int:
        return int(self.number.max(initial=-1)) + 1

    def total(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.number, values, self.count)

    def among(self, keep: np.ndarray) -> Strata:
        patient = None if self.patient is None else self.patient[keep]
        return replace(self, number=renumbered(self.number[keep]), patient=patient, weight=self.weight[keep])

    def patients_in(self, cell: np.ndarray, count: int) -> np.ndarray:
        """How many independent observations each of ``count`` cells holds."""
        if self.patient is not None:
            cell = pd.unique(self.patient * count + cell) % count
        return np.bincount(cell, minlength=count)

    def small(self, used: np.ndarray) -> np.ndarray:
        """Which of the ``used`` strata count as one observation each.

        A variance summed over rows counts each pair twice. That adds about 1 / n in a stratum of n, but
        doubles the variance of matched pairs. Strata that share patients, as when several folds test the
        same ones, count so only if they are all small and many such groups remain.
        """
        if used.sum() < MANY:
            return np.zeros(self.count, bool)
        small = used & (self.patients_in(self.number, self.count) < SMALL)
        if self.patient is None or small.sum() < MANY:
            return small & (small.sum() >= MANY)
        joined = np.zeros(self.count, int)
        joined[self.number] = self.units(used)
        small &= ~np.isin(joined, joined[used & ~small])
        return small & (len(np.unique(joined[small])) >= MANY)

    def units(self, small: np.ndarray) -> np.ndarray:
        """Each row's independent unit: its patient, joined with all who share a small stratum."""
        patient = np.arange(len(self.number)) if self.patient is None else self.patient
        if not small.any():
            return patient
        inside, size = small[self.number], patient.max() + 1 + self.count
        edges = patient[inside], size - 1 - self.number[inside]
        graph = sparse.coo_array((np.ones(inside.sum()), edges), (size, size))
        return renumbered(sparse.csgraph.connected_components(graph, directed=False)[1][patient])

    def ranks(self, values: np.ndarray) -> np.ndarray:
        """Dense ranks that run through the first stratum, then through the second, and so on."""
        rank = np.unique(values, return_inverse=True)[1]
        return rank if self.count < 2 else np.unique(self.number * len(rank) + rank, return_inverse=True)[1]


def renumbered(numbers: np.ndarray) -> np.ndarray:
    """The same groups in the same order, without gaps."""
    return (np.bincount(numbers) > 0).cumsum()[numbers] - 1


def strata_of(keep: np.ndarray, **grouping: Unpack[Grouping]) -> Strata:
    """Of the kept rows."""
    if unknown := set(grouping) - set(Grouping.__annotations__):
        raise TypeError(f"Unexpected keyword {unknown.pop()!r}.")
    columns = {"matched set": grouping.get("sets"), "centre": grouping.get("centre")}
    number, nouns = np.zeros(keep.sum(), int), list[str]()
    for noun, column in (columns | {"fold": grouping.get("fold")}).items():
        if (own := codes(column, keep, noun)) is not None:
            finer = np.unique(number * len(own) + own, return_inverse=True)[1] if nouns else own
            if not nouns or finer.max(initial=0) > number.max(initial=0):
                number, nouns = finer, [*nouns, noun]
    patient, weight = clusters(grouping.get("cluster"), keep), sampling_weights(grouping.get("weights"), keep)
    return Strata(number, patient, weight, text.listing(nouns) or "stratum")


class Runs:
    """Running totals that start again in each stratum, for rows that are sorted by stratum.

    Subtracting from one long total would lose a small stratum's digits. Strata of like size are padded
    into one array instead, so that thousands of matched sets take a few steps.
    """

    def __init__(self, number: np.ndarray) -> None:
        sizes = np.bincount(number)
        self.starts, self._blocks = sizes.cumsum() - sizes, []
        scale = np.ceil(np.log2(sizes))
        for own in (scale == value for value in np.unique(scale)):
            steps = np.arange(sizes[own].max())[:, None]
            self._blocks.append(np.where(steps < sizes[own], self.starts[own] + steps, len(number)))

    def forwards(self, values: np.ndarray) -> np.ndarray:
        return self._totals(values, 1)

    def backwards(self, values: np.ndarray) -> np.ndarray:
        return self._totals(values, -1)

    def _totals(self, values: np.ndarray, step: int) -> np.ndarray:
        if len(self.starts) < MANY:
            parts = np.split(values, self.starts[1:])
            return np.concatenate([part[::step].cumsum(axis=0)[::step] for part in parts])
        padded = np.concatenate([values, np.zeros_like(values[:1])])
        blocks = [rows[::step] for rows in self._blocks]
        totals = np.empty_like(padded)
        for rows in blocks:
            block = padded.take(rows, axis=0)
            if len(rows) < SMALL:  # numpy's cumsum is slow along a short axis
                for k in range(1, len(rows)):
                    block[k] += block[k - 1]
            else:
                block = block.cumsum(axis=0)
            totals[rows] = block
        return totals[:-1]
