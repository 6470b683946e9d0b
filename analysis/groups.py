"""Simple tests between groups, correlation, and Holm's adjustment. All are two-sided."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special, stats

from analysis import text
from analysis.rows import NAN, Column, Z, floats, present, sampling_weights, two_sided

_EXACT_RANKS = 20
_EXACT_TABLES = 200_000
_RANDOM_TABLES = 20_000


def holm(p_values: Column) -> np.ndarray:
    """Holm-adjusted p-values. Tests that could not be made (NaN) stay NaN and do not count.

    statsmodels' multipletests runs the garbage collector on each call, which takes longer than most tables.
    """
    p = floats(p_values)
    made = np.argsort(p)[: np.count_nonzero(~np.isnan(p))]
    adjusted = np.full(len(p), np.nan)
    adjusted[made] = np.minimum(np.maximum.accumulate(p[made] * np.arange(len(made), 0, -1)), 1)
    return adjusted


@dataclass(frozen=True)
class Correlation:
    n: int
    r: float = NAN
    ci_low: float = NAN
    ci_high: float = NAN
    p: float = NAN
    note: str = ""

    def __str__(self) -> str:
        shown = text.interval(self.r, self.ci_low, self.ci_high)
        return f"Pearson's r {shown}, {text.p_phrase(self.p)}; n = {self.n}. {self.note}".strip()


def pearson(first: Column, second: Column, *, weights: Column | None = None) -> Correlation:
    a, b = floats(first), floats(second)
    keep = present(a, b)
    a, b = a[keep], b[keep]
    if len(a) < 4 or np.ptp(a) == 0 or np.ptp(b) == 0:
        return Correlation(len(a), note="Undefined: it takes four rows, and both columns must vary.")
    if weights is not None:
        return _weighted_pearson(a, b, sampling_weights(weights, keep) / len(a))
    result = stats.pearsonr(a, b)
    low, high = result.confidence_interval()
    return Correlation(len(a), float(result.statistic), float(low), float(high), float(result.pvalue))


def _weighted_pearson(a: np.ndarray, b: np.ndarray, weight: np.ndarray) -> Correlation:
    """With the linearised standard error, on Fisher's scale."""
    a, b = (gap / math.sqrt(weight @ gap**2) for gap in (a - weight @ a, b - weight @ b))
    r = float(np.clip(weight @ (a * b), -1, 1))
    se = np.linalg.norm(weight * (a * b - r * (a**2 + b**2) / 2)) * math.sqrt(len(a) / (len(a) - 1))
    if se < 1e-12:
        return Correlation(len(a), r, note="No interval: the correlation has no variance.")
    z, se = math.atanh(r), se / (1 - r**2)
    return Correlation(len(a), r, math.tanh(z - Z * se), math.tanh(z + Z * se), two_sided(z / se))


@dataclass(frozen=True)
class MannWhitney:
    n_first: int
    n_second: int
    u: float = NAN
    p: float = NAN
    method: str = "not tested: a group is empty"

    def __str__(self) -> str:
        return f"U = {text.number(self.u, 1)}, {text.p_phrase(self.p)} ({self.method})"


def mann_whitney(first: Column, second: Column, *, continuity: bool = True) -> MannWhitney:
    """Exact for up to 20 a group without ties; otherwise normal, corrected for ties and continuity."""
    a, b = (values[present(values)] for values in (floats(first), floats(second)))
    if not len(a) or not len(b):
        return MannWhitney(len(a), len(b))
    distinct = len(np.unique(np.r_[a, b]))
    if distinct == 1:
        return MannWhitney(len(a), len(b), len(a) * len(b) / 2, 1.0, "Mann-Whitney, all values equal")
    exact = max(len(a), len(b)) <= _EXACT_RANKS and distinct == len(a) + len(b)
    result = stats.mannwhitneyu(a, b, use_continuity=continuity, method="exact" if exact else "asymptotic")
    method = "Mann-Whitney, exact" if exact else "Mann-Whitney"
    return MannWhitney(len(a), len(b), float(result.statistic), float(result.pvalue), method)


@dataclass(frozen=True)
class Fisher:
    p: float
    method: str

    def __str__(self) -> str:
        return f"{text.p_phrase(self.p)} ({self.method})"


def fisher(counts: Column) -> Fisher:
    """Fisher's test of a table with a row per level and two columns; a seeded sample if it is too large."""
    table = np.asarray(counts, dtype=np.int64).reshape(-1, 2)
    table = table[table.sum(axis=1) > 0]
    if len(table) < 2 or not table.sum(axis=0).all():
        return Fisher(NAN, "not tested: one level or one outcome only")
    if len(table) == 2:
        return Fisher(float(stats.fisher_exact(table).pvalue), "Fisher")
    table = table[np.argsort(table.sum(axis=1))]
    sizes, events = table.sum(axis=1), table[:, table.sum(axis=0).argmin()]
    choices = (np.minimum(sizes[:-1], events.sum()) + 1).tolist()
    exact = math.prod(choices) <= _EXACT_TABLES
    if exact:
        free = np.indices(choices).reshape(len(choices), -1).T
        tables = np.column_stack([free, events.sum() - free.sum(axis=1)])
        tables = tables[(tables[:, -1] >= 0) & (tables[:, -1] <= sizes[-1])]
    else:
        tables = np.random.default_rng(0).multivariate_hypergeometric(sizes, events.sum(), _RANDOM_TABLES)
    log_factorial = special.gammaln(np.arange(sizes[-1] + 1) + 1)
    weight, observed = (-(log_factorial[k] + log_factorial[sizes - k]).sum(-1) for k in (tables, events))
    as_rare = weight <= observed + 1e-7
    if exact:
        return Fisher(min(1.0, float(special.softmax(weight)[as_rare].sum())), "Fisher")
    return Fisher(float(as_rare.sum() + 1) / (_RANDOM_TABLES + 1), "Fisher, Monte Carlo")


@dataclass(frozen=True)
class KruskalDunn:
    """``groups``: group, n, median, q1, q3. ``pairs``: first, second, z (first minus second), p, p_holm."""

    h: float
    df: int
    p: float
    groups: pd.DataFrame
    pairs: pd.DataFrame
    note: str = ""

    def __str__(self) -> str:
        head = (
            f"Kruskal-Wallis H = {text.number(self.h)}, df = {self.df}, {text.p_phrase(self.p)}. {self.note}"
        )
        return f"{head.strip()}\n{self.pairs.to_string(index=False)}"


def kruskal_dunn(values: Column, groups: Column, order: Sequence[object] | None = None) -> KruskalDunn:
    """Kruskal and Wallis's test, then Dunn's for each pair; both are corrected for ties.

    ``order`` lists the groups to compare. The default is all of them, sorted.
    """
    labels = pd.Categorical(groups)
    frame = pd.DataFrame(
        {"value": floats(values), "group": labels.set_categories(order) if order else labels}
    )
    frame = frame.dropna().assign(rank=lambda rows: rows["value"].rank())
    parts = dict(list(frame.groupby("group", observed=True)))
    described = pd.DataFrame(
        [(name, len(part), *part["value"].quantile([0.5, 0.25, 0.75])) for name, part in parts.items()],
        columns=["group", "n", "median", "q1", "q3"],
    )
    columns = ["first", "second", "z", "p", "p_holm"]
    if len(parts) < 2 or frame["value"].nunique() < 2:
        note = "Undefined: it takes two groups and values that vary."
        return KruskalDunn(NAN, 0, NAN, described, pd.DataFrame(columns=columns), note)
    overall = stats.kruskal(*(part["value"].to_numpy() for part in parts.values()))
    # The variance of the mid-ranks is Dunn's N (N + 1) / 12 less her correction for ties.
    spread, rank = frame["rank"].var(), {name: part["rank"].mean() for name, part in parts.items()}
    rows = []
    for a, b in itertools.combinations(parts, 2):
        z = (rank[a] - rank[b]) / math.sqrt(spread * (1 / len(parts[a]) + 1 / len(parts[b])))
        rows.append((a, b, z, two_sided(z)))
    pairs = pd.DataFrame(rows, columns=columns[:-1]).assign(p_holm=lambda table: holm(table["p"]))
    return KruskalDunn(float(overall.statistic), len(parts) - 1, float(overall.pvalue), described, pairs)
